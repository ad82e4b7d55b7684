/* Narrowing a place by indices, slices and fields. */
#include <string.h>

#include "codegen/front/construct.h"
#include "codegen/front/indexed.h"
#include "codegen/front/place.h"
#include "codegen/front/tile.h"
#include "support/suggest.h"

enum {
    TRANSLATION_LENGTH = 3
};

/* What one subscript picks from an axis of a vector or matrix. */
typedef struct {
    int64_t first;
    int64_t step;
    int64_t count;
    bool keeps_axis;
    ir_value index; /* if it is known only at run time */
} axis_choice;

static int64_t constant_index(lowering *l, wide_int index, uint32_t extent, const char *of)
{
    if (index < -(wide_int)extent || index >= extent)
        lower_error(l, "%s is out of range for %s, which has %u on that axis",
                    value_describe(l, value_integer(l, index)), of, extent);
    return (int64_t)(index < 0 ? index + extent : index);
}

static axis_choice choose_slice(lowering *l, const value *slice, uint32_t extent)
{
    slice_span span = subscript_slice(l, slice, ir_int(l->fn, IR_I64, extent));
    const char *subject = "the bounds of this slice";
    axis_choice choice = {.first = value_expect_constant(l, value_scalar(l, span.first), subject),
                          .step = value_expect_constant(l, value_scalar(l, span.step), subject),
                          .count = value_expect_constant(l, value_scalar(l, span.count), subject),
                          .keeps_axis = true};
    return choice;
}

static axis_choice choose(lowering *l, const value *subscript, const type *of, uint32_t axis)
{
    uint32_t extent = of->shape[axis];
    if (!subscript)
        return (axis_choice){.step = 1, .count = extent, .keeps_axis = true};
    if (subscript->kind == VALUE_SLICE)
        return choose_slice(l, subscript, extent);
    if (subscript->kind == VALUE_INTEGER)
        return (axis_choice){.first = constant_index(l, subscript->integer, extent, of->name),
                             .count = 1};

    if (!extent)
        lower_error(l, "%s has nothing to index on that axis", of->name);

    /* A typed constant out of range may be in a branch that never runs, so it only faults. */
    ir_value index = subscript_index(l, subscript, ir_int(l->fn, IR_I32, extent), IR_NO_ROOT, axis);
    if (ir_is_constant(l->fn, index))
        return (axis_choice){.first = (int64_t)ir_at(l->fn, index)->bits, .count = 1};
    return (axis_choice){.count = 1, .index = index};
}

static uint32_t number_of(const place *base, int64_t scalar)
{
    return base->part.picks ? base->part.picks[scalar] : (uint32_t)scalar;
}

/* Moves a selection by `index` times `stride` scalars, where the index is below `extent`. */
static void add_shift(lowering *l, selection *part, ir_value index, uint32_t extent, int32_t stride)
{
    uint32_t earlier = part->shift ? part->shift_count : 1;
    int32_t *shifts = NEW_ARRAY(l->memory, int32_t, (size_t)earlier * extent);
    for (uint32_t i = 0; i < earlier; i++) {
        for (uint32_t k = 0; k < extent; k++)
            shifts[i * extent + k] = (part->shift ? part->shifts[i] : 0) + (int32_t)k * stride;
    }
    ir_value moved = ir_binary(l->fn, IR_MUL, index, ir_int(l->fn, IR_I32, stride));
    part->shift = part->shift ? ir_binary(l->fn, IR_ADD, part->shift, moved) : moved;
    part->shifts = shifts;
    part->shift_count = earlier * extent;
}

static const type *chosen_type(lowering *l, ir_type scalar, axis_choice rows, axis_choice columns)
{

    if (rows.keeps_axis && columns.keeps_axis)
        return intern_numeric(l->fn->loc, TYPE_MATRIX, scalar, rows.count, columns.count);
    if (rows.keeps_axis || columns.keeps_axis)
        return intern_numeric(l->fn->loc, TYPE_VECTOR, scalar, rows.count * columns.count, 0);
    return intern_scalar(scalar);
}

