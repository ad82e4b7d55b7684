#include "codegen/front/rule.h"

#include <string.h>

#include "codegen/autodiff/rules.h"
#include "codegen/front/pattern.h"
#include "codegen/front/scope.h"
#include "codegen/front/statement.h"

typedef struct ruled_call {
    const candidate *chosen;
    const value *result; /* NULL if a second call might give another, or has effects */
} ruled_call;

static bool starts_with_names_of(const declaration *rule, const declaration *function)
{
    bool starts = function->params.count < rule->params.count;
    for (uint32_t i = 0; starts && i < function->params.count; i++)
        starts = strcmp(rule->params.items[i].name, function->params.items[i].name) == 0;
    return starts;
}

/* Whether a rule is for the chosen function. Its results are not known yet, so only the arguments
 * can tell, and the names of any overload with more parameters. */
static bool is_rule_for(lowering *l, const declaration *siblings, const declaration *rule,
                        const candidate *chosen)
{
    uint32_t count = chosen->frame->function->params.count;
    if (rule->kind != DECLARATION_GRAD || rule->params.count < count || frame_is_active(l, rule))
        return false;
    for (const declaration *other = siblings; other; other = other->earlier) {
        if (other->kind == DECLARATION_FUNC && other->params.count > count &&
            starts_with_names_of(rule, other))
            return false;
    }

    declaration *leading = arena_copy(l->memory, rule, 1, sizeof *rule);
    leading->params.count = 0;
    leading->constraints.count = 0;
    argument *arguments = NEW_ARRAY(l->memory, argument, count);
    for (uint32_t i = 0; i < count && chosen->bound[i].value; i++)
        arguments[leading->params.count++].value = chosen->bound[i].value;
    for (uint32_t i = 0; i < rule->constraints.count; i++) {
        if (rule->constraints.items[i]->kind != NODE_NAMED)
            break;
        leading->constraints.count++;
    }
    candidate tried;
    return overload_try(l, leading, &(call){.arguments = arguments, .count = leading->params.count},
                        false, &tried);
}

/* `op` of each float scalar. The others stay, or become zero. */
static const value *map_floats(lowering *l, ir_op op, const value *given, bool keeps_others)
{
    const type *of = value_data_type(l, given);
    ir_value *scalars =
        arena_copy(l->memory, value_flatten(l, given), of->leaf_count, sizeof *scalars);
    for (uint32_t i = 0; i < of->leaf_count; i++) {
        if (ir_is_float(of->leaves[i].scalar))
            scalars[i] = ir_unary(l->fn, op, scalars[i]);
        else if (!keeps_others)
            scalars[i] = ir_constant(l->fn, of->leaves[i].scalar, 0);
    }
    return value_with_scalars(l, given, scalars);
}

/* What adjoint[...] starts as: zeros, and the gradients of arrays. */
static const value *initial_adjoint(lowering *l, const value *given)
{
    value made = *given;
    if (given->kind == VALUE_ARRAY) {
        array_view *view = arena_copy(l->memory, given->view, 1, sizeof *view);
        view->is_gradient = true;
        made.view = view;
    } else if (value_has_items(given)) {
        const value **items = NEW_ARRAY(l->memory, const value *, given->count);
        for (uint32_t i = 0; i < given->count; i++)
            items[i] = initial_adjoint(l, given->items[i]);
        made.items = items;
    } else {
        return value_zero(l, value_data_type(l, given));
    }
    return value_new(l, made);
}

static void propagate(lowering *l, const value *input, const value *adjoint)
{
    const type *of = value_data_type(l, input);
    const ir_value *inputs = value_flatten(l, value_concrete(l, input));
    const ir_value *adjoints = value_flatten(l, adjoint);
    for (uint32_t i = 0; i < of->leaf_count; i++) {
        bool is_zero = ir_is_constant(l->fn, adjoints[i]) && !ir_at(l->fn, adjoints[i])->bits;
        if (ir_is_float(of->leaves[i].scalar) && !ir_is_constant(l->fn, inputs[i]) && !is_zero)
            ir_binary(l->fn, IR_PROPAGATE, inputs[i], adjoints[i]);
    }
}

