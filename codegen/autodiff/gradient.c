#include "codegen/autodiff/gradient.h"

#include <string.h>

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/refusals.h"
#include "codegen/autodiff/reverse.h"
#include "codegen/autodiff/rules.h"
#include "codegen/autodiff/tangent.h"
#include "codegen/passes/passes.h"

enum {
    LARGEST_UNROLLED = 6000 /* a Hessian's columns, times the instructions of the gradient */
};

/* The target is not known yet, so this suits the smallest. The code is part of a primal kernel, so
 * its bits must not depend on a launch. */
static const codegen_target any_target = {.checkpoint_bytes = 256};

ir_func *gradient_begin(const ir_func *caller)
{
    ir_func *callee = ir_new_like(caller->memory, caller);
    callee->params.count = 0;
    callee->loc = caller->loc;
    return callee;
}

static void require_no_writes(const ir_func *callee, const char *builtin)
{
    for (ir_value v = 1; v < callee->insts.count; v++) {
        const ir_inst *inst = ir_at(callee, v);
        if (inst->op == IR_RULE)
            v = inst->link;
        else if (inst->op == IR_NATIVE)
            raise_at(AJ_ERR_SOURCE, inst->loc, "%s() cannot differentiate native code", builtin);
        else if (ir_usage_of(inst->op) & IR_WRITES)
            raise_at(AJ_ERR_SOURCE, inst->loc,
                     "%s() needs a function that only computes, but this one writes to '%s'; "
                     "move the write to the caller",
                     builtin, callee->roots.items[inst->root].name);
    }
}

/* By the floats among its first `count` parameters. */
static const ir_func *adjoint_of(ir_func *callee, ir_value result, uint32_t count)
{
    arena *memory = callee->memory;
    ir_rule(callee);
    ir_binary(callee, IR_PROPAGATE, result, ir_real(callee, ir_type_of(callee, result), 1));
    ir_end(callee);

    ir_func *fn = pass_dce(memory, pass_promote(memory, pass_promote(memory, callee)));
    fn = condition_function(memory, fn, NULL);
    for (uint32_t root = fn->roots.count; root > 0; root--)
        require_root(fn, IR_ROOT_GRADIENT, (int32_t)root - 1);
    require_root(fn, IR_ROOT_PARAM_GRADIENT, IR_NO_ROOT);
    bool *differentiated = NEW_ARRAY(memory, bool, fn->params.count);
    for (uint32_t i = 0; i < count; i++)
        differentiated[i] = ir_is_float(fn->params.items[i].type);

    activity a = analyse_activity(memory, fn, differentiated, ACTIVITY_REVERSE);
    if (check_differentiable(memory, &a) != AJ_OK)
        raise_status(AJ_ERR_SOURCE);
    return pass_dce(memory, pass_promote(memory, reverse_function(memory, &a, &any_target)));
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

static bool is_copied(const void *context, ir_value v)
{
    (void)context;
    (void)v;
    return true;
}

/* Rules do not nest, in each other or in the bodies that they stand in for. */
static bool can_hold_rules(const ir_func *caller)
{
    ir_value region = caller->region;
    while (region && ir_at(caller, region)->op != IR_RULE)
        region = ir_at(caller, region)->region;
    return !region && !(caller->flags & IR_PASSIVE);
}

/* Appends `fn` to `caller`, with `inputs` for its parameters. `sums` gets a value for each of the
 * first `count` cells of the root `outputs`, in the type of that parameter. */
static void splice(ir_func *caller, const ir_func *fn, const ir_value *inputs, int32_t outputs,
                   ir_value *sums, uint32_t count)
{
    const source_loc *loc = caller->loc;
    bool keeps_rules = can_hold_rules(caller);
    for (uint32_t i = 0; i < count; i++)
        sums[i] = ir_local(caller, fn->params.items[i].type, 1);

    rewriter r = {fn, caller, NEW_ARRAY(caller->memory, ir_value, fn->insts.count)};
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_PARAM) {
            r.map[v] = inputs[inst->bits];
        } else if (inst->op == IR_RULE && !keeps_rules) {
            leave_out_rule(&r, v, is_copied, NULL);
            v = inst->link;
        } else if (inst->op == IR_LOAD) {
            /* What a custom derivative read is an input like any other now. */
            r.map[v] = ir_load(caller, inst->type, r.map[inst->arg[0]], (uint32_t)inst->bits);
        } else if (inst->root < (int32_t)caller->roots.count) {
            rewrite_copy(&r, v);
        } else if (inst->op == IR_ACCUMULATE && inst->root == outputs) {
            add_to_sum(&r, inst, sums);
        }
    }

    caller->loc = loc;
    for (uint32_t i = 0; i < count; i++)
        sums[i] = ir_get(caller, sums[i]);
}