/* A vector counts as a matrix of one column. */
static place select_scalars(lowering *l, place base, axis_choice rows, axis_choice columns)
{
    const type *of = base.type;
    int64_t width = of->kind == TYPE_MATRIX ? of->shape[1] : 1;
    place result = base;
    result.type = chosen_type(l, of->scalar, rows, columns);

    uint32_t *picks = NEW_ARRAY(l->memory, uint32_t, result.type->leaf_count);
    result.part.picks = picks;
    for (int64_t r = 0; r < rows.count; r++) {
        for (int64_t c = 0; c < columns.count; c++)
            *picks++ = number_of(&base, (rows.first + r * rows.step) * width + columns.first +
                                            c * columns.step);
    }
    if (!result.type->leaf_count)
        return result;
    if (rows.index && of->shape[0] > 1)
        add_shift(l, &result.part, rows.index, of->shape[0],
                  (int32_t)(number_of(&base, width) - number_of(&base, 0)));
    if (columns.index && width > 1)
        add_shift(l, &result.part, columns.index, of->shape[1],
                  (int32_t)(number_of(&base, 1) - number_of(&base, 0)));
    return result;
}

static place subscript_numeric(lowering *l, place base, const value *const *subscripts,
                               uint32_t count)
{
    const type *of = base.type;
    if (count > of->ndim)
        lower_error(l, "%s takes %s, not %u", of->name,
                    of->ndim == 1 ? "one index" : "one or two indices", count);
    axis_choice rows = choose(l, subscripts[0], of, 0);
    axis_choice columns = {.count = 1};
    if (of->kind == TYPE_MATRIX)
        columns = choose(l, count > 1 ? subscripts[1] : NULL, of, 1);
    return select_scalars(l, base, rows, columns);
}

/* A run-time index into a tuple of like scalars, such as a shape, reads it as a vector. */
static const value *tuple_item_at_run_time(lowering *l, const value *tuple, const value *index)
{
    const type *item = tuple->count ? value_type_of(l, tuple->items[0]) : NULL;
    for (uint32_t i = 0; i < tuple->count; i++) {
        if (!value_is_scalar(tuple->items[i]) || value_type_of(l, tuple->items[i]) != item)
            item = NULL;
    }
    if (!item)
        lower_error(l, "this tuple's index must be a constant, known when the kernel is compiled");
    const type *of = intern_numeric(l->fn->loc, TYPE_VECTOR, item->scalar, tuple->count, 0);
    const value *vector = value_numeric(l, of, value_flatten(l, value_concrete(l, tuple)));
    place chosen = subscript_numeric(l, place_of_value(vector, NULL), &index, 1);
    return place_read(l, &chosen);
}

static const value *subscript_tuple(lowering *l, const value *tuple, const value *subscript)
{
    if (subscript->kind == VALUE_SLICE) {
        axis_choice choice = choose_slice(l, subscript, tuple->count);
        const value **items = NEW_ARRAY(l->memory, const value *, (size_t)choice.count);
        for (int64_t i = 0; i < choice.count; i++)
            items[i] = tuple->items[choice.first + i * choice.step];
        return value_tuple(l, items, (uint32_t)choice.count);
    }
    wide_int index = 0;
    value_expect_integer(l, subscript, "an index");
    if (!value_is_constant(l, subscript, &index))
        return tuple_item_at_run_time(l, tuple, subscript);
    return tuple->items[constant_index(l, index, tuple->count, "this tuple")];
}

place place_subscript(lowering *l, place base, const value *const *subscripts, uint32_t count)
{
    if (!count)
        lower_error(l, "this needs at least one index");
    if (base.type && type_is_numeric(base.type) && base.type->kind != TYPE_SCALAR)
        return subscript_numeric(l, base, subscripts, count);

    const value *whole = place_read(l, &base);
    if (value_is_tile(whole))
        return tile_subscript(l, whole, base.name, subscripts, count);
    if (whole->kind == VALUE_TYPE)
        return place_of_value(
            value_type(l, construct_fixed_type(l, whole->type, subscripts, count)), NULL);
    if (type_is_indexed(whole->type))
        return indexed_subscript(l, whole, subscripts, count);
    if (whole->kind == VALUE_TUPLE && count == 1)
        return place_of_value(subscript_tuple(l, whole, subscripts[0]), NULL);
    if (whole->kind != VALUE_ARRAY)
        lower_error(l, "%s cannot be indexed%s", value_describe(l, whole),
                    whole->kind == VALUE_TUPLE ? " by several indices" : "");

    const array_view *view = view_subscript(l, whole->view, subscripts, count);
    if (view->ndim)
        return place_of_value(view_value(l, view), NULL);
    return (place){
        .kind = PLACE_ELEMENT, .type = whole->type->element, .name = base.name, .element = view};
}

