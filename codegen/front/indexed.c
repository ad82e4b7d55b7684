#include "codegen/front/indexed.h"

#include <string.h>

enum {
    FIELD_DATA,
    FIELD_SHAPE,
    FIELD_INDICES
};

bool type_is_indexed(const type *of)
{
    if (!of || of->kind != TYPE_STRUCT || strcmp(of->name, "indexedarray") != 0 ||
        of->field_count <= FIELD_INDICES)
        return false;
    uint32_t ndim = of->field_count - FIELD_INDICES;
    const type *data = of->fields[FIELD_DATA].type;
    const type *shape = of->fields[FIELD_SHAPE].type;
    bool fits = data->kind == TYPE_ARRAY && data->ndim == ndim && shape->kind == TYPE_VECTOR &&
                shape->scalar == IR_I32 && shape->leaf_count == ndim;
    for (uint32_t i = FIELD_INDICES; fits && i < of->field_count; i++)
        fits = of->fields[i].type == intern_array(NULL, intern_scalar(IR_I32), 1);
    return fits;
}

static const value *index_in_data(lowering *l, const value *indexed, uint32_t axis,
                                  const value *subscript)
{
    ir_func *fn = l->fn;
    const value *indices = indexed->items[FIELD_INDICES + axis];
    ir_value extent = indexed->items[FIELD_SHAPE]->scalars[axis];
    const value *given = value_scalar(l, subscript_index(l, subscript, extent, IR_NO_ROOT, axis));
    ir_value found = ir_variable(fn, given->scalars[0]);
    ir_if(fn, value_truth(l, indices));
    place listed = place_subscript(l, place_of_value(indices, NULL), &given, 1);
    ir_set(fn, found, place_read(l, &listed)->scalars[0]);
    ir_end(fn);
    return value_scalar(l, ir_get(fn, found));
}

/* `data` lacks the first `taken` axes. */
static const value *remaining_axes(lowering *l, const value *indexed, const value *data,
                                   uint32_t taken)
{
    const type *whole = indexed->type;
    uint32_t count = whole->field_count - taken;
    const value **items =
        arena_copy(l->memory, (const void *)(indexed->items + taken), count, sizeof *items);
    const type *shape = intern_numeric(l->fn->loc, TYPE_VECTOR, IR_I32, data->type->ndim, 0);
    items[FIELD_DATA] = data;
    items[FIELD_SHAPE] = value_numeric(l, shape, indexed->items[FIELD_SHAPE]->scalars + taken);
    type_field *fields = arena_copy(l->memory, whole->fields, count, sizeof *fields);
    for (uint32_t i = 0; i < count; i++)
        fields[i].type = items[i]->type;
    return value_record(l, intern_record(l->fn->loc, whole->name, fields, count), items);
}

place indexed_subscript(lowering *l, const value *indexed, const value *const *subscripts,
                        uint32_t count)
{
    const value *data = indexed->items[FIELD_DATA];
    if (count > data->type->ndim)
        lower_error(l, "this indexed array has %u dimension%s, but gets %u indices",
                    data->type->ndim, data->type->ndim == 1 ? "" : "s", count);
    const value *indices[AJ_MAX_DIMS];
    for (uint32_t axis = 0; axis < count; axis++)
        indices[axis] = index_in_data(l, indexed, axis, subscripts[axis]);
    place part = place_subscript(l, place_of_value(data, NULL), indices, count);
    if (count == data->type->ndim)
        return part;
    return place_of_value(remaining_axes(l, indexed, part.value, count), NULL);
}
