#include "codegen/ir/variance.h"

#include "codegen/block/block.h"

typedef struct {
    const ir_func *fn;
    ir_variance *of;
    uint8_t all_axes;
    uint8_t last_axis;
    bool lockstep;
    bool changed;
} analysis;

/* The axes on which threads may disagree about entering or repeating a region. */
static uint8_t divergence(const analysis *a, ir_value region)
{
    const ir_inst *opener = ir_at(a->fn, ir_opener(a->fn, region));
    uint8_t axes = a->of[opener->arg[0]].axes;
    return opener->op == IR_LOOP ? axes | a->of[opener->link].axes : axes;
}

static void widen(analysis *a, uint8_t *axes, uint8_t more)
{
    a->changed |= (more & ~*axes) != 0;
    *axes |= more;
}

static void note_local_store(analysis *a, const ir_inst *store, uint8_t axes)
{
    ir_value home = ir_at(a->fn, store->arg[0])->region;
    for (ir_value region = store->region; region != home; region = ir_at(a->fn, region)->region)
        axes |= divergence(a, region);
    widen(a, &a->of[store->arg[0]].axes, axes);
}

/* The lanes of a block's vector are a parallel loop's trips, and count as the last axis. */
static uint8_t axes_in_block(analysis *a, const ir_inst *inst, uint8_t of_operands)
{
    bool is_in_loop = block_loop_around(a->fn, inst->region) != 0;
    if (inst->op == IR_LOCAL_STORE && is_in_loop && !block_shares_local(a->fn, inst))
        note_local_store(a, inst, of_operands);
    return ir_is_atomic(inst->op) && is_in_loop ? a->last_axis : of_operands;
}

static uint8_t axes_of(analysis *a, ir_value v)
{
    const ir_inst *inst = ir_at(a->fn, v);
    uint8_t axes = 0;
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        axes |= a->of[inst->arg[i]].axes;

    if (a->lockstep && a->fn->block.form == IR_PARALLEL_BLOCK) {
        if (block_is_parallel(a->fn, v))
            return a->last_axis;
        if (inst->op == IR_TID || inst->op == IR_LOCAL_STORE || ir_is_access(inst->op))
            return axes_in_block(a, inst, axes);
    }
    switch (inst->op) {
    case IR_TID:
        return (uint8_t)(1U << inst->bits);
    case IR_LOOP:
        return 0;
    case IR_ELSE:
        return divergence(a, v);
    case IR_PHI:
    case IR_RESULT:
        return axes | divergence(a, inst->link);
    case IR_LANE_MAX:
    case IR_TEAM_FIRST:
        return a->lockstep ? axes & ~a->last_axis : axes;
    case IR_LOAD:
        return a->fn->roots.items[inst->root].constant ? axes : a->all_axes;
    case IR_LOCAL_STORE:
        note_local_store(a, inst, axes);
        return axes;
    default:
        return ir_is_atomic(inst->op) || inst->op == IR_NATIVE ? a->all_axes : axes;
    }
}

static void find_axes(analysis *a)
{
    do {
        a->changed = false;
        for (ir_value v = 1; v < a->fn->insts.count; v++) {
            ir_value region = ir_at(a->fn, v)->region;
            widen(a, &a->of[v].axes, axes_of(a, v));
            if (region)
                widen(a, &a->of[v].control, a->of[region].control | divergence(a, region));
        }
    } while (a->changed);
}

static bool is_invariant(const analysis *a, const ir_inst *inst)
{
    ir_op op = inst->op;
    if (op == IR_CONSTANT || op == IR_PARAM || op == IR_DIM || op == IR_SHAPE)
        return true;
    if (!ir_is_arithmetic(op) && op != IR_CAST && op != IR_BITCAST && op != IR_ELEMENT)
        return false;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        if (inst->arg[i] && !a->of[inst->arg[i]].invariant)
            return false;
    }
    return true;
}

/* For an integer that differs along the last axis. */
static bool find_step(const analysis *a, const ir_inst *inst, uint64_t *step)
{
    const ir_inst *first = ir_at(a->fn, inst->arg[0]);
    const ir_inst *second = ir_at(a->fn, inst->arg[1]);
    const ir_variance *x = &a->of[inst->arg[0]];
    const ir_variance *y = &a->of[inst->arg[1]];
    *step = (uint64_t)x->step;
    switch (inst->op) {
    case IR_TID:
    case IR_LOOP:
        *step = 1;
        return true;
    case IR_ADD:
        *step += (uint64_t)y->step;
        return x->linear && y->linear;
    case IR_SUB:
        *step -= (uint64_t)y->step;
        return x->linear && y->linear;
    case IR_NEG:
        *step = -*step;
        return x->linear;
    case IR_MUL:
        *step *= second->bits;
        return x->linear && second->op == IR_CONSTANT;
    case IR_CAST:
        /* Widening breaks the line where the narrow value wraps, which a thread index never does.
         */
        return x->linear && (ir_type_size(inst->type) <= ir_type_size(first->type) ||
                             first->op == IR_TID || first->op == IR_LOOP);
    default:
        return false;
    }
}

ir_variance *ir_analyse_variance(arena *memory, const ir_func *fn, bool lockstep)
{
    uint32_t rank = ir_last_axis(fn) + 1;
    analysis a = {.fn = fn, .of = NEW_ARRAY(memory, ir_variance, fn->insts.count)};
    a.all_axes = (uint8_t)((1U << rank) - 1);
    a.last_axis = (uint8_t)(1U << (rank - 1));
    a.lockstep = lockstep;
    find_axes(&a);

    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        a.of[v].invariant = is_invariant(&a, inst);
        if (!ir_is_integer(inst->type))
            continue;
        uint64_t step = 0;
        a.of[v].linear = !(a.of[v].axes & a.last_axis) || find_step(&a, inst, &step);
        a.of[v].step = a.of[v].linear ? (int64_t)ir_wrap(inst->type, step) : 0;
    }
    return a.of;
}
