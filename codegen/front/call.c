#include "codegen/front/call.h"

#include <string.h>

#include "codegen/front/construct.h"
#include "codegen/front/expression.h"
#include "codegen/front/intrinsic.h"
#include "codegen/front/pattern.h"
#include "codegen/front/rule.h"
#include "codegen/front/scope.h"
#include "codegen/front/statement.h"
#include "codegen/front/tile.h"

typedef LIST(argument) argument_list;

static void lower_argument(lowering *l, const node *item, argument_list *list)
{
    bool is_named = item->kind == NODE_NAMED;
    if (!is_named && list->count && list->items[list->count - 1].name) {
        lowering_at(l, &item->loc);
        lower_error(l, "an argument without a name cannot follow one with a name");
    }
    if (item->kind == NODE_SPREAD) {
        value_list parts = value_spread(l, lower_expression(l, item->left));
        for (uint32_t i = 0; i < parts.count; i++)
            PUSH(l->memory, list, (argument){.value = parts.items[i]});
        return;
    }
    place *where = NEW(l->memory, place);
    *where = lower_place(l, is_named ? item->left : item);
    argument given = {place_read(l, where), is_named ? item->text : NULL, where};
    if (value_is_tile(given.value))
        tile_check_view(l, given.value->view);
    PUSH(l->memory, list, given);
}

const value *lower_call(lowering *l, const node *expression, uint32_t unpacked)
{
    lowering_at(l, &expression->loc);
    const value *callee = expression->left->kind == NODE_NAME
                              ? scope_resolve_callee(l, expression->left)
                              : lower_expression(l, expression->left);
    argument_list arguments = {0};
    for (uint32_t i = 0; i < expression->items.count; i++)
        lower_argument(l, expression->items.items[i], &arguments);

    lowering_at(l, &expression->loc);
    call made = {.arguments = arguments.items, .count = arguments.count, .unpacked = unpacked};
    if (callee->kind == VALUE_TYPE) {
        made.name = callee->type->name;
        return construct_value(l, callee->type, &made);
    }
    if (callee->kind != VALUE_FUNCTION)
        lower_error(l, "%s cannot be called", value_describe(l, callee));
    made.name = callee->function->name;
    return call_function(l, callee->function, &made);
}

/* Holds a default or a result to a pattern, which may bind its variables. */
static const value *fit_to_pattern(lowering *l, const node *pattern, const value *given,
                                   const char *subject)
{
    if (pattern_takes_anything(l, pattern))
        return given;
    if (!pattern_is_open(l, pattern))
        return value_convert(l, given, lower_type(l, pattern), subject);
    unsigned specificity = 0;
    if (!pattern_match(l, pattern, value_data_type(l, given), &specificity))
        lower_error(l, "%s needs %s, not %s", subject, pattern_describe(l, pattern),
                    value_describe(l, given));
    return value_concrete(l, given);
}

static void declare_inout(lowering *l, const parameter *param, const argument *given)
{
    if (!given->place || given->place->kind == PLACE_VALUE) {
        l->fn->loc = l->frame->called_at;
        lower_error(l, "'%s' changes its argument '%s', so that must be a variable",
                    l->frame->function->name, param->name);
    }
    scope_declare(l, param->name, *given->place);
}

void call_enter(lowering *l, const candidate *chosen)
{
    const declaration *function = chosen->frame->function;
    if (!function->in_library && frame_is_active(l, function))
        lower_error(l, "'%s' calls itself, and kernels have no recursion; use a loop",
                    function->name);
    frame_enter(l, chosen->frame);
    for (uint32_t i = 0; i < function->params.count; i++) {
        const parameter *param = &function->params.items[i];
        argument *given = &chosen->bound[i];
        if (!given->value)
            given->value = fit_to_pattern(l, param->pattern, lower_expression(l, param->fallback),
                                          "this default");
        if (param->is_inout)
            declare_inout(l, param, given);
        else
            scope_declare_parameter(l, param->name, given->value);
    }
}

const value *call_inline(lowering *l, const candidate *chosen)
{
    const node *pattern = chosen->frame->function->result;
    call_enter(l, chosen);
    if (pattern && !pattern_is_open(l, pattern))
        l->frame->result_type = lower_type(l, pattern);
    const value *result = lower_body(l);
    if (!l->frame->result_type)
        result = fit_to_pattern(l, pattern, result, "this function's result");
    frame_leave(l);
    return result;
}

const value *call_function(lowering *l, const overloads *function, const call *made)
{
    if (function->derivatives || function->matrix)
        return rule_call_gradient(l, function, made);
    const declaration *lists[] = {function->own, function->library};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        candidate chosen;
        if (overload_choose(l, lists[i], DECLARATION_FUNC, made, &chosen))
            return rule_call(l, lists[i], &chosen);
    }
    if (!function->intrinsic)
        overload_refuse(l, function, made);
    return intrinsic_call(l, function->intrinsic, made);
}

/* The position of `name` among the words of `names`, or their number. */
static uint32_t word_position(const char *names, const char *name)
{
    uint32_t position = 0;
    for (; *names; position++) {
        size_t length = strcspn(names, " ");
        if (name && strlen(name) == length && strncmp(names, name, length) == 0)
            break;
        names += length + strspn(names + length, " ");
    }
    return position;
}

void call_sort_arguments(lowering *l, const call *made, const char *names, uint32_t required,
                         const value **out)
{
    uint32_t most = word_position(names, NULL);
    for (uint32_t i = 0; i < most; i++)
        out[i] = NULL;
    for (uint32_t i = 0; i < made->count && made->count <= most; i++) {
        const argument *given = &made->arguments[i];
        uint32_t position = given->name ? word_position(names, given->name) : i;
        if (position == most)
            lower_error(l, "'%s' has no parameter '%s'; it takes (%s)", made->name, given->name,
                        names);
        if (out[position])
            lower_error(l, "'%s' is given twice", given->name);
        out[position] = given->value;
    }
    bool is_complete = made->count <= most;
    for (uint32_t i = 0; i < required; i++)
        is_complete &= out[i] != NULL;
    if (!is_complete)
        lower_error(l, "'%s' takes the arguments (%s), but gets %u", made->name, names,
                    made->count);
}
