#include "runtime/op/id_directory.h"

#include <string.h>

#include "runtime/op/arguments.h"

typedef struct {
    const type *type;
    uint64_t wanted;
    aj_device *device;
    id_record **records;
    size_t count;
    size_t columns;
    uint64_t *rows;
} directory;

aj_status id_check_fields(const id_record *record, const type *of)
{
    bool fits = !record->count || record->count == of->field_count;
    for (uint32_t i = 0; fits && i < record->count; i++) {
        const type *wanted = of->fields[i].type;
        const aj_arg *given = &record->fields[i];
        if (wanted->kind != TYPE_ARRAY)
            fits = given->kind == AJ_ARG_VALUE
                       ? given->bytes == wanted->size
                       : given->kind != AJ_ARG_ARRAY && wanted->kind == TYPE_SCALAR;
        else
            fits = given->kind == AJ_ARG_ARRAY &&
                   (!given->as.array || (given->as.array->type == wanted->element &&
                                         given->as.array->layout.ndim == wanted->ndim));
    }
    return fits ? AJ_OK
                : fail(AJ_ERR_INTERNAL, "the fields of a %s do not match its struct", of->name);
}

/* Takes at most `room` records of the kind into `list`, and counts them all. */
static size_t list_records(const directory *made, id_record **list, size_t room)
{
    size_t count = 0;
    uint64_t id = 0;
    for (id_record *record = id_next(id); record; record = id_next(id)) {
        id = record->id;
        bool belongs = record->device == made->device && !strcmp(record->kind, made->type->name);
        if (belongs && count < room)
            list[count] = record;
        else
            id_record_release(record);
        count += belongs;
    }
    return count;
}

static aj_array *array_field(const id_record *record, uint32_t field)
{
    return record->count ? record->fields[field].as.array : NULL;
}

static aj_status copy_into(aj_array *joined, int64_t start, aj_array *part)
{
    aj_array *place = NULL;
    TRY(aj_array_view(joined, NULL, start * joined->layout.view.strides[0], (int)part->layout.ndim,
                      part->layout.view.shape, joined->layout.view.strides, &place));
    aj_status status = aj_array_copy(place, part);
    aj_array_release(place);
    return status;
}

/* Joins the arrays along their first axis, and notes each one's start and shape from `column`. */
static aj_status join_field(const directory *made, uint32_t field, size_t column, aj_array **out)
{
    const type *of = made->type->fields[field].type;
    int64_t shape[AJ_MAX_DIMS] = {0};
    for (size_t i = 0; i < made->count; i++) {
        const int64_t *own = layout_of(array_field(made->records[i], field))->view.shape;
        uint64_t *cells = &made->rows[i * made->columns + column];
        cells[0] = (uint64_t)shape[0];
        shape[0] += own[0];
        for (uint32_t axis = 0; axis < of->ndim; axis++) {
            cells[1 + axis] = (uint64_t)own[axis];
            shape[axis] = own[axis] > shape[axis] ? own[axis] : shape[axis];
        }
    }

    if (!(made->wanted >> field & 1))
        return AJ_OK;
    TRY(aj_array_create(made->device, of->element->spelling, (int)of->ndim, shape, AJ_UNINITIALIZED,
                        out));
    for (size_t i = 0; i < made->count; i++) {
        aj_array *part = array_field(made->records[i], field);
        if (part && part->layout.count)
            TRY(copy_into(*out, (int64_t)made->rows[i * made->columns + column], part));
    }
    return AJ_OK;
}

static void note_scalars(const directory *made, uint32_t field, size_t column)
{
    const type *of = made->type->fields[field].type;
    for (size_t i = 0; i < made->count; i++) {
        const id_record *record = made->records[i];
        for (uint32_t k = 0; record->count && k < of->leaf_count; k++)
            made->rows[i * made->columns + column + k] =
                argument_scalar(&record->fields[field], of->scalar, of->leaves[k].offset);
    }
}

static size_t columns_for(const type *field)
{
    return field->kind == TYPE_ARRAY ? 1 + field->ndim : field->leaf_count;
}

static aj_status fill_directory(directory *made, aj_array **out)
{
    const type *of = made->type;
    made->columns = 1;
    for (uint32_t field = 0; field < of->field_count; field++)
        made->columns += columns_for(of->fields[field].type);
    size_t bytes = made->count * made->columns * sizeof *made->rows;
    made->rows = mem_alloc(bytes + 1);
    if (!made->rows)
        return AJ_ERR_MEMORY;
    for (size_t i = 0; i < made->count; i++) {
        TRY(id_check_fields(made->records[i], of));
        TRY(binding_note_use(made->records[i]->binding, USE_QUERY));
        made->rows[i * made->columns] = made->records[i]->id;
    }

    aj_array **joined = out + 1;
    size_t column = 1;
    for (uint32_t field = 0; field < of->field_count; field++) {
        if (of->fields[field].type->kind == TYPE_ARRAY)
            TRY(join_field(made, field, column, joined++));
        else
            note_scalars(made, field, column);
        column += columns_for(of->fields[field].type);
    }
    const int64_t shape[] = {(int64_t)made->count, (int64_t)made->columns};
    TRY(aj_array_create(made->device, "u64", 2, shape, AJ_UNINITIALIZED, out));
    return aj_array_write(*out, made->rows, bytes);
}

aj_status id_directory_of(const type *of, uint64_t wanted, aj_device *device, id_record **records,
                          size_t count, aj_array **out)
{
    directory made = {
        .type = of, .wanted = wanted, .device = device, .records = records, .count = count};
    aj_status status = fill_directory(&made, out);
    mem_free(made.rows);
    return status;
}

aj_status id_directory_make(const type *of, uint64_t wanted, aj_device *device, aj_array **out)
{
    directory made = {.type = of, .wanted = wanted, .device = device};
    size_t room = list_records(&made, NULL, 0);
    made.records = (id_record **)mem_alloc((room + 1) * sizeof *made.records);
    if (!made.records)
        return AJ_ERR_MEMORY;
    size_t found = list_records(&made, made.records, room);
    made.count = found < room ? found : room;

    aj_status status = fill_directory(&made, out);
    for (size_t i = 0; i < made.count; i++)
        id_record_release(made.records[i]);
    mem_free((void *)made.records);
    mem_free(made.rows);
    return status;
}
