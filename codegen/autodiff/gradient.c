#include "codegen/autodiff/gradient.h"

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/refusals.h"
#include "codegen/autodiff/reverse.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

enum {
    CHECKPOINT_BYTES = 256 /* the target is not known yet, so this suits the smallest */
};

ir_func *gradient_begin(const ir_func *caller)
{
    ir_func *callee = ir_new_like(caller->memory, caller);
    callee->params.count = 0;
    callee->loc = caller->loc;
    return callee;
}

static void require_no_writes(const ir_func *callee)
{
    for (ir_value v = 1; v < callee->insts.count; v++) {
        const ir_inst *inst = ir_at(callee, v);
        if (inst->op == IR_RULE)
            v = inst->link;
        else if (inst->op == IR_NATIVE)
            raise_at(AJ_ERR_SOURCE, inst->loc, "grad() cannot differentiate native code");
        else if (ir_usage_of(inst->op) & IR_WRITES)
            raise_at(AJ_ERR_SOURCE, inst->loc,
                     "grad() needs a function that only computes, but this one writes to '%s'; "
                     "move the write to the caller",
                     callee->roots.items[inst->root].name);
    }
}

static const ir_func *adjoint_of(ir_func *callee, ir_value result)
{
    arena *memory = callee->memory;
    ir_rule(callee);
    ir_binary(callee, IR_PROPAGATE, result, ir_real(callee, ir_type_of(callee, result), 1));
    ir_end(callee);

    ir_func *fn = pass_dce(memory, pass_promote(memory, pass_promote(memory, callee)));
    for (uint32_t root = fn->roots.count; root > 0; root--)
        require_root(fn, IR_ROOT_GRADIENT, (int32_t)root - 1);
    require_root(fn, IR_ROOT_PARAM_GRADIENT, IR_NO_ROOT);
    bool *differentiated = NEW_ARRAY(memory, bool, fn->params.count);
    for (uint32_t i = 0; i < fn->params.count; i++)
        differentiated[i] = ir_is_float(fn->params.items[i].type);

    activity a = analyse_activity(memory, fn, differentiated);
    if (check_differentiable(memory, &a) != AJ_OK)
        raise_status(AJ_ERR_SOURCE);
    return pass_dce(memory, pass_promote(memory, reverse_function(memory, &a, CHECKPOINT_BYTES)));
}

/* The adjoint accumulates into an f64 array what is wanted here as values. */
static void add_to_sum(rewriter *r, const ir_inst *accumulation, const ir_value *sums)
{
    const ir_inst *element = ir_at(r->from, accumulation->arg[0]);
    ir_value sum = sums[ir_at(r->from, element->arg[0])->bits];
    ir_value term = r->map[accumulation->arg[1]];
    const ir_inst *widened = ir_at(r->to, term);
    if (widened->op == IR_CAST && ir_type_of(r->to, widened->arg[0]) == ir_type_of(r->to, sum))
        term = widened->arg[0];
    term = ir_cast(r->to, ir_type_of(r->to, sum), term);
    ir_set(r->to, sum, ir_binary(r->to, IR_ADD, ir_get(r->to, sum), term));
}

void gradient_finish(ir_func *caller, ir_func *callee, ir_value result, const ir_value *inputs,
                     ir_value *gradients)
{
    require_no_writes(callee);
    const ir_func *adjoint = adjoint_of(callee, result);
    int32_t outputs = find_root(adjoint, IR_ROOT_PARAM_GRADIENT, IR_NO_ROOT);
    const source_loc *loc = caller->loc;
    caller->rank = callee->rank > caller->rank ? callee->rank : caller->rank;
    for (uint32_t i = 0; i < callee->params.count; i++)
        gradients[i] = ir_local(caller, callee->params.items[i].type, 1);

    rewriter r = {adjoint, caller, NEW_ARRAY(caller->memory, ir_value, adjoint->insts.count)};
    for (ir_value v = 1; v < adjoint->insts.count; v++) {
        const ir_inst *inst = ir_at(adjoint, v);
        if (inst->op == IR_PARAM) {
            r.map[v] = inputs[inst->bits];
        } else if (inst->op == IR_LOAD) {
            /* No rule stands in for a custom function's loads any more. */
            r.map[v] = ir_load(caller, inst->type, r.map[inst->arg[0]], (uint32_t)inst->bits);
        } else if (inst->root != outputs) {
            rewrite_copy(&r, v);
        } else if (inst->op == IR_ACCUMULATE) {
            add_to_sum(&r, inst, gradients);
        }
    }

    caller->loc = loc;
    for (uint32_t i = 0; i < callee->params.count; i++)
        gradients[i] = ir_get(caller, gradients[i]);
}
