#include "codegen/autodiff/condition.h"

#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

ir_func *condition_function(arena *memory, const ir_func *fn, const ir_facts *facts)
{
    bool has_half = false;
    bool has_ties = false;
    bool has_length = false;
    bool has_direction = false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        has_half |= ir_is_half(inst->type);
        has_ties |= inst->op == IR_NEARBY;
        has_length |= inst->op == IR_NORM || inst->op == IR_SQRT;
        has_direction |= inst->op == IR_UNIT;
    }

    ir_func *result = has_half ? pass_lift_half(memory, fn) : ir_clone(memory, fn);
    for (uint32_t i = 0; facts && i < fn->roots.count; i++)
        result->roots.items[i].facts = facts[i];
    if (has_ties)
        result = pass_find_tie_scales(memory, result);
    const ir_func *split = has_ties ? pass_split_ties(memory, result) : NULL;
    if (split)
        result = pass_promote(memory, split);
    if (has_guard(result)) {
        result = pass_promote(memory, pass_take_limits(memory, result));
        has_direction = true;
    }
    ir_func *cancelled = has_length ? pass_cancel_lengths(memory, result) : NULL;
    if (cancelled)
        result = cancelled;
    return has_direction ? pass_remove_singularities(memory, result) : result;
}