static const place *private_copy(lowering *l, const value *given)
{
    place copy = place_of_slot(slot_new(l, given, (slot_traits){.home = anchor_here(l)}), NULL);
    return arena_copy(l->memory, &copy, 1, sizeof copy);
}

/* `changed` has the value that the call left in each inout parameter, or NULL. Such a parameter's
 * adjoint starts as that value's cotangent. */
static void inline_rule(lowering *l, const candidate *rule, const value *const *changed,
                        uint32_t inputs)
{
    const declaration *function = rule->frame->function;
    for (uint32_t i = 0; i < function->params.count; i++) {
        if (function->params.items[i].is_inout)
            rule->bound[i].place = private_copy(l, rule->bound[i].value);
    }
    call_enter(l, rule);
    slot **adjoints = NEW_ARRAY(l->memory, slot *, inputs);
    for (uint32_t i = 0; i < inputs; i++) {
        const value *given = rule->bound[i].value;
        if (!value_type_of(l, given))
            continue;
        const char *name = function->params.items[i].name;
        slot_traits traits = {.name = name, .home = l->frame->entry};
        const value *first =
            changed[i] ? map_floats(l, IR_COTANGENT, changed[i], false) : initial_adjoint(l, given);
        adjoints[i] = slot_new(l, first, traits);
        table_set(l->memory, &l->frame->adjoints, name, adjoints[i]);
    }
    lower_body(l);
    for (uint32_t i = 0; i < inputs; i++) {
        if (adjoints[i])
            propagate(l, rule->bound[i].value, slot_read(l, adjoints[i]));
    }
    frame_leave(l);
}

/* The function's arguments, then the cotangent of each result. */
static call rule_arguments(lowering *l, const candidate *chosen, const value *result, bool spreads)
{
    const declaration *function = chosen->frame->function;
    LIST(argument) arguments = {0};
    for (uint32_t i = 0; i < function->params.count; i++)
        PUSH(l->memory, &arguments, (argument){.value = chosen->bound[i].value});
    if (result->kind != VALUE_NOTHING) {
        const value *cotangent = map_floats(l, IR_COTANGENT, result, false);
        for (uint32_t i = 0; i < (spreads ? cotangent->count : 1); i++)
            PUSH(l->memory, &arguments,
                 (argument){.value = spreads ? cotangent->items[i] : cotangent});
    }
    return (call){.name = function->name, .arguments = arguments.items, .count = arguments.count};
}

static void check_rule_can_serve(lowering *l, const candidate *chosen)
{
    const declaration *function = chosen->frame->function;
    for (uint32_t i = 0; i < function->params.count; i++) {
        const parameter *param = &function->params.items[i];
        const value *given = chosen->bound[i].value;
        if (given && given->kind == VALUE_ARRAY && given->view->locals)
            lower_error(l, "'%s' has a custom derivative, so '%s' cannot be a fixed array",
                        function->name, param->name);
    }
}

/* The body works on copies of its inout values, so that the rule can stand between it and the
 * caller's variables. Gives those variables. */
static const place **detach_inouts(lowering *l, const candidate *chosen)
{
    const declaration *function = chosen->frame->function;
    const place **variables = NEW_ARRAY(l->memory, const place *, function->params.count);
    for (uint32_t i = 0; i < function->params.count; i++) {
        argument *given = &chosen->bound[i];
        if (!function->params.items[i].is_inout || !given->place ||
            given->place->kind == PLACE_VALUE || given->value->kind == VALUE_ARRAY)
            continue;
        if (value_data_type(l, given->value)->holds_arrays)
            lower_error(l, "'%s' has a custom derivative, so the inout '%s' cannot hold arrays",
                        function->name, function->params.items[i].name);
        variables[i] = given->place;
        given->place = private_copy(l, given->value);
    }
    return variables;
}

