#include "codegen/autodiff/condition.h"

#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

enum {
    DEEPEST_GUARD =
        3 /* of those on vectors that are zero together; each is found in the last's trial */
};

bool is_derivative(const ir_func *fn)
{
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        ir_root_role role = fn->roots.items[i].role;
        if (role == IR_ROOT_GRADIENT || role == IR_ROOT_PARAM_GRADIENT)
            return true;
    }
    return false;
}

ir_func *condition_function(arena *memory, const ir_func *fn, const ir_facts *facts)
{
    bool has_half = false;
    bool has_ties = false;
    bool has_length = false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        has_half |= ir_is_half(inst->type);
        has_ties |= inst->op == IR_NEARBY;
        has_length |= inst->op == IR_NORM || inst->op == IR_SQRT || inst->op == IR_UNIT ||
                      inst->op == IR_ABS || inst->op == IR_POW;
    }

    ir_func *result = has_half ? pass_lift_half(memory, fn) : ir_clone(memory, fn);
    for (uint32_t i = 0; facts && i < fn->roots.count; i++)
        result->roots.items[i].facts = facts[i];
    if (has_ties)
        result = pass_promote(memory, pass_find_tie_scales(memory, result));
    if (has_length || has_guard(result)) {
        result = pass_merge_loads(memory, result);
        bool has_phases = fn->block.form != IR_ONE_THREAD && !is_derivative(fn);
        const ir_func *again = has_phases ? pass_recompute_lengths(memory, result) : NULL;
        if (again)
            result = pass_dce(memory, pass_merge_loads(memory, again));
        for (int round = 0; round < DEEPEST_GUARD && has_guard(result); round++)
            result = pass_dce(memory, pass_promote(memory, pass_take_limits(memory, result)));
        result = pass_remove_singularities(memory, result);
    }
    const ir_func *split = has_ties ? pass_split_ties(memory, result) : NULL;
    return split ? pass_promote(memory, split) : result;
}
