#include "codegen/front/pattern.h"

#include <inttypes.h>
#include <string.h>

#include "codegen/front/construct.h"
#include "codegen/front/expression.h"
#include "codegen/front/scope.h"
#include "support/text.h"

/* What each part of a pattern adds to its specificity. */
enum {
    WEIGHT_NEW_VARIABLE = 1,
    WEIGHT_BOUND_VARIABLE = 2,
    WEIGHT_SCALAR = 3,
    WEIGHT_FLOAT_OR_INT = 4,
    WEIGHT_EXACT = 6,
    WEIGHT_KIND = 16
};

typedef enum {
    CLASS_NONE,
    CLASS_ANY,
    CLASS_SCALAR,
    CLASS_FLOAT,
    CLASS_INT,
    CLASS_VARIABLE
} name_class;

static bool is_variable_name(const node *pattern)
{
    const char *name = pattern->text;
    return pattern->kind == NODE_NAME && !pattern->is_builtin && !pattern->is_quoted &&
           name[0] >= 'A' && name[0] <= 'Z' && !name[1 + strspn(name + 1, "0123456789")];
}

static name_class class_of(lowering *l, const node *pattern)
{
    static const struct {
        const char *name;
        name_class class;
    } classes[] = {{"_", CLASS_ANY},
                   {"Any", CLASS_ANY},
                   {"Scalar", CLASS_SCALAR},
                   {"Float", CLASS_FLOAT},
                   {"Int", CLASS_INT}};
    if (pattern->kind != NODE_NAME)
        return CLASS_NONE;
    name_class found = is_variable_name(pattern) ? CLASS_VARIABLE : CLASS_NONE;
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (strcmp(classes[i].name, pattern->text) == 0)
            found = classes[i].class;
    }
    bool is_hidden = found != CLASS_NONE && !pattern->is_builtin &&
                     (scope_find(l, pattern->text) || scope_find_declaration(l, pattern->text));
    return is_hidden ? CLASS_NONE : found;
}

bool pattern_takes_anything(lowering *l, const node *pattern)
{
    return !pattern || class_of(l, pattern) == CLASS_ANY;
}

static bool is_tile_of_any_shape(const node *pattern)
{
    return pattern->kind == NODE_GENERIC && pattern->items.count == 1 &&
           strcmp(pattern->text, "Tile") == 0;
}

bool pattern_is_open(lowering *l, const node *pattern)
{
    if (pattern->kind == NODE_NAME)
        return class_of(l, pattern) != CLASS_NONE;
    bool has_element = pattern->kind == NODE_ARRAY_TYPE || pattern->kind == NODE_INDEX;
    if (!has_element && pattern->kind != NODE_GENERIC && pattern->kind != NODE_TUPLE)
        return false;
    if (is_tile_of_any_shape(pattern))
        return true;
    bool is_open = has_element && pattern_is_open(l, pattern->left);
    for (uint32_t i = 0; i < pattern->items.count && !is_open; i++)
        is_open = pattern_is_open(l, pattern->items.items[i]);
    return is_open;
}

static void bind_variable(lowering *l, const node *name, const value *bound, unsigned *specificity)
{
    scope_declare(l, name->text, place_of_value(bound, name->text));
    *specificity += WEIGHT_NEW_VARIABLE;
}

static bool match_size(lowering *l, const node *pattern, uint32_t actual, unsigned *specificity)
{
    name_class class = class_of(l, pattern);
    if (class == CLASS_VARIABLE)
        bind_variable(l, pattern, value_integer(l, actual), specificity);
    if (class == CLASS_VARIABLE || class == CLASS_ANY)
        return true;
    *specificity += is_variable_name(pattern) ? WEIGHT_BOUND_VARIABLE : WEIGHT_EXACT;
    return value_expect_constant(l, lower_expression(l, pattern), "a size") == actual;
}

static unsigned weight_of(const type *exact)
{
    if (exact->kind == TYPE_SCALAR)
        return WEIGHT_EXACT;
    unsigned weight = WEIGHT_KIND + exact->ndim * WEIGHT_EXACT;
    for (uint32_t i = 0; i < exact->field_count; i++)
        weight += weight_of(exact->fields[i].type);
    return weight + (exact->element ? weight_of(exact->element) : WEIGHT_EXACT);
}

static bool match_name(lowering *l, const node *pattern, const type *actual, unsigned *specificity)
{
    ir_type scalar = actual->kind == TYPE_SCALAR ? actual->scalar : IR_VOID;
    switch (class_of(l, pattern)) {
    case CLASS_ANY:
        return true;
    case CLASS_SCALAR:
        *specificity += WEIGHT_SCALAR;
        return ir_is_float(scalar) || ir_is_integer(scalar);
    case CLASS_FLOAT:
        *specificity += WEIGHT_FLOAT_OR_INT;
        return ir_is_float(scalar);
    case CLASS_INT:
        *specificity += WEIGHT_FLOAT_OR_INT;
        return ir_is_integer(scalar);
    case CLASS_VARIABLE:
        bind_variable(l, pattern, value_type(l, actual), specificity);
        return true;
    default:
        *specificity += is_variable_name(pattern) ? WEIGHT_BOUND_VARIABLE : weight_of(actual);
        return lower_type(l, pattern) == actual;
    }
}

