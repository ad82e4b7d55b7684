/* Summing without masks, and again with them only if that gives a NaN.
 *
 * An adjoint's term is `g != 0 ? g * x : 0`, so that a zero gradient hides an infinite x. Without
 * the select the term is the same, or else NaN, which stays in the sum. */
#include "codegen/loops/planner.h"

typedef struct {
    rewriter r;
    bool *is_sum; /* it is added up into a carry, or is a mask that can go */
} unmasker;

static bool has_factor(const ir_func *fn, ir_value product, ir_value factor)
{
    const ir_inst *inst = ir_at(fn, product);
    if (product == factor)
        return true;
    if (inst->op == IR_NEG)
        return has_factor(fn, inst->arg[0], factor);
    return inst->op == IR_MUL && (inst->arg[0] == factor || inst->arg[1] == factor);
}

static bool is_mask(const ir_func *fn, const ir_inst *inst)
{
    const ir_inst *test = ir_at(fn, inst->arg[0]);
    return inst->op == IR_SELECT && test->op == IR_NE && ir_equals(fn, test->arg[1], 0) &&
           ir_equals(fn, inst->arg[2], 0) && has_factor(fn, inst->arg[1], test->arg[0]);
}

/* Returns whether it met a mask. A value with other uses may go where a NaN would be lost. */
static bool mark_sum(unmasker *u, const uint32_t *uses, ir_value v, ir_value loop)
{
    const ir_inst *inst = ir_at(u->r.from, v);
    if (v < loop || u->is_sum[v] || !ir_is_float(inst->type))
        return false;
    if (is_mask(u->r.from, inst))
        return u->is_sum[v] = uses[v] == 1;
    bool joins = inst->op == IR_PHI || inst->op == IR_RESULT || inst->op == IR_CARRY;
    bool adds = inst->op == IR_ADD || inst->op == IR_SUB || inst->op == IR_NEG;
    if (!joins && !(adds && uses[v] == 1))
        return false;
    u->is_sum[v] = true;
    bool in_first = mark_sum(u, uses, inst->arg[0], loop);
    return mark_sum(u, uses, inst->arg[1], loop) || in_first;
}

static void copy_without_masks(unmasker *u, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v++) {
        ir_inst inst = rewrite_operands(&u->r, v);
        inst.flags &= ~(uint32_t)IR_ROUNDED;
        if (!u->is_sum[v])
            rewrite_copy(&u->r, v);
        else
            u->r.map[v] = inst.op == IR_SELECT ? inst.arg[1] : ir_emit(u->r.to, inst);
    }
}

static void try_without_masks(unmasker *u, ir_value loop)
{
    ir_func *fn = u->r.to;
    ir_value results = ir_end_of(u->r.from, loop) + 1;
    ir_value after = ir_next(u->r.from, loop);
    ir_value *totals = NEW_ARRAY(fn->memory, ir_value, after - results);
    copy_without_masks(u, loop, after);
    ir_value has_nan = ir_int(fn, IR_BOOL, false);
    for (ir_value v = results; v < after; v++) {
        totals[v - results] = ir_variable(fn, u->r.map[v]);
        has_nan = ir_binary(fn, IR_OR, has_nan, ir_binary(fn, IR_NE, u->r.map[v], u->r.map[v]));
    }

    ir_if(fn, has_nan);
    rewrite_range(&u->r, loop, after);
    for (ir_value v = results; v < after; v++)
        ir_set(fn, totals[v - results], u->r.map[v]);
    ir_end(fn);
    for (ir_value v = results; v < after; v++)
        u->r.map[v] = ir_get(fn, totals[v - results]);
}

/* Threads of a team may not part ways around an exchange. */
static bool exchanges(const ir_func *fn, ir_value loop)
{
    for (ir_value v = loop; v < ir_at(fn, loop)->link; v++) {
        if (ir_at(fn, v)->op == IR_TEAM_FIRST)
            return true;
    }
    return false;
}

const ir_func *drop_masks(planner *p, const ir_func *fn)
{
    unmasker u = {step_begin(p, fn, fn->rank), NEW_ARRAY(p->memory, bool, fn->insts.count)};
    const uint32_t *uses = ir_count_uses(p->memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op != IR_LOOP) {
            rewrite_copy(&u.r, v);
            continue;
        }
        ir_value after = ir_next(fn, v);
        bool has_masks = false;
        for (ir_value result = ir_end_of(fn, v) + 1; result < after; result++)
            has_masks |= mark_sum(&u, uses, result, v);
        if (has_masks && !exchanges(fn, v))
            try_without_masks(&u, v);
        else
            rewrite_range(&u.r, v, after);
        v = after - 1;
    }
    return u.r.to;
}