/* What the body left in each copy, as outputs of the rule; NULL where it wrote nothing. */
static const value **changed_inouts(lowering *l, const candidate *chosen, const place **variables)
{
    uint32_t count = chosen->frame->function->params.count;
    const value **changed = NEW_ARRAY(l->memory, const value *, count);
    for (uint32_t i = 0; i < count; i++) {
        if (variables[i] && slot_was_assigned(chosen->bound[i].place->slot))
            changed[i] = map_floats(l, IR_RULE_OUTPUT, place_read(l, chosen->bound[i].place), true);
    }
    return changed;
}

static bool only_computes(const ir_func *fn, ir_value first)
{
    for (ir_value v = first; v < fn->insts.count; v++) {
        ir_op op = ir_at(fn, v)->op;
        if (ir_is_access(op) || op == IR_NATIVE || op == IR_PRINT)
            return false;
    }
    return true;
}

static const value *call_with_rule(lowering *l, const declaration *siblings,
                                   const declaration *rule, const candidate *chosen)
{
    ir_func *fn = l->fn;
    uint32_t inputs = chosen->frame->function->params.count;
    check_rule_can_serve(l, chosen);
    const place **variables = detach_inouts(l, chosen);
    l->ignores_rules = true;
    ir_value body = fn->insts.count;
    fn->flags |= IR_PASSIVE;
    const value *result = value_concrete(l, call_inline(l, chosen));
    fn->flags &= ~(uint32_t)IR_PASSIVE;
    if (result->kind != VALUE_NOTHING)
        result = map_floats(l, IR_RULE_OUTPUT, result, true);

    const value **changed = changed_inouts(l, chosen, variables);
    bool is_repeatable = only_computes(fn, body);
    for (uint32_t i = 0; i < inputs; i++)
        is_repeatable &= !changed[i];
    l->in_rule = &(ruled_call){chosen, is_repeatable ? result : NULL};
    ir_name(fn, ir_rule(fn), rule->name);
    bool spreads = result->kind == VALUE_TUPLE && rule->params.count == inputs + result->count;
    call made = rule_arguments(l, chosen, result, spreads);
    candidate fitted;
    if (!overload_choose(l, siblings, DECLARATION_GRAD, &made, &fitted)) {
        overload_try(l, rule, &made, true, &fitted);
        lowering_at(l, &rule->loc);
        lower_error(l,
                    "this derivative must take the parameters of '%s', then the gradient of each "
                    "result: %s",
                    rule->name, fitted.misfit);
    }
    inline_rule(l, &fitted, changed, inputs);
    ir_end(fn);
    l->ignores_rules = false;
    l->in_rule = NULL;
    for (uint32_t i = 0; i < inputs; i++) {
        if (changed[i])
            place_write(l, variables[i], changed[i]);
    }
    return result;
}

static bool is_generic(lowering *l, const declaration *function)
{
    bool has_pattern = false;
    frame_enter(l, frame_new(l, function));
    for (uint32_t i = 0; i < function->params.count; i++) {
        const node *pattern = function->params.items[i].pattern;
        has_pattern |= !pattern || pattern_is_open(l, pattern);
    }
    frame_leave(l);
    return has_pattern;
}

/* Where a name has one function, a rule that does not fit its call is a mistake, and skipping it
 * would give a gradient that the user meant to replace. Rules may cover a generic one in part. */
static void check_no_stray_rule(lowering *l, const declaration *siblings, const candidate *chosen)
{
    const declaration *stray = NULL;
    for (const declaration *other = siblings; other; other = other->earlier) {
        if (other->kind == DECLARATION_FUNC && other != chosen->frame->function)
            return;
        if (other->kind == DECLARATION_GRAD && !frame_is_active(l, other))
            stray = other;
    }
    if (!stray || is_generic(l, chosen->frame->function))
        return;
    lowering_at(l, &stray->loc);
    lower_error(l, "this derivative fits no func '%s'; it must start with the same parameters",
                stray->name);
}

static bool holds_only_scalars(lowering *l, const value *given)
{
    const type *of = given ? value_type_of(l, given) : NULL;
    return of && given->kind != VALUE_ARRAY && !of->holds_arrays;
}