static bool match_generic(lowering *l, const node *pattern, const type *actual,
                          unsigned *specificity)
{
    type_kind kind = construct_generic_kind(l, pattern);
    const node *const *items = pattern->items.items;
    if (kind == TYPE_ARRAY)
        return actual->element && pattern_match(l, items[0], actual->element, specificity) &&
               match_size(l, items[1], actual->ndim, specificity);
    if (kind != actual->kind)
        return false;
    uint32_t sizes = pattern->items.count - 1;
    if (kind == TYPE_TILE) {
        bool matches = (!sizes || sizes == actual->ndim) &&
                       pattern_match(l, items[0], actual->element, specificity);
        *specificity += WEIGHT_KIND;
        for (uint32_t axis = 0; matches && axis < sizes; axis++)
            matches = match_size(l, items[1 + axis], actual->shape[axis], specificity);
        return matches;
    }
    for (uint32_t axis = 0; axis < sizes; axis++) {
        if (!match_size(l, items[axis], actual->shape[axis], specificity))
            return false;
    }
    return pattern_match(l, items[sizes], intern_scalar(actual->scalar), specificity);
}

static bool match_fixed_array(lowering *l, const node *pattern, const type *actual,
                              unsigned *specificity)
{
    bool matches = actual->kind == TYPE_FIXED_ARRAY && actual->ndim == pattern->items.count &&
                   pattern_match(l, pattern->left, actual->element, specificity);
    *specificity += WEIGHT_EXACT;
    for (uint32_t axis = 0; matches && axis < actual->ndim; axis++)
        matches = match_size(l, pattern->items.items[axis], actual->shape[axis], specificity);
    return matches;
}

static bool match_tuple(lowering *l, const node *pattern, const type *actual, unsigned *specificity)
{
    bool matches = actual->kind == TYPE_TUPLE && actual->field_count == pattern->items.count;
    for (uint32_t i = 0; matches && i < actual->field_count; i++)
        matches = pattern_match(l, pattern->items.items[i], actual->fields[i].type, specificity);
    return matches;
}

bool pattern_match(lowering *l, const node *pattern, const type *actual, unsigned *specificity)
{
    switch (pattern->kind) {
    case NODE_GENERIC:
        *specificity += WEIGHT_KIND;
        return match_generic(l, pattern, actual, specificity);
    case NODE_ARRAY_TYPE:
        *specificity += WEIGHT_KIND + WEIGHT_EXACT;
        return actual->element && actual->ndim == pattern->integer &&
               pattern_match(l, pattern->left, actual->element, specificity);
    case NODE_INDEX:
        *specificity += WEIGHT_KIND;
        return match_fixed_array(l, pattern, actual, specificity);
    case NODE_TUPLE:
        *specificity += WEIGHT_KIND;
        return match_tuple(l, pattern, actual, specificity);
    default:
        return match_name(l, pattern, actual, specificity);
    }
}

bool pattern_test(lowering *l, const node *pattern, const value *subject)
{
    const type *actual = subject->kind == VALUE_TYPE ? subject->type : value_type_of(l, subject);
    if (!actual)
        return pattern_takes_anything(l, pattern);
    unsigned specificity = 0;
    uint32_t opened = scope_open(l);
    bool matches = pattern_match(l, pattern, actual, &specificity);
    scope_close(l, opened);
    return matches;
}

static void describe(text *out, const node *pattern);

static void describe_items(text *out, const node *pattern, const char *open, const char *close)
{
    text_puts(out, open);
    for (uint32_t i = 0; i < pattern->items.count; i++) {
        text_puts(out, i ? ", " : "");
        describe(out, pattern->items.items[i]);
    }
    for (uint64_t axis = 1; pattern->kind == NODE_ARRAY_TYPE && axis < pattern->integer; axis++)
        text_puts(out, ",");
    text_puts(out, close);
}

static void describe(text *out, const node *pattern)
{
    switch (pattern->kind) {
    case NODE_NAME:
    case NODE_STRUCT:
        text_puts(out, pattern->text);
        break;
    case NODE_INTEGER:
        text_printf(out, "%" PRIu64, pattern->integer);
        break;
    case NODE_GENERIC:
        text_puts(out, pattern->text);
        describe_items(out, pattern, "<", ">");
        break;
    case NODE_ARRAY_TYPE:
    case NODE_INDEX:
        describe(out, pattern->left);
        describe_items(out, pattern, "[", "]");
        break;
    case NODE_TUPLE:
        describe_items(out, pattern, "(", ")");
        break;
    default:
        text_puts(out, "...");
        break;
    }
}

const char *pattern_describe(lowering *l, const node *pattern)
{
    text out = {.memory = l->memory};
    describe(&out, pattern);
    return text_string(&out);
}
