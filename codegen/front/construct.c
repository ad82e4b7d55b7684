#include "codegen/front/construct.h"

#include <string.h>

#include "codegen/front/expression.h"
#include "codegen/front/operator.h"
#include "codegen/front/tile.h"
#include "support/suggest.h"

/* ---------------------------------------------------------------------------------------- types */

type_kind construct_generic_kind(lowering *l, const node *generic)
{
    static const struct {
        const char *name;
        type_kind kind;
        uint32_t items;
        const char *example;
    } forms[] = {{"vec", TYPE_VECTOR, 2, "3, f32"},
                 {"mat", TYPE_MATRIX, 3, "2, 3, f32"},
                 {"quat", TYPE_QUATERNION, 1, "f32"},
                 {"transform", TYPE_TRANSFORM, 1, "f32"},
                 {"array", TYPE_ARRAY, 2, "f32, 2"}};
    if (strcmp(generic->text, "Tile") == 0 && generic->items.count)
        return TYPE_TILE;
    size_t i = 0;
    while (i + 1 < COUNT_OF(forms) && strcmp(forms[i].name, generic->text) != 0)
        i++;
    if (generic->items.count != forms[i].items) {
        lowering_at(l, &generic->loc);
        lower_error(l, "this type is written like %s<%s>", forms[i].name, forms[i].example);
    }
    return forms[i].kind;
}

static int64_t lower_size(lowering *l, const node *size)
{
    return value_expect_constant(l, lower_expression(l, size), "a size");
}

static ir_type expect_scalar_type(lowering *l, const type *given)
{
    if (given->kind != TYPE_SCALAR)
        lower_error(l, "components must be scalars, not %s", given->name);
    return given->scalar;
}

static const type *generic_type(lowering *l, const node *written)
{
    type_kind kind = construct_generic_kind(l, written);
    const node *const *items = written->items.items;
    if (kind == TYPE_ARRAY) {
        const type *element = lower_type(l, items[0]);
        int64_t ndim = lower_size(l, items[1]);
        return intern_array(l->fn->loc, element, ndim);
    }
    if (kind == TYPE_TILE) {
        value_list items_given = lower_items(l, &written->items);
        tile_layout shape =
            tile_shape_of(l, value_tuple(l, items_given.items + 1, items_given.count - 1));
        return intern_tile(l->fn->loc, lower_type(l, items[0]), shape.shape, shape.ndim);
    }
    int64_t sizes[2] = {0};
    uint32_t last = written->items.count - 1;
    for (uint32_t axis = 0; axis < last; axis++)
        sizes[axis] = lower_size(l, items[axis]);
    ir_type scalar = expect_scalar_type(l, lower_type(l, items[last]));
    lowering_at(l, &written->loc);
    return intern_numeric(l->fn->loc, kind, scalar, sizes[0], sizes[1]);
}

static const type *struct_type(lowering *l, const node *written)
{
    type_field *fields = NEW_ARRAY(l->memory, type_field, written->items.count);
    table seen = {0};
    for (uint32_t i = 0; i < written->items.count; i++) {
        const node *field = written->items.items[i];
        lowering_at(l, &field->loc);
        if (table_get(&seen, field->text))
            lower_error(l, "two fields are named '%s'", field->text);
        table_set(l->memory, &seen, field->text, &fields[i]);
        fields[i] = (type_field){.name = field->text, .type = lower_type(l, field->left)};
    }
    lowering_at(l, &written->loc);
    return intern_record(l->fn->loc, written->text, fields, written->items.count);
}

const type *construct_written_type(lowering *l, const node *written)
{
    if (written->kind == NODE_GENERIC)
        return generic_type(l, written);
    if (written->kind == NODE_STRUCT)
        return struct_type(l, written);
    const type *element = lower_type(l, written->left);
    lowering_at(l, &written->loc);
    return intern_array(l->fn->loc, element, (int64_t)written->integer);
}

const type *construct_fixed_type(lowering *l, const type *element, const value *const *extents,
                                 uint32_t count)
{
    int64_t shape[AJ_MAX_DIMS] = {0};
    for (uint32_t axis = 0; axis < count && axis < AJ_MAX_DIMS; axis++)
        shape[axis] = value_expect_constant(l, extents[axis], "a fixed array's extent");
    return intern_fixed_array(l->fn->loc, element, shape, count);
}

/* --------------------------------------------------------------------------------------- values */

static uint32_t field_position(lowering *l, const type *of, const char *name)
{
    suggestion search = {.wanted = name};
    for (uint32_t i = 0; i < of->field_count && of->fields[i].name; i++) {
        if (strcmp(of->fields[i].name, name) == 0)
            return i;
        suggestion_offer(&search, of->fields[i].name);
    }
    if (search.best)
        lower_error(l, "%s has no field '%s'; did you mean '%s'?", of->name, name, search.best);
    lower_error(l, "%s has no field '%s'", of->name, name);
}