static place struct_field(lowering *l, place base, const char *name)
{
    const type *of = base.type;
    suggestion search = {.wanted = name};
    for (uint32_t i = 0; i < of->field_count; i++) {
        const type_field *field = &of->fields[i];
        if (strcmp(field->name, name) != 0) {
            suggestion_offer(&search, field->name);
            base.first_leaf += field->type->leaf_count;
            continue;
        }
        if (base.kind == PLACE_ELEMENT) {
            base.type = field->type;
            base.offset += field->offset;
            return base;
        }
        const char *path = base.name;
        if (path && (base.kind == PLACE_SLOT || field->type->element))
            path = arena_printf(l->memory, "%s.%s", path, name);
        return base.kind == PLACE_SLOT ? place_of_slot(slot_part(base.slot, i), path)
                                       : place_of_value(base.value->items[i], path);
    }
    if (search.best)
        lower_error(l, "%s has no field '%s'; did you mean '%s'?", of->name, name, search.best);
    lower_error(l, "%s has no field '%s'", of->name, name);
}

/* x, y, z and w, or a transform's p and q. Gives false for any other name. */
static bool narrow_to_component(lowering *l, place *base, const char *name)
{
    static const char axes[] = "xyzw";
    const type *of = base->type;
    if (!of || !type_is_numeric(of) || of->ndim != 1 || strlen(name) != 1)
        return false;
    axis_choice only_column = {.count = 1};
    if (of->kind == TYPE_TRANSFORM) {
        if (*name != 'p' && *name != 'q')
            return false;
        axis_choice part = {.step = 1, .count = TRANSLATION_LENGTH, .keeps_axis = true};
        if (*name == 'q') {
            part.first = TRANSLATION_LENGTH;
            part.count = of->shape[0] - TRANSLATION_LENGTH;
        }
        *base = select_scalars(l, *base, part, only_column);
        if (*name == 'q')
            base->type = intern_numeric(l->fn->loc, TYPE_QUATERNION, of->scalar, 0, 0);
        return true;
    }
    const char *axis = strchr(axes, *name);
    if (!axis || axis - axes >= of->shape[0])
        return false;
    *base = select_scalars(l, *base, (axis_choice){.first = axis - axes, .count = 1}, only_column);
    return true;
}

static const value *shape_of(lowering *l, const value *v, const type *of)
{
    const value **extents = NEW_ARRAY(l->memory, const value *, of->ndim);
    for (uint32_t axis = 0; axis < of->ndim; axis++)
        extents[axis] = of->kind == TYPE_ARRAY ? view_narrow_count(l, v->view->axes[axis].extent)
                                               : value_integer(l, of->shape[axis]);
    return value_tuple(l, extents, of->ndim);
}

/* NULL if there is no such attribute. */
static const value *attribute_of(lowering *l, const value *v, const char *name)
{
    const type *of = v->kind == VALUE_TYPE ? v->type : value_type_of(l, v);
    if (!of || (!of->element && !type_is_numeric(of)))
        return NULL;
    if (strcmp(name, "dtype") == 0)
        return value_type(l, of->element ? of->element : intern_scalar(of->scalar));
    if (strcmp(name, "length") == 0 && !of->element && of->ndim == 1)
        return value_integer(l, of->shape[0]);
    if (strcmp(name, "flat") == 0 && value_is_tile(v))
        return tile_flat(l, v);
    if (strcmp(name, "ndim") == 0)
        return value_integer(l, of->ndim);
    if (of->kind == TYPE_ARRAY && v->kind == VALUE_TYPE)
        return NULL;
    if (strcmp(name, "shape") == 0)
        return shape_of(l, v, of);
    if (strcmp(name, "size") != 0)
        return NULL;
    if (of->kind == TYPE_ARRAY)
        return view_narrow_count(l, view_size(l, v->view));
    wide_int size = 1;
    for (uint32_t axis = 0; axis < of->ndim; axis++)
        size *= of->shape[axis];
    return value_integer(l, size);
}

place place_field(lowering *l, place base, const char *name)
{
    if (type_is_indexed(base.type) && (strcmp(name, "dtype") == 0 || strcmp(name, "ndim") == 0))
        base = struct_field(l, base, "data");
    if (base.type && base.type->kind == TYPE_STRUCT)
        return struct_field(l, base, name);
    if (narrow_to_component(l, &base, name))
        return base;
    const value *whole = place_read(l, &base);
    const value *attribute = attribute_of(l, whole, name);
    if (!attribute)
        lower_error(l, "%s has no field '%s'", value_describe(l, whole), name);
    return place_of_value(attribute, NULL);
}
