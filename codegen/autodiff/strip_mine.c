#include "codegen/autodiff/strip_mine.h"

#include "codegen/autodiff/needs.h"
#include "codegen/autodiff/trip_bound.h"
#include "codegen/ir/rewrite.h"

enum {
    SHORTEST_STRIP = 32,
    LONGEST_STRIP = 1024
};

typedef struct {
    rewriter r;
    const activity *activity;
    liveness live;
    bool found;
} miner;

/* The most trips of any loop inside, with those around it; 0 if there is no bound. */
static int64_t inner_trips(miner *m, ir_value loop)
{
    const ir_func *fn = m->r.from;
    int64_t most = 1;
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        if (ir_at(fn, v)->op != IR_LOOP)
            continue;
        int64_t trips = constant_trip_bound(m->r.to, fn, v) * inner_trips(m, v);
        if (!trips || trips > LONGEST_STRIP)
            return 0;
        most = trips > most ? trips : most;
        v = ir_at(fn, v)->link;
    }
    return most;
}

/* How many trips do about as much work as a copy of the arrays; 0 if the loop is best left whole.
 */
static int64_t strip_length(miner *m, ir_value loop)
{
    const ir_func *fn = m->r.from;
    ir_value end = ir_at(fn, loop)->link;
    int64_t inner = m->activity->has_adjoint[loop] ? inner_trips(m, loop) : 0;
    if (!inner)
        return 0;

    keep_adjoint_needs(&m->live, m->activity, loop + 1, end);
    int64_t cells = 0;
    for (ir_value v = loop + 1; v < end; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool changes_state = inst->op == IR_LOCAL_STORE && inst->arg[0] < loop && m->live.kept[v];
        if (changes_state && (int64_t)ir_at(fn, inst->arg[0])->bits > cells)
            cells = (int64_t)ir_at(fn, inst->arg[0])->bits;
    }

    int64_t length = cells / 2 / inner;
    int64_t bound = constant_trip_bound(m->r.to, fn, loop);
    if (length < SHORTEST_STRIP || (bound && bound * inner <= cells))
        return 0;
    return length < LONGEST_STRIP ? length : LONGEST_STRIP;
}

/* Opens both loops, and gives the number of the trip. */
static ir_value open_strips(ir_func *fn, const ir_inst *loop, int64_t trips_per_strip)
{
    ir_value length = ir_int(fn, loop->type, trips_per_strip);
    ir_value trips = loop->arg[0];
    if (!trips) {
        ir_value start = ir_binary(fn, IR_MUL, ir_loop(fn, 0), length);
        return ir_binary(fn, IR_ADD, start, ir_loop(fn, length));
    }

    ir_value one = ir_int(fn, loop->type, 1);
    ir_value last = ir_binary(fn, IR_SUB, ir_binary(fn, IR_MAX, trips, one), one);
    ir_value strips = ir_binary(fn, IR_ADD, ir_binary(fn, IR_DIV, last, length), one);
    ir_value start = ir_binary(fn, IR_MUL, ir_loop(fn, strips), length);
    ir_value left = ir_binary(fn, IR_SUB, trips, start);
    ir_value step = ir_loop(fn, ir_binary(fn, IR_MIN, left, length));

    /* The trip is in range already. Saying so lets the test at launch prove bounds checks. */
    return ir_binary(fn, IR_MIN, ir_binary(fn, IR_ADD, start, step), last);
}

static void cut(miner *m, ir_value loop, int64_t length)
{
    rewriter *r = &m->r;
    ir_func *fn = r->to;
    ir_value body = ir_loop_body(r->from, loop);
    ir_value end = ir_at(r->from, loop)->link;
    ir_value *carried = NEW_ARRAY(fn->memory, ir_value, body - loop);
    for (ir_value carry = loop + 1; carry < body; carry++)
        carried[carry - loop] = ir_variable(fn, rewrite_operands(r, carry).arg[0]);
    ir_value goes_on = ir_variable(fn, ir_int(fn, IR_BOOL, true));

    ir_inst opener = rewrite_operands(r, loop);
    r->map[loop] = open_strips(fn, &opener, length);
    for (ir_value carry = loop + 1; carry < body; carry++)
        r->map[carry] = ir_get(fn, carried[carry - loop]);
    rewrite_range(r, body, end);
    for (ir_value carry = loop + 1; carry < body; carry++)
        ir_set(fn, carried[carry - loop], rewrite_operands(r, carry).arg[1]);

    ir_value again = rewrite_operands(r, end).arg[0];
    if (again)
        ir_set(fn, goes_on, again);
    ir_end_while(fn, again);
    ir_end_while(fn, again ? ir_get(fn, goes_on) : 0);

    ir_value after = ir_next(r->from, loop);
    for (ir_value result = end + 1; result < after; result++)
        r->map[result] = ir_get(fn, carried[ir_at(r->from, result)->arg[0] - loop]);
}

ir_func *strip_mine(arena *memory, const activity *a)
{
    const ir_func *fn = a->fn;
    if (fn->block.form != IR_ONE_THREAD || !ir_has_loop(fn))
        return NULL;

    miner m = {rewrite_begin(memory, fn), a, liveness_begin(memory, fn), false};
    for (ir_value v = 1; v < fn->insts.count;) {
        int64_t length = ir_at(fn, v)->op == IR_LOOP ? strip_length(&m, v) : 0;
        if (length)
            cut(&m, v, length);
        else
            rewrite_copy(&m.r, v);
        m.found |= length != 0;
        v = length ? ir_next(fn, v) : v + 1;
    }
    return m.found ? m.r.to : NULL;
}