static const value *construct_record(lowering *l, const type *of, const call *made)
{
    if (made->count > of->field_count)
        lower_error(l, "%s has %u fields, but gets %u", of->name, of->field_count, made->count);
    const value **items = NEW_ARRAY(l->memory, const value *, of->field_count);
    for (uint32_t i = 0; i < made->count; i++) {
        const argument *given = &made->arguments[i];
        uint32_t position = given->name ? field_position(l, of, given->name) : i;
        const type_field *field = &of->fields[position];
        if (items[position])
            lower_error(l, "'%s' is given twice", given->name);
        const char *subject =
            field->name ? arena_printf(l->memory, "the field '%s'", field->name) : "this item";
        items[position] = value_convert(l, given->value, field->type, subject);
    }
    for (uint32_t i = 0; i < of->field_count; i++)
        items[i] = items[i] ? items[i] : value_zero(l, of->fields[i].type);
    return value_record(l, of, items);
}

/* Appends the scalars of an argument, at any depth. */
static void gather_components(lowering *l, const value *given, value_list *components)
{
    if (value_is_scalar(given)) {
        PUSH(l->memory, components, given);
        return;
    }
    if (given->kind != VALUE_NUMERIC && given->kind != VALUE_TUPLE)
        lower_error(l, "components come from numbers and vectors, not from %s",
                    value_describe(l, given));
    value_list parts = value_spread(l, given);
    for (uint32_t i = 0; i < parts.count; i++)
        gather_components(l, parts.items[i], components);
}

/* The arguments in order. A transform's p and q, and a quaternion's x to w, may go by name. */
static value_list ordered_arguments(lowering *l, type_kind kind, const call *made)
{
    enum {
        MOST_NAMED = 4
    };
    value_list ordered = {0};
    bool has_names = made->count && made->arguments[made->count - 1].name;
    for (uint32_t i = 0; !has_names && i < made->count; i++)
        PUSH(l->memory, &ordered, made->arguments[i].value);
    if (!has_names)
        return ordered;
    if (kind != TYPE_TRANSFORM && kind != TYPE_QUATERNION)
        lower_error(l, "'%s' has no parameter '%s'", made->name,
                    made->arguments[made->count - 1].name);

    const value *named[MOST_NAMED];
    uint32_t count = kind == TYPE_TRANSFORM ? 2 : MOST_NAMED;
    call_sort_arguments(l, made, kind == TYPE_TRANSFORM ? "p q" : "x y z w", 0, named);
    const value *zero = value_integer(l, 0);
    const value *no_translation[] = {zero, zero, zero};
    const value *no_rotation[] = {zero, zero, zero, value_integer(l, 1)};
    for (uint32_t i = 0; i < count; i++) {
        const value *const *absent = i ? no_rotation : no_translation;
        size_t length = i ? COUNT_OF(no_rotation) : COUNT_OF(no_translation);
        if (named[i] || kind == TYPE_QUATERNION)
            PUSH(l->memory, &ordered, named[i] ? named[i] : zero);
        for (size_t k = 0; !named[i] && kind == TYPE_TRANSFORM && k < length; k++)
            PUSH(l->memory, &ordered, absent[k]);
    }
    return ordered;
}

static value_list components_of(lowering *l, const value_list *arguments)
{
    value_list components = {0};
    for (uint32_t i = 0; i < arguments->count; i++)
        gather_components(l, arguments->items[i], &components);
    return components;
}

static bool written_in_python(const lowering *l)
{
    return !lowering_in_library(l) && l->fn->loc && l->fn->loc->in_python;
}

/* Joining ignores shapes, so a matrix takes only whole rows, or a matrix like itself. Programs for
 * early versions of Warp give columns instead, so in Python the meaning has to be spelt out. */
static void check_matrix_arguments(lowering *l, const type *of, const value_list *arguments)
{
    for (uint32_t i = 0; i < arguments->count; i++) {
        const value *given = arguments->items[i];
        if (given->kind != VALUE_NUMERIC || value_is_scalar(given))
            continue;
        if (of->kind == TYPE_MATRIX && given->type->ndim == 1 && written_in_python(l))
            lower_error(l, "are these vectors the rows of the matrix or its columns? Use "
                           "matrix_from_rows() or matrix_from_cols()");
        uint32_t width = given->type->shape[given->type->ndim - 1];
        if (of->kind == TYPE_MATRIX ? width != of->shape[1] : given->type->kind == TYPE_MATRIX)
            lower_error(l, "%s cannot be made from %s", of->name, given->type->name);
    }
}

