#include "codegen/autodiff/rule_reads.h"

#include "codegen/ir/rewrite.h"

static bool is_argument_access(const ir_func *fn, const ir_inst *inst)
{
    return ir_at(fn, inst->arg[0])->op == IR_ELEMENT;
}

/* The rule's own outputs get their tangents from it, so nothing before it may use them. */
static bool is_ready_before(const ir_func *fn, ir_value rule, ir_value operand)
{
    if (ir_at(fn, operand)->op != IR_RULE_OUTPUT)
        return true;
    while (operand < rule && ir_at(fn, operand)->op != IR_RULE)
        operand++;
    return operand != rule;
}

static bool can_lift(const ir_func *fn, ir_value rule, const ir_inst *inst, const bool *lifted)
{
    bool is_pure = (ir_ops[inst->op].traits & IR_OP_PURE) && inst->op != IR_GRADIENT;
    if (inst->region != rule || inst->op == IR_POINTER || !(is_pure || inst->op == IR_LOAD))
        return false;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_value operand = inst->arg[i];
        if (operand > rule ? !lifted[operand] : !is_ready_before(fn, rule, operand))
            return false;
    }
    return true;
}

/* What the rule does not use after all is dropped again as dead code. */
static void lift(rewriter *r, ir_value rule, bool *lifted)
{
    r->to->flags = IR_PASSIVE | IR_REMOVABLE;
    for (ir_value v = rule + 1; v < ir_at(r->from, rule)->link; v++) {
        const ir_inst *inst = ir_at(r->from, v);
        if (inst->op == IR_NATIVE ||
            ((ir_usage_of(inst->op) & IR_WRITES) && is_argument_access(r->from, inst)))
            break;
        lifted[v] = can_lift(r->from, rule, inst, lifted);
        if (lifted[v])
            rewrite_copy(r, v);
    }
    r->to->flags = 0;
}

ir_func *pass_lift_rule_reads(arena *memory, const ir_func *fn)
{
    bool *lifted = NEW_ARRAY(memory, bool, fn->insts.count);
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_RULE)
            lift(&r, v, lifted);
        if (!lifted[v])
            rewrite_copy(&r, v);
    }
    return r.to;
}