static bool repeats_call(lowering *l, const candidate *again, const candidate *first)
{
    const declaration *function = first->frame->function;
    if (again->frame->function != function)
        return false;
    for (uint32_t i = 0; i < function->params.count; i++) {
        const value *a = again->bound[i].value;
        const value *b = first->bound[i].value;
        if (!holds_only_scalars(l, a) || !holds_only_scalars(l, b) ||
            value_type_of(l, a) != value_type_of(l, b))
            return false;
        size_t bytes = value_type_of(l, a)->leaf_count * sizeof(ir_value);
        const ir_value *scalars = value_flatten(l, value_concrete(l, a));
        if (bytes && memcmp(scalars, value_flatten(l, value_concrete(l, b)), bytes) != 0)
            return false;
    }
    return true;
}

/* `result`, with each float marked as depending on the call's arguments in an unknown way. */
static const value *make_opaque(lowering *l, const candidate *chosen, const value *result)
{
    const declaration *function = chosen->frame->function;
    ir_value inputs = 0;
    for (uint32_t i = 0; i < function->params.count; i++) {
        const value *given = chosen->bound[i].value;
        if (!holds_only_scalars(l, given))
            continue;
        const ir_value *scalars = value_flatten(l, value_concrete(l, given));
        for (uint32_t k = 0; k < value_type_of(l, given)->leaf_count; k++) {
            if (ir_is_float(ir_type_of(l->fn, scalars[k])))
                inputs = mark_opaque(l->fn, scalars[k], inputs, function->name, OPAQUE_NESTED);
        }
    }

    uint32_t count = value_data_type(l, result)->leaf_count;
    ir_value *scalars = arena_copy(l->memory, value_flatten(l, result), count, sizeof *scalars);
    for (uint32_t k = 0; k < count; k++) {
        if (ir_is_float(ir_type_of(l->fn, scalars[k])))
            scalars[k] = mark_opaque(l->fn, scalars[k], inputs, function->name, OPAQUE_NESTED);
    }
    return value_with_scalars(l, result, scalars);
}

/* Rules do not nest. So the result of a function that has one keeps a derivative inside a rule only
 * if it is the result that the rule is for. */
static const value *call_in_rule(lowering *l, const declaration *siblings, const candidate *chosen)
{
    const ruled_call *outer = l->in_rule;
    if (outer->result && repeats_call(l, chosen, outer->chosen))
        return outer->result;

    bool has_rule = chosen->frame->function == outer->chosen->frame->function;
    for (const declaration *rule = siblings; rule; rule = rule->earlier)
        has_rule |= is_rule_for(l, siblings, rule, chosen);
    const value *result = call_inline(l, chosen);
    if (!has_rule || result->kind == VALUE_NOTHING)
        return result;
    return make_opaque(l, chosen, value_concrete(l, result));
}

const value *rule_call(lowering *l, const declaration *siblings, const candidate *chosen)
{
    if (l->in_rule)
        return call_in_rule(l, siblings, chosen);
    for (const declaration *rule = siblings; rule && !l->ignores_rules; rule = rule->earlier) {
        if (is_rule_for(l, siblings, rule, chosen))
            return call_with_rule(l, siblings, rule, chosen);
    }
    if (!l->ignores_rules)
        check_no_stray_rule(l, siblings, chosen);
    return call_inline(l, chosen);
}

bool rule_is_adjoint(const lowering *l, const node *index)
{
    const node *base = index->left;
    return l->frame->function->kind == DECLARATION_GRAD && base->kind == NODE_NAME &&
           strcmp(base->text, "adjoint") == 0 && (base->is_builtin || !scope_find(l, base->text));
}

static place adjoint_of(lowering *l, const node *target)
{
    if (target->kind == NODE_FIELD)
        return place_field(l, adjoint_of(l, target->left), target->text);
    slot *held = target->kind == NODE_NAME ? table_get(&l->frame->adjoints, target->text) : NULL;
    if (!held)
        lower_error(l, "adjoint[...] takes one of the parameters of '%s', or a field of one",
                    l->frame->function->name);
    return place_of_slot(held, target->text);
}

place rule_adjoint_place(lowering *l, const node *index)
{
    return adjoint_of(l, index->items.count == 1 ? index->items.items[0] : index);
}