static const value *construct_numeric(lowering *l, const type *of, const value_list *arguments)
{
    if (!arguments->count)
        return value_zero(l, of);
    if (arguments->count == 1 && of->kind == TYPE_SCALAR && arguments->items[0]->is_truncated)
        return value_scalar(
            l, ir_cast(l->fn, of->scalar, value_concrete(l, arguments->items[0])->scalars[0]));
    if (arguments->count == 1 && (value_is_scalar(arguments->items[0]) || of->kind == TYPE_SCALAR))
        return value_fill(l, of, value_scalar(l, value_cast(l, arguments->items[0], of->scalar)));

    check_matrix_arguments(l, of, arguments);
    value_list components = components_of(l, arguments);
    bool lacks_rotation =
        of->kind == TYPE_TRANSFORM && arguments->count == 1 && components.count == 3;
    for (uint32_t i = components.count; lacks_rotation && i < of->leaf_count; i++)
        PUSH(l->memory, &components, value_integer(l, i + 1 == of->leaf_count));
    if (components.count != of->leaf_count)
        lower_error(l, "%s has %u component%s, but gets %u", of->name, of->leaf_count,
                    of->leaf_count == 1 ? "" : "s", components.count);
    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, of->leaf_count);
    for (uint32_t i = 0; i < of->leaf_count; i++)
        scalars[i] = value_cast(l, components.items[i], of->scalar);
    return value_numeric(l, of, scalars);
}

/* Removes the argument with this name from the call, and gives it; NULL if there is none. */
static const value *take_named(lowering *l, call *made, const char *name)
{
    const value *taken = NULL;
    argument *kept = NEW_ARRAY(l->memory, argument, made->count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < made->count; i++) {
        if (!taken && made->arguments[i].name && strcmp(made->arguments[i].name, name) == 0)
            taken = made->arguments[i].value;
        else
            kept[count++] = made->arguments[i];
    }
    made->arguments = kept;
    made->count = count;
    return taken;
}

/* A call of a type may repeat what the type already says. */
static void take_restated(lowering *l, const type *of, call *made)
{
    const char *const names[] = {"dtype", of->kind == TYPE_MATRIX ? "shape" : "length"};
    for (size_t i = 0; i < COUNT_OF(names) && of->kind != TYPE_SCALAR; i++) {
        const value *stated = take_named(l, made, names[i]);
        if (!stated)
            continue;
        place actual = place_field(l, place_of_value(value_type(l, of), NULL), names[i]);
        wide_int agrees = 0;
        if (!value_is_constant(l, operator_compare(l, OPERATOR_EQ, stated, actual.value),
                               &agrees) ||
            !agrees)
            lower_error(l, "this %s is not that of %s", names[i], of->name);
    }
}

const value *construct_value(lowering *l, const type *of, const call *made)
{
    if (type_is_numeric(of)) {
        call rest = *made;
        take_restated(l, of, &rest);
        value_list arguments = ordered_arguments(l, of->kind, &rest);
        return construct_numeric(l, of, &arguments);
    }
    if (!of->element)
        return construct_record(l, of, made);
    if (of->kind == TYPE_TILE)
        lower_error(l, "make a %s with tile_zeros() or the like", of->name);
    if (made->count)
        lower_error(l, "%s takes no arguments; assign its elements afterwards", of->name);
    return value_zero(l, of);
}

static ir_type inferred_scalar(lowering *l, type_kind kind, const value_list *components)
{
    if (!components->count)
        return IR_F32;
    const type *common = operator_common_type(l, components->items, components->count);
    if (kind != TYPE_VECTOR && kind != TYPE_MATRIX && !ir_is_float(common->scalar))
        common = intern_scalar(IR_F32);
    for (uint32_t i = 0; i < components->count; i++)
        value_convert(l, components->items[i], common, "with no dtype, each component");
    return common->scalar;
}

static void inferred_shape(lowering *l, const value *shape, const value_list *arguments,
                           int64_t sizes[2])
{
    const value *only = arguments->count == 1 ? arguments->items[0] : &value_nothing;
    if (!shape && only->kind == VALUE_NUMERIC && only->type->kind == TYPE_MATRIX) {
        sizes[0] = only->type->shape[0];
        sizes[1] = only->type->shape[1];
        return;
    }
    if (!shape || shape->kind != VALUE_TUPLE || shape->count != 2)
        lower_error(l, "matrix() needs shape=(rows, columns)");
    for (unsigned axis = 0; axis < 2; axis++)
        sizes[axis] = value_expect_constant(l, shape->items[axis], "a size");
}

const value *construct_inferred(lowering *l, type_kind kind, const call *made)
{
    call rest = *made;
    const value *dtype = take_named(l, &rest, "dtype");
    const value *length = kind == TYPE_VECTOR ? take_named(l, &rest, "length") : NULL;
    const value *shape = kind == TYPE_MATRIX ? take_named(l, &rest, "shape") : NULL;
    value_list arguments = ordered_arguments(l, kind, &rest);
    value_list components = components_of(l, &arguments);

    ir_type scalar = dtype ? expect_scalar_type(l, value_expect_type(l, dtype, "dtype"))
                           : inferred_scalar(l, kind, &components);
    int64_t sizes[2] = {length ? value_expect_constant(l, length, "length") : components.count, 0};
    if (kind == TYPE_MATRIX)
        inferred_shape(l, shape, &arguments, sizes);
    const type *of = intern_numeric(l->fn->loc, kind, scalar, sizes[0], sizes[1]);
    return construct_numeric(l, of, &arguments);
}
