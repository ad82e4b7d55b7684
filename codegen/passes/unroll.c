/* Unrolling of loops with a small constant trip count and no early exit.
 * Invariant: every result keeps its bits.
 * Leaves:    large loops rolled, since compile time follows code size. */
#include "codegen/block/block.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

enum {
    LARGEST_UNROLLED = 1200, /* operations in one loop, once it and those inside it are unrolled */
    LARGEST_FUNCTION = 40000 /* past this many instructions, nothing more is unrolled */
};

typedef struct {
    rewriter r;
    uint32_t max_trips;
} unroller;

/* The trip count if it allows unrolling, else -1. */
static int64_t small_trip_count(const unroller *u, const ir_func *fn, ir_value trips)
{
    int64_t count = (int64_t)ir_at(fn, trips)->bits;
    if (!ir_is_constant(fn, trips) || count > u->max_trips)
        return -1;
    return count < 0 ? 0 : count;
}

/* Choosing a vector's component by the counter costs nothing once the counter is a constant. */
static bool folds_away(ir_op op)
{
    return op == IR_CONSTANT || op == IR_SELECT || op == IR_EQ || op == IR_CAST || op == IR_CARRY ||
           op == IR_RESULT;
}

/* Stops counting once past the limit. */
static uint64_t unrolled_size(const unroller *u, ir_value loop, int64_t trips)
{
    const ir_func *fn = u->r.from;
    ir_value end = ir_end_of(fn, loop);
    uint64_t size = 0;
    for (ir_value v = loop + 1; v < end && size <= LARGEST_UNROLLED; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_LOOP) {
            int64_t inner_trips = small_trip_count(u, fn, inst->arg[0]);
            size += unrolled_size(u, v, inner_trips < 0 ? 1 : inner_trips);
            v = inst->link;
        } else {
            size += !folds_away(inst->op);
        }
    }
    return size * (uint64_t)trips;
}

static void unroll_range(unroller *u, ir_value first, ir_value last);

static void unroll(unroller *u, ir_value loop, int64_t trips)
{
    rewriter *r = &u->r;
    ir_value body = ir_loop_body(r->from, loop);
    ir_value end = ir_end_of(r->from, loop);
    ir_value *next = NEW_ARRAY(r->to->memory, ir_value, body - loop);

    for (int64_t trip = 0; trip <= trips; trip++) {
        for (ir_value carry = loop + 1; carry < body; carry++)
            next[carry - loop] = r->map[ir_at(r->from, carry)->arg[trip > 0]];
        for (ir_value carry = loop + 1; carry < body; carry++)
            r->map[carry] = next[carry - loop];
        if (trip < trips) {
            r->map[loop] = ir_int(r->to, ir_type_of(r->from, loop), trip);
            unroll_range(u, body, end);
        }
    }

    ir_value after = ir_next(r->from, loop);
    for (ir_value result = end + 1; result < after; result++)
        r->map[result] = r->map[ir_at(r->from, result)->arg[0]];
}

static bool try_unroll(unroller *u, ir_value loop)
{
    const ir_inst *inst = ir_at(u->r.from, loop);
    if (inst->op != IR_LOOP || ir_at(u->r.from, inst->link)->arg[0])
        return false;
    int64_t trips = small_trip_count(u, u->r.to, u->r.map[inst->arg[0]]);
    if (trips < 0 || (trips > 1 && block_keeps_loop(u->r.from, loop, trips)))
        return false;
    if (trips > 1 && (u->r.to->insts.count > LARGEST_FUNCTION ||
                      unrolled_size(u, loop, trips) > LARGEST_UNROLLED))
        return false;
    unroll(u, loop, trips);
    return true;
}

static void unroll_range(unroller *u, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last;) {
        if (try_unroll(u, v))
            v = ir_next(u->r.from, v);
        else
            rewrite_copy(&u->r, v++);
    }
}

ir_func *pass_unroll(arena *memory, const ir_func *fn, uint32_t max_trips)
{
    unroller u = {rewrite_begin(memory, fn), max_trips};
    unroll_range(&u, 1, fn->insts.count);
    return u.r.to;
}
