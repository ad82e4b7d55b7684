#include "codegen/autodiff/needs.h"

#include "codegen/autodiff/contests.h"
#include "codegen/autodiff/partials.h"

static void keep_partial_inputs(liveness *live, const activity *a, ir_value v)
{
    const ir_inst *inst = ir_at(a->fn, v);
    for (unsigned operand = 0; operand < ir_operand_count(inst->op); operand++) {
        if (!is_active(a, inst->arg[operand]))
            continue;
        for (unsigned input = 0; input < PARTIAL_INPUTS; input++) {
            if (partial_reads(inst->op, operand, input))
                liveness_keep(live, input == PARTIAL_RESULT ? v : inst->arg[input]);
        }
    }
}

static void keep_rule_inputs(liveness *live, const ir_func *fn, ir_value rule)
{
    for (ir_value v = rule + 1; v < ir_at(fn, rule)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool names_a_cotangent = inst->op == IR_COTANGENT || inst->op == IR_PROPAGATE;
        for (int i = names_a_cotangent; i < IR_MAX_OPERANDS; i++) {
            if (inst->arg[i] < rule)
                liveness_keep(live, inst->arg[i]);
        }
    }
}

/* Each factor's cotangent takes the other factor. */
static void keep_product_inputs(liveness *live, const activity *a, const ir_inst *product)
{
    for (int i = IR_PRODUCT_OUT; i <= IR_PRODUCT_RIGHT; i++)
        liveness_keep(live, ir_at(a->fn, product->arg[i])->arg[1]);
    if (is_active(a, product->arg[IR_PRODUCT_LEFT]))
        liveness_keep(live, product->arg[IR_PRODUCT_RIGHT]);
    if (is_active(a, product->arg[IR_PRODUCT_RIGHT]))
        liveness_keep(live, product->arg[IR_PRODUCT_LEFT]);
}

static void keep_needs_of(liveness *live, const activity *a, ir_value v)
{
    const ir_inst *inst = ir_at(a->fn, v);
    if (ir_is_arithmetic(inst->op))
        keep_partial_inputs(live, a, v);
    if (ir_is_access(inst->op))
        liveness_keep(live, inst->arg[0]);

    switch (inst->op) {
    case IR_IF:
    case IR_LOOP:
        liveness_keep(live, v);
        break;
    case IR_PRODUCT:
        keep_product_inputs(live, a, inst);
        break;
    case IR_RULE:
        keep_rule_inputs(live, a->fn, v);
        break;
    case IR_LOCAL_LOAD:
    case IR_LOCAL_STORE:
    case IR_ATOMIC_MIN:
    case IR_ATOMIC_MAX:
    case IR_REFUSED:
        liveness_keep(live, inst->arg[1]);
        break;
    default:
        break;
    }
}

void keep_derivative_needs(liveness *live, const activity *a, ir_value first, ir_value last)
{
    liveness_restart(live, first, last);
    for (ir_value v = first; v < last; v++) {
        if (a->has_adjoint[v])
            keep_needs_of(live, a, v);
    }
}

void keep_adjoint_needs(liveness *live, const activity *a, ir_value first, ir_value last)
{
    keep_derivative_needs(live, a, first, last);
    for (ir_value v = first; v < last; v++) {
        if (a->has_adjoint[v] && is_contested(a, v))
            liveness_keep(live, compared_value(a->fn, v));
    }
}
