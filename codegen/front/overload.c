/* Fitting a call's arguments to a function's parameters. */
#include <string.h>

#include "codegen/front/call.h"
#include "codegen/front/expression.h"
#include "codegen/front/pattern.h"
#include "codegen/front/scope.h"
#include "support/suggest.h"
#include "support/text.h"

enum {
    MOST_OVERLOADS_SHOWN = 8,
    WEIGHT_CONDITION = 2
};

/* One try of one function. */
typedef struct {
    lowering *l;
    const declaration *function;
    candidate *result;
    bool explain;
} trial;

#define MISFIT(t, ...) \
    ((t)->result->misfit = (t)->explain ? arena_printf((t)->l->memory, __VA_ARGS__) : NULL, false)

static bool place_named_argument(const trial *t, const argument *given)
{
    const declaration *function = t->function;
    suggestion search = {.wanted = given->name};
    for (uint32_t i = 0; i < function->params.count; i++) {
        const parameter *param = &function->params.items[i];
        if (param->is_variadic || strcmp(param->name, given->name) != 0) {
            suggestion_offer(&search, param->name);
            continue;
        }
        if (t->result->bound[i].value)
            return MISFIT(t, "'%s' is given twice", given->name);
        t->result->bound[i] = *given;
        return true;
    }
    if (search.best)
        return MISFIT(t, "it has no parameter '%s'; did you mean '%s'?", given->name, search.best);
    return MISFIT(t, "it has no parameter '%s'", given->name);
}

static bool place_arguments(const trial *t, const call *made)
{
    const declaration *function = t->function;
    argument *bound = t->result->bound;
    uint32_t next = 0;
    for (uint32_t i = 0; i < function->params.count; i++) {
        value_list rest = {0};
        bool is_variadic = function->params.items[i].is_variadic;
        for (; is_variadic && next < made->count && !made->arguments[next].name; next++)
            PUSH(t->l->memory, &rest, made->arguments[next].value);
        if (is_variadic)
            bound[i].value = value_tuple(t->l, rest.items, rest.count);
        else if (next < made->count && !made->arguments[next].name)
            bound[i] = made->arguments[next++];
    }
    for (; next < made->count; next++) {
        if (!made->arguments[next].name)
            return MISFIT(t, "it takes %u argument%s, not %u", function->params.count,
                          function->params.count == 1 ? "" : "s", made->count);
        if (!place_named_argument(t, &made->arguments[next]))
            return false;
    }
    for (uint32_t i = 0; i < function->params.count; i++) {
        if (!bound[i].value && !function->params.items[i].fallback)
            return MISFIT(t, "'%s' is missing", function->params.items[i].name);
    }
    return true;
}

/* Whether a constraint would refuse `actual` for the variable that `pattern` is. */
static bool is_ruled_out(const trial *t, const node *pattern, const type *actual)
{
    const node_list *constraints = &t->function->constraints;
    for (uint32_t i = 0; pattern->kind == NODE_NAME && i < constraints->count; i++) {
        const node *constraint = constraints->items[i];
        if (constraint->kind == NODE_NAMED && strcmp(constraint->text, pattern->text) == 0 &&
            !pattern_test(t->l, constraint->left, value_type(t->l, actual)))
            return true;
    }
    return false;
}

/* The type that an argument will have as this parameter; NULL if it is not data. */
static const type *type_as_parameter(const trial *t, const node *pattern, const value *given)
{
    lowering *l = t->l;
    const type *own = value_type_of(l, given);
    if (!own || (!value_is_adaptable(given) && given->kind != VALUE_TUPLE))
        return own;
    if (!pattern_is_open(l, pattern)) {
        const type *wanted = lower_type(l, pattern);
        return value_fits(l, given, wanted) ? wanted : own;
    }
    bool needs_float = given->kind == VALUE_INTEGER &&
                       (!pattern_test(l, pattern, given) || is_ruled_out(t, pattern, own));
    return needs_float ? intern_scalar(IR_F32) : own;
}

static bool match_argument(const trial *t, uint32_t index)
{
    lowering *l = t->l;
    const parameter *param = &t->function->params.items[index];
    argument *given = &t->result->bound[index];
    if (pattern_takes_anything(l, param->pattern))
        return true;

    const type *actual = type_as_parameter(t, param->pattern, given->value);
    if (!actual || !pattern_match(l, param->pattern, actual, &t->result->specificity)) {
        const char *needed = "";
        if (t->explain)
            needed = pattern_is_open(l, param->pattern) ? pattern_describe(l, param->pattern)
                                                        : lower_type(l, param->pattern)->name;
        return MISFIT(t, "'%s' needs %s, not %s", param->name, needed,
                      value_describe(l, given->value));
    }
    t->result->conversions += actual != value_type_of(l, given->value);
    given->value = value_convert(l, given->value, actual, param->name);
    return true;
}

/* Typed arguments bind the patterns' variables first, and integer literals last. */
static unsigned matching_round(const value *given)
{
    bool is_integer =
        given->kind == VALUE_INTEGER || (given->precise && ir_is_integer(given->type->scalar));
    return is_integer ? 2 : value_is_adaptable(given);
}

static bool match_arguments(const trial *t)
{
    uint32_t count = t->function->params.count;
    unsigned *rounds = NEW_ARRAY(t->l->memory, unsigned, count);
    for (uint32_t i = 0; i < count; i++)
        rounds[i] = t->result->bound[i].value ? matching_round(t->result->bound[i].value) : ~0U;
    for (unsigned round = 0; round <= 2; round++) {
        for (uint32_t i = 0; i < count; i++) {
            if (rounds[i] == round && !match_argument(t, i))
                return false;
        }
    }
    return true;
}

