#include "runtime/op/seeds/sample.h"

#include <math.h>

#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "runtime/op/strided.h"
#include "support/memory.h"

enum {
    SAMPLE_ELEMENTS = 1024 /* the most that are copied */
};

static aj_status thin_out(const layout *whole, layout *out)
{
    ir_array view = whole->view;
    for (int64_t count = whole->count; count > SAMPLE_ELEMENTS;) {
        uint32_t longest = 0;
        for (uint32_t axis = 1; axis < whole->ndim; axis++)
            longest = view.shape[axis] > view.shape[longest] ? axis : longest;
        count /= view.shape[longest];
        view.shape[longest] = (view.shape[longest] + 2) / 3; /* odd, for data in pairs or rows */
        view.strides[longest] *= 3;
        count *= view.shape[longest];
    }
    return layout_make(out, view.data, whole->element_size, whole->ndim, view.shape, view.strides);
}

aj_status sample_new(const aj_array *array, bool is_thin, sample *out)
{
    *out = (sample){.where = array->layout};
    out->is_thin = is_thin && array->layout.count > SAMPLE_ELEMENTS;
    if (out->is_thin)
        TRY(thin_out(&array->layout, &out->where));
    const layout *where = &out->where;
    if (where->count <= SAMPLE_ELEMENTS)
        return array_new(array->device, array->type, (int)where->ndim, where->view.shape, false,
                         &out->values);
    int64_t sums = strided_sketch_length(array);
    return array_of_scalars(array->device, IR_F64, 1, &sums, false, &out->values);
}

static aj_status summarise(const aj_array *values, const aj_array *room)
{
    if (values->layout.count <= SAMPLE_ELEMENTS)
        return elements_copy(room, values);
    aj_array *packed = NULL;
    if (!values->layout.dense)
        TRY(elements_clone(values, values->device, &packed));
    aj_status status = buffer_settle(values->buffer);
    if (status == AJ_OK)
        status = capture_keep(room);
    if (status == AJ_OK)
        status = strided_sketch(packed ? packed : values, room);
    aj_array_release(packed);
    return status;
}

aj_status sample_fill(const sample *room, const aj_array *array)
{
    aj_array *values = NULL;
    TRY(capture_keep(array));
    TRY(array_in(array->buffer, array->type, &room->where, &values));
    tangent_mode *tangents = tangent_pause();
    aj_status status = summarise(values, room->values);
    tangent_resume(tangents);
    aj_array_release(values);
    return status;
}

aj_status sample_take(const aj_array *array, bool is_thin, sample *out)
{
    TRY(sample_new(array, is_thin, out));
    return sample_fill(out, array);
}

bool samples_are_alike(const sample *a, const sample *b)
{
    return a->values && b->values && a->is_thin == b->is_thin &&
           layout_bytes(&a->where) == layout_bytes(&b->where) &&
           layout_bytes(&a->values->layout) == layout_bytes(&b->values->layout);
}

aj_status samples_distance(const sample *a, const sample *b, double *out)
{
    const type *element = a->values->type;
    size_t bytes = layout_bytes(&a->values->layout);
    char *host = mem_alloc(2 * bytes);
    aj_status status = host ? elements_read(a->values, host) : AJ_ERR_MEMORY;
    if (status == AJ_OK && b)
        status = elements_read(b->values, host + bytes);
    *out = 0;
    for (size_t start = 0; start < bytes && status == AJ_OK; start += element->size) {
        for (uint32_t i = 0; i < element->leaf_count; i++) {
            ir_type scalar = element->leaves[i].scalar;
            const char *first = host + start + element->leaves[i].offset;
            if (!ir_is_float(scalar))
                continue;
            double x = ir_to_double(scalar, ir_read_scalar(scalar, first));
            double y = ir_to_double(scalar, ir_read_scalar(scalar, first + bytes));
            if (isfinite(x) && isfinite(y))
                *out = hypot(*out, x - y);
            else if (b && (isfinite(x) || isfinite(y)))
                *out = INFINITY;
        }
    }
    mem_free(host);
    return status;
}
