#include "codegen/autodiff/rules.h"

ir_value mark_opaque(ir_func *fn, ir_value value, ir_value other, const char *function, opacity why)
{
    ir_inst mark = {.op = IR_OPAQUE, .arg = {value, other}, .bits = why, .text = function};
    mark.type = ir_type_of(fn, value);
    return ir_emit(fn, mark);
}

bool rule_is_transposable(const ir_func *fn, ir_value rule)
{
    for (ir_value v = rule + 1; v < ir_at(fn, rule)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool in_gradient = is_in_gradient(fn, inst);
        if (inst->op == IR_POINTER)
            return false;
        if (ir_is_access(inst->op) && inst->op != (in_gradient ? IR_ACCUMULATE : IR_LOAD))
            return false;
    }
    return true;
}

/* `depends` has an entry for each position in the rule. Returns whether it changed any. */
static bool spread_dependence(const ir_func *fn, ir_value rule, bool *depends)
{
    bool changed = false;
    for (ir_value v = rule + 1; v < ir_at(fn, rule)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool found = inst->op == IR_COTANGENT || (inst->op == IR_LOAD && is_in_gradient(fn, inst));
        for (int i = 0; i < IR_MAX_OPERANDS && inst->op != IR_DETACH; i++)
            found |= inst->arg[i] > rule && depends[inst->arg[i] - rule];
        ir_value result = inst->op == IR_LOCAL_STORE ? inst->arg[0] : v;
        if (found && result > rule && !depends[result - rule])
            changed = depends[result - rule] = true;
    }
    return changed;
}

bool rule_tests_cotangents(arena *memory, const ir_func *fn, ir_value rule)
{
    ir_value end = ir_at(fn, rule)->link;
    bool *depends = NEW_ARRAY(memory, bool, end - rule);
    while (spread_dependence(fn, rule, depends))
        continue;
    for (ir_value v = rule + 1; v < end; v++) {
        if (depends[v - rule] && ir_type_of(fn, v) == IR_BOOL)
            return true;
    }
    return false;
}

void leave_out_rule(rewriter *r, ir_value rule, bool (*is_mapped)(const void *, ir_value),
                    const void *context)
{
    const ir_func *from = r->from;
    const char *name = ir_at(from, rule)->text;
    ir_value end = ir_at(from, rule)->link;
    opacity why = OPAQUE_UNRULED;
    ir_value inputs = 0;
    r->to->loc = ir_at(from, rule)->loc;
    for (ir_value v = rule + 1; v < end; v++) {
        const ir_inst *inst = ir_at(from, v);
        if (inst->op == IR_PROPAGATE && is_mapped(context, inst->arg[0]))
            inputs = mark_opaque(r->to, r->map[inst->arg[0]], inputs, name, OPAQUE_UNRULED);
        else if (inst->op == IR_PROPAGATE || inst->op == IR_GRADIENT)
            why = OPAQUE_UNTRACED;
    }
    for (ir_value v = rule + 1; v < end; v++) {
        ir_value output = ir_at(from, v)->arg[0];
        if (ir_at(from, v)->op == IR_COTANGENT && is_mapped(context, output))
            r->map[output] = mark_opaque(r->to, r->map[output], inputs, name, why);
    }
}