/* A failed comparison of a name, as in "N must be at most 4, not 5". */
static const char *explain_condition(lowering *l, const node *condition)
{
    static const char *const wordings[OPERATOR_COUNT] = {
        [OPERATOR_EQ] = "",         [OPERATOR_NE] = "other than ", [OPERATOR_LT] = "less than ",
        [OPERATOR_LE] = "at most ", [OPERATOR_GT] = "more than ",  [OPERATOR_GE] = "at least "};
    bool is_simple = condition->kind == NODE_COMPARISON && condition->items.count == 1 &&
                     condition->left->kind == NODE_NAME;
    const node *test = is_simple ? condition->items.items[0] : NULL;
    wide_int actual = 0;
    wide_int bound = 0;
    if (!test || !value_is_constant(l, lower_expression(l, condition->left), &actual) ||
        !value_is_constant(l, lower_expression(l, test->right), &bound))
        return arena_printf(l->memory, "its condition on line %u does not hold",
                            condition->loc.line);
    return arena_printf(l->memory, "%s must be %s%lld, not %lld", condition->left->text,
                        wordings[test->op], (long long)bound, (long long)actual);
}

static bool meets_constraint(const trial *t, const node *constraint)
{
    lowering *l = t->l;
    if (constraint->kind != NODE_NAMED) {
        wide_int truth = 0;
        t->result->specificity += WEIGHT_CONDITION;
        if (!value_is_constant(l, lower_condition(l, constraint), &truth))
            lower_error(l, "a condition after 'where' must be known when compiling");
        return truth || MISFIT(t, "%s", explain_condition(l, constraint));
    }
    /* A variable that only a default would bind is not bound yet. */
    const binding *variable = scope_find(l, constraint->text);
    if (!variable)
        return true;
    const type *actual = value_expect_type(l, place_read(l, &variable->place), constraint->text);
    return pattern_match(l, constraint->left, actual, &t->result->specificity) ||
           MISFIT(t, "%s must be %s, not %s", constraint->text,
                  pattern_describe(l, constraint->left), actual->name);
}

static bool meets_constraints(const trial *t)
{
    const declaration *function = t->function;
    if (!function->constraints.count)
        return true;
    uint32_t opened = scope_open(t->l);
    for (uint32_t i = 0; i < function->params.count; i++) {
        const char *name = function->params.items[i].name;
        if (t->result->bound[i].value)
            scope_declare(t->l, name, place_of_value(t->result->bound[i].value, name));
    }
    for (uint32_t i = 0; i < function->constraints.count; i++) {
        if (!meets_constraint(t, function->constraints.items[i]))
            return false;
    }
    scope_close(t->l, opened);
    return true;
}

bool overload_try(lowering *l, const declaration *function, const call *made, bool explain,
                  candidate *out)
{
    lowering_spend(l, 1 + function->params.count);
    *out = (candidate){.bound = NEW_ARRAY(l->memory, argument, function->params.count)};
    trial t = {l, function, out, explain};
    if (!place_arguments(&t, made))
        return false;
    out->frame = frame_new(l, function);
    frame_enter(l, out->frame);
    bool fits = match_arguments(&t) && meets_constraints(&t);
    frame_leave(l);
    return fits;
}

static bool is_better(const candidate *a, const candidate *b)
{
    if (a->conversions != b->conversions)
        return a->conversions < b->conversions;
    return a->specificity > b->specificity;
}

bool overload_choose(lowering *l, const declaration *last, declaration_kind kind, const call *made,
                     candidate *out)
{
    bool found = false;
    for (const declaration *function = last; function; function = function->earlier) {
        candidate next;
        if (function->kind == kind && overload_try(l, function, made, false, &next) &&
            (!found || is_better(&next, out))) {
            *out = next;
            found = true;
        }
    }
    return found;
}

static void describe_signature(lowering *l, text *out, const declaration *function)
{
    text_printf(out, "%s(", function->name);
    for (uint32_t i = 0; i < function->params.count; i++) {
        const parameter *param = &function->params.items[i];
        text_printf(out, "%s%s%s", i ? ", " : "", param->is_variadic ? "*" : "", param->name);
        if (param->pattern)
            text_printf(out, ": %s", pattern_describe(l, param->pattern));
    }
    text_puts(out, ")");
}

void overload_refuse(lowering *l, const overloads *function, const call *made)
{
    const declaration *lists[] = {function->own, function->library};
    text reasons = {.memory = l->memory};
    unsigned shown = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const declaration *d = lists[i]; d && shown < MOST_OVERLOADS_SHOWN; d = d->earlier) {
            candidate tried;
            if (d->kind != DECLARATION_FUNC || overload_try(l, d, made, true, &tried))
                continue;
            text_puts(&reasons, "\n  ");
            describe_signature(l, &reasons, d);
            text_printf(&reasons, ": %s", tried.misfit);
            shown++;
        }
    }
    text given = {.memory = l->memory};
    for (uint32_t i = 0; i < made->count; i++)
        text_printf(&given, "%s%s", i ? ", " : "", value_describe(l, made->arguments[i].value));
    lower_error(l, "'%s' cannot take (%s)%s", function->name, text_string(&given),
                text_string(&reasons));
}
