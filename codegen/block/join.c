/* Joins neighbouring parallel loops, so that a tile that only passes from one to the next needs no
 * storage. Two loops join if each cell that they share is one trip's, and the same trip's in both.
 */
#include "codegen/block/join.h"

#include "codegen/ir/rewrite.h"

enum {
    LARGEST_JOINED = 600, /* instructions */
    DEEPEST_INDEX = 8
};

typedef struct {
    rewriter r;
    const bool *is_factor; /* per local: a product reads it */
    LIST(ir_value) loops;  /* that are joined so far */
} joiner;

static bool is_pure(const ir_inst *inst)
{
    return (ir_ops[inst->op].traits & (IR_OP_PURE | IR_OP_EFFECT)) == IR_OP_PURE;
}

static bool is_cell_access(const ir_inst *inst)
{
    return inst->op == IR_LOCAL_LOAD || inst->op == IR_LOCAL_STORE;
}

/* Whether `a` in loop `first` equals `b` on the same trip of loop `second`. */
static bool is_same_index(const ir_func *fn, ir_value first, ir_value a, ir_value second,
                          ir_value b, int depth)
{
    if (a == b || a == first || b == second)
        return a == b || (a == first && b == second);
    const ir_inst *x = ir_at(fn, a);
    const ir_inst *y = ir_at(fn, b);
    bool same = depth < DEEPEST_INDEX && ir_is_arithmetic(x->op) && x->op == y->op &&
                x->type == y->type && x->bits == y->bits;
    for (int i = 0; i < IR_MAX_OPERANDS && same; i++)
        same = is_same_index(fn, first, x->arg[i], second, y->arg[i], depth + 1);
    return same;
}

/* Whether `later` may run before other trips of `loop` have run `earlier`. `own_loop` is the
 * parallel loop around `later`, or 0. */
static bool commutes(const ir_func *fn, ir_value loop, const ir_inst *earlier, ir_value own_loop,
                     const ir_inst *later)
{
    if (ir_is_access(earlier->op) && ir_is_access(later->op))
        return (earlier->op == IR_LOAD && later->op == IR_LOAD) ||
               fn->roots.items[earlier->root].facts.alias !=
                   fn->roots.items[later->root].facts.alias;
    if (!is_cell_access(earlier) || !is_cell_access(later) || earlier->arg[0] != later->arg[0] ||
        (earlier->op == IR_LOCAL_LOAD && later->op == IR_LOCAL_LOAD))
        return true;
    return own_loop && is_same_index(fn, loop, earlier->arg[1], own_loop, later->arg[1], 0) &&
           block_trips_are_apart(fn, loop, earlier->arg[1], earlier->arg[1]);
}

static bool can_pass_loops(const joiner *j, ir_value own_loop, const ir_inst *inst)
{
    const ir_func *fn = j->r.from;
    if (!is_cell_access(inst) && !ir_is_access(inst->op))
        return true;
    for (const ir_value *loop = j->loops.items; loop < j->loops.items + j->loops.count; loop++) {
        for (ir_value v = *loop + 1; v < ir_at(fn, *loop)->link; v++) {
            if (!commutes(fn, *loop, ir_at(fn, v), own_loop, inst))
                return false;
        }
    }
    return true;
}

/* A plain copy of an array into a product's factor stays apart, since a GPU makes it in bulk. */
static bool stands_alone(const joiner *j, ir_value loop)
{
    const ir_func *fn = j->r.from;
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool fills_factor = inst->op == IR_LOCAL_STORE && j->is_factor[inst->arg[0]] &&
                            ir_at(fn, inst->arg[2])->op == IR_LOAD;
        if (fills_factor || inst->op == IR_PRINT || inst->op == IR_NATIVE)
            return true;
    }
    return false;
}

static bool can_join(const joiner *j, ir_value loop)
{
    const ir_func *fn = j->r.from;
    ir_value first = j->loops.items[0];
    ir_value end = ir_at(fn, loop)->link;
    bool can =
        end - first <= LARGEST_JOINED && !stands_alone(j, first) && !stands_alone(j, loop) &&
        ir_at(fn, ir_at(fn, loop)->arg[0])->bits == ir_at(fn, ir_at(fn, first)->arg[0])->bits;
    for (ir_value v = loop + 1; v < end && can; v++)
        can = can_pass_loops(j, loop, ir_at(fn, v));
    return can;
}

/* What stands between the loops moves before them. */
static void find_neighbours(joiner *j, ir_value first)
{
    const ir_func *fn = j->r.from;
    j->loops.count = 0;
    PUSH(j->r.to->memory, &j->loops, first);
    for (ir_value v = ir_next(fn, first); v < fn->insts.count; v = ir_next(fn, v)) {
        const ir_inst *inst = ir_at(fn, v);
        bool accesses = inst->op == IR_LOAD || is_cell_access(inst);
        if (block_is_parallel(fn, v) && can_join(j, v))
            PUSH(j->r.to->memory, &j->loops, v);
        else if (accesses ? !can_pass_loops(j, 0, inst) : !is_pure(inst) && inst->op != IR_LOCAL)
            return;
    }
}

/* Gives the position after the last loop. */
static ir_value join_from(joiner *j, ir_value first)
{
    rewriter *r = &j->r;
    find_neighbours(j, first);
    const ir_value *loops = j->loops.items;
    for (uint32_t i = 1; i < j->loops.count; i++)
        rewrite_range(r, ir_next(r->from, loops[i - 1]), loops[i]);
    ir_value counter = rewrite_copy(r, first);
    for (uint32_t i = 0; i < j->loops.count; i++) {
        r->map[loops[i]] = counter;
        rewrite_range(r, loops[i] + 1, ir_at(r->from, loops[i])->link);
    }
    ir_end(r->to);
    return ir_next(r->from, loops[j->loops.count - 1]);
}

ir_func *pass_join_loops(arena *memory, const ir_func *fn)
{
    bool *is_factor = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        for (int i = IR_PRODUCT_LEFT; i <= IR_PRODUCT_RIGHT && ir_at(fn, v)->op == IR_PRODUCT; i++)
            is_factor[ir_at(fn, ir_at(fn, v)->arg[i])->arg[0]] = true;
    }
    joiner j = {.r = rewrite_begin(memory, fn), .is_factor = is_factor};
    for (ir_value v = 1; v < fn->insts.count;) {
        if (block_is_parallel(fn, v))
            v = join_from(&j, v);
        else
            rewrite_copy(&j.r, v++);
    }
    return j.r.to;
}

/* ---------------------------------------------------------------------------------- forwarding */

ir_func *pass_forward_cells(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    ir_value *latest = NEW_ARRAY(memory, ir_value, fn->insts.count); /* per local: an access */
    ir_value straight_from = 0; /* no region has begun or ended since */
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (ir_opens_region(inst->op) || inst->op == IR_ELSE || inst->op == IR_END)
            straight_from = v;
        if (!is_cell_access(inst) || !block_loop_around(fn, inst->region)) {
            rewrite_copy(&r, v);
            continue;
        }
        ir_value before = latest[inst->arg[0]];
        const ir_inst *known = ir_at(fn, before);
        if (inst->op == IR_LOCAL_LOAD && before > straight_from && !known->bits &&
            r.map[known->arg[1]] == r.map[inst->arg[1]])
            r.map[v] = r.map[known->op == IR_LOCAL_LOAD ? before : known->arg[2]];
        else
            rewrite_copy(&r, v);
        latest[inst->arg[0]] = v;
    }
    return r.to;
}
