/* grad(f), jacobian(f) and hessian(f): lowers the call into a function of its own, which autodiff
 * differentiates into the caller. */
#include "codegen/autodiff/gradient.h"

#include "codegen/front/intern.h"
#include "codegen/front/rule.h"

static const char *const builtins[] = {
    [MATRIX_NONE] = "grad", [MATRIX_HESSIAN] = "hessian", [MATRIX_JACOBIAN] = "jacobian"};

/* The caller's value for each parameter of the function being made. */
typedef LIST(ir_value) input_list;

static ir_value import_scalar(lowering *l, const ir_func *caller, ir_value scalar,
                              input_list *inputs)
{
    const ir_inst *inst = ir_at(caller, scalar);
    if (inst->op == IR_CONSTANT && !ir_is_float(inst->type))
        return ir_constant(l->fn, inst->type, inst->bits);
    PUSH(l->memory, inputs, scalar);
    return ir_param_value(l->fn, ir_add_param(l->fn, (ir_param){.name = "x", .type = inst->type}));
}

static const array_view *import_view(lowering *l, const ir_func *caller, const array_view *view,
                                     input_list *inputs)
{
    if (view->locals || view->is_gradient)
        lower_error(
            l,
            "grad() and hessian() cannot pass a fixed array or a gradient array; pass its values");
    array_view *copy = arena_copy(l->memory, view, 1, sizeof *view);
    ir_value *numbers[VIEW_MOST_NUMBERS];
    uint32_t count = view_numbers(copy, numbers);
    for (uint32_t i = 0; i < count; i++)
        *numbers[i] = import_scalar(l, caller, *numbers[i], inputs);
    return copy;
}

static const value *import_value(lowering *l, const ir_func *caller, const value *given,
                                 input_list *inputs)
{
    value made = *given;
    if (given->kind == VALUE_ARRAY) {
        made.view = import_view(l, caller, given->view, inputs);
    } else if (given->kind == VALUE_NUMERIC) {
        ir_value *scalars = NEW_ARRAY(l->memory, ir_value, given->type->leaf_count);
        for (uint32_t i = 0; i < given->type->leaf_count; i++)
            scalars[i] = import_scalar(l, caller, given->scalars[i], inputs);
        made.scalars = scalars;
    } else if (value_has_items(given)) {
        const value **items = NEW_ARRAY(l->memory, const value *, given->count);
        for (uint32_t i = 0; i < given->count; i++)
            items[i] = import_value(l, caller, given->items[i], inputs);
        made.items = items;
    }
    return value_new(l, made);
}

/* The arguments in the order of the parameters, with literals in the types that those need. */
static argument *typed_arguments(lowering *l, const overloads *function, const call *made)
{
    argument *typed = arena_copy(l->memory, made->arguments, made->count, sizeof *typed);
    candidate chosen;
    if (overload_choose(l, function->own, DECLARATION_FUNC, made, &chosen) ||
        overload_choose(l, function->library, DECLARATION_FUNC, made, &chosen)) {
        const declaration *declared = chosen.frame->function;
        uint32_t next = 0;
        for (uint32_t i = 0; i < declared->params.count; i++) {
            if (declared->params.items[i].is_variadic)
                break;
            if (chosen.bound[i].value)
                typed[next++] = chosen.bound[i];
        }
    }
    for (uint32_t i = 0; i < made->count; i++)
        typed[i] = (argument){.value = value_concrete(l, typed[i].value), .name = typed[i].name};
    return typed;
}

static bool has_floats(const value *given)
{
    return given && given->kind == VALUE_NUMERIC && ir_is_float(given->type->scalar) &&
           given->type->leaf_count;
}

/* Lowers the call into l->fn, which it completes, and gives the result's scalars. */
static input_list lower_callee(lowering *l, derivative_matrix matrix, const overloads *function,
                               const call *made)
{
    const value *result = value_concrete(l, call_function(l, function, made));
    bool takes_many = matrix == MATRIX_JACOBIAN;
    if (!has_floats(result) || !(takes_many || value_is_scalar(result)))
        lower_error(
            l, "%s() needs a function that returns %s, but '%s' returns %s", builtins[matrix],
            takes_many ? "a float, or a vector or matrix of floats" : "one float", function->name,
            result->kind == VALUE_NOTHING ? "nothing" : value_describe(l, result));
    input_list scalars = {0};
    for (uint32_t i = 0; i < result->type->leaf_count; i++)
        PUSH(l->memory, &scalars, hoist_apply(l, result->scalars[i]));
    return scalars;
}