static const ir_func *finish_callee(ir_func *caller, ir_func *callee, ir_value result,
                                    const char *builtin, uint32_t differentiated)
{
    require_no_writes(callee, builtin);
    caller->rank = callee->rank > caller->rank ? callee->rank : caller->rank;
    return adjoint_of(callee, result, differentiated);
}

void gradient_finish(ir_func *caller, ir_func *callee, ir_value result, const ir_value *inputs,
                     ir_value *gradients)
{
    uint32_t count = callee->params.count;
    const ir_func *adjoint = finish_callee(caller, callee, result, "grad", count);
    int32_t outputs = find_root(adjoint, IR_ROOT_PARAM_GRADIENT, IR_NO_ROOT);
    splice(caller, adjoint, inputs, outputs, gradients, count);
}

void jacobian_row(ir_func *caller, const ir_func *callee, ir_value result, const ir_value *inputs,
                  uint32_t size, ir_value *entries)
{
    ir_func *copy = ir_clone(callee->memory, callee);
    copy->loc = callee->loc;
    const ir_func *adjoint = finish_callee(caller, copy, result, "jacobian", size);
    int32_t outputs = find_root(adjoint, IR_ROOT_PARAM_GRADIENT, IR_NO_ROOT);
    splice(caller, adjoint, inputs, outputs, entries, size);
}

/* ----------------------------------------------------------------------------------- Hessians */

typedef struct {
    ir_func *caller;
    const ir_func *adjoint;
    uint32_t size;
    ir_value *inputs; /* for each parameter, and then for its tangent */
} hessian;

/* Appends the derivative of the gradient along the parameter numbered `column`, an i32. A constant
 * one leaves out all the terms that are zero. */
static void hessian_column(const hessian *h, ir_value column, ir_value *entries)
{
    ir_func *caller = h->caller;
    arena *memory = caller->memory;
    uint32_t count = h->adjoint->params.count;
    bool *moves = NEW_ARRAY(memory, bool, count);
    for (uint32_t i = 0; i < h->size; i++) {
        ir_value is_column = ir_binary(caller, IR_EQ, column, ir_int(caller, IR_I32, i));
        moves[i] = !ir_is_constant(caller, is_column) || ir_at(caller, is_column)->bits;
        h->inputs[count + i] = ir_cast(caller, h->adjoint->params.items[i].type, is_column);
    }

    ir_func *fn = condition_function(memory, h->adjoint, NULL);
    activity a = analyse_activity(memory, fn, moves, ACTIVITY_TANGENT);
    if (check_differentiable(memory, &a) != AJ_OK)
        raise_status(AJ_ERR_GRADIENT);
    require_tangent_roots(fn, &a, 1);
    fn = pass_dce(memory, pass_promote(memory, tangent_function(memory, &a, 1)));
    int32_t gradients = find_root(fn, IR_ROOT_PARAM_GRADIENT, IR_NO_ROOT);
    splice(caller, fn, h->inputs, find_root(fn, IR_ROOT_TANGENT, gradients), entries, h->size);
}

static void columns_in_a_loop(const hessian *h, ir_value *entries)
{
    ir_func *fn = h->caller;
    ir_value size = ir_int(fn, IR_I32, h->size);
    ir_value cells = ir_local(fn, h->adjoint->params.items[0].type, h->size * h->size);
    ir_value column = ir_loop(fn, size);
    hessian_column(h, column, entries);
    ir_value start = ir_binary(fn, IR_MUL, column, size);
    for (uint32_t i = 0; i < h->size; i++)
        ir_local_store(fn, cells, ir_binary(fn, IR_ADD, start, ir_int(fn, IR_I32, i)), entries[i]);
    ir_end(fn);
    for (uint32_t i = 0; i < h->size * h->size; i++)
        entries[i] = ir_local_load(fn, cells, ir_int(fn, IR_I32, i));
}

void hessian_finish(ir_func *caller, ir_func *callee, ir_value result, const ir_value *inputs,
                    uint32_t size, ir_value *entries)
{
    uint32_t count = callee->params.count;
    hessian h = {caller, finish_callee(caller, callee, result, "hessian", size), size,
                 NEW_ARRAY(caller->memory, ir_value, 2 * (size_t)count)};
    memcpy(h.inputs, inputs, count * sizeof *inputs);
    if (size > 1 && (uint64_t)size * h.adjoint->insts.count > LARGEST_UNROLLED) {
        columns_in_a_loop(&h, entries);
    } else {
        for (uint32_t column = 0; column < size; column++)
            hessian_column(&h, ir_int(caller, IR_I32, column), entries + (size_t)column * size);
    }

    /* What only the other half needs is then dead code. */
    for (uint32_t row = 0; row < size; row++) {
        for (uint32_t column = 0; column < row; column++)
            entries[row * size + column] = entries[column * size + row];
    }
}