/* The floats of the arguments became parameters in order, so `next` walks those that are floats. */
static const value *gradient_by(lowering *l, const value *given, const ir_value **next)
{
    const type *of = value_data_type(l, given);
    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, of->leaf_count);
    for (uint32_t i = 0; i < of->leaf_count; i++) {
        ir_type scalar = of->leaves[i].scalar;
        while (ir_is_float(scalar) && !ir_is_float(ir_type_of(l->fn, **next)))
            (*next)++;
        scalars[i] = ir_is_float(scalar) ? *(*next)++ : ir_constant(l->fn, scalar, 0);
    }
    return value_with_scalars(l, given, scalars);
}

/* The floats of the first argument are the callee's first parameters. */
static const value *matrix_by(lowering *l, derivative_matrix matrix, const value *given,
                              ir_func *callee, input_list results, const ir_value *inputs)
{
    if (!has_floats(given))
        lower_error(l,
                    "%s() differentiates by the function's first argument, which must be a "
                    "float, or a vector or matrix of floats, not %s",
                    builtins[matrix], given ? value_describe(l, given) : "nothing");
    const type *of = given->type;
    uint32_t columns = of->leaf_count;
    uint32_t rows = matrix == MATRIX_HESSIAN ? columns : results.count;
    if (of->kind != TYPE_SCALAR || rows > 1)
        of = intern_numeric(l->fn->loc, TYPE_MATRIX, of->scalar, rows, columns);
    lowering_spend(l, (uint64_t)rows * callee->insts.count);
    ir_value *entries = NEW_ARRAY(l->memory, ir_value, of->leaf_count);
    if (matrix == MATRIX_HESSIAN)
        hessian_finish(l->fn, callee, results.items[0], inputs, columns, entries);
    for (size_t row = 0; row < rows && matrix == MATRIX_JACOBIAN; row++)
        jacobian_row(l->fn, callee, results.items[row], inputs, columns, entries + row * columns);
    return value_numeric(l, of, entries);
}

const value *rule_call_gradient(lowering *l, const overloads *function, const call *made)
{
    overloads plain = *function;
    plain.derivatives -= !function->matrix;
    plain.matrix = MATRIX_NONE;
    const argument *typed = typed_arguments(l, function, made);

    const lowering outer = *l;
    l->fn = gradient_begin(outer.fn);
    l->hoisted = (hoisted_list){0};
    l->ignores_rules = false;
    l->in_rule = NULL;
    input_list inputs = {0};
    argument *imported = arena_copy(l->memory, typed, made->count, sizeof *typed);
    for (uint32_t i = 0; i < made->count; i++)
        imported[i].value = import_value(l, outer.fn, typed[i].value, &inputs);
    lowering_descend(l);
    input_list returned =
        lower_callee(l, function->matrix, &plain, &(call){made->name, imported, made->count, 0});
    lowering_ascend(l);
    ir_func *callee = l->fn;
    lowering_spend(l, callee->insts.count);
    l->fn = outer.fn;
    l->hoisted = outer.hoisted;
    l->ignores_rules = outer.ignores_rules;
    l->in_rule = outer.in_rule;
    if (function->matrix)
        return matrix_by(l, function->matrix, made->count ? typed[0].value : NULL, callee, returned,
                         inputs.items);

    ir_value *gradients = NEW_ARRAY(l->memory, ir_value, inputs.count);
    gradient_finish(l->fn, callee, returned.items[0], inputs.items, gradients);
    const ir_value *next = gradients;
    value_list results = {0};
    for (uint32_t i = 0; i < made->count; i++) {
        if (typed[i].value->kind != VALUE_ARRAY && value_type_of(l, typed[i].value))
            PUSH(l->memory, &results, gradient_by(l, typed[i].value, &next));
    }
    return results.count == 1 ? results.items[0] : value_tuple(l, results.items, results.count);
}
