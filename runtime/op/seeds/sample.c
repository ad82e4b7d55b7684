#include "runtime/op/seeds/sample.h"

#include <math.h>

#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "runtime/op/seeds/sketch.h"
#include "support/memory.h"

enum {
    SAMPLE_ELEMENTS = 1024, /* the most that are copied */
    F16_DIGITS = 11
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
    if (!sample_is_sketch(out))
        return array_new(array->device, array->type, (int)where->ndim, where->view.shape, false,
                         &out->values);
    int64_t sums = sketch_length(array);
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
        status = sketch_take(packed ? packed : values, room);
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

bool sample_is_sketch(const sample *taken)
{
    return taken->where.count > SAMPLE_ELEMENTS;
}

bool samples_are_alike(const sample *a, const sample *b)
{
    return a->values && b->values && a->is_thin == b->is_thin &&
           layout_bytes(&a->where) == layout_bytes(&b->where) &&
           layout_bytes(&a->values->layout) == layout_bytes(&b->values->layout);
}

static double scalar_at(ir_type scalar, const char *at)
{
    if (scalar == IR_F32)
        return *(const float *)at;
    return scalar == IR_F64 ? *(const double *)at
                            : ir_to_double(scalar, ir_read_scalar(scalar, at));
}

static bool is_coarse(ir_type scalar, double value)
{
    int exponent = 0;
    double digits = ldexp(frexp(value, &exponent), F16_DIGITS);
    return ir_type_size(scalar) >= sizeof(float) && digits == trunc(digits);
}

/* The squares of f64 fit in a long double. */
static distance distance_on_host(const type *element, const char *host, size_t bytes,
                                 bool has_second)
{
    distance found = {.is_coarse = true};
    long double squares = 0;
    for (uint32_t i = 0; i < element->leaf_count; i++) {
        type_leaf leaf = element->leaves[i];
        double last = 0;
        for (size_t at = leaf.offset; at < bytes && ir_is_float(leaf.scalar); at += element->size) {
            double x = scalar_at(leaf.scalar, host + at);
            double y = scalar_at(leaf.scalar, host + bytes + at);
            if (has_second && !isfinite(x) != !isfinite(y))
                return (distance){.length = INFINITY, .largest = INFINITY};
            if (!isfinite(x) || x == y)
                continue;
            squares += ((long double)x - y) * ((long double)x - y);
            found.largest = fmax(found.largest, fabs(x - y));
            found.count += x - y != last;
            last = x - y;
            found.is_coarse = found.is_coarse && is_coarse(leaf.scalar, x);
        }
    }
    found.length = (double)sqrtl(squares);
    return found;
}

aj_status samples_distance(const sample *a, const sample *b, distance *out)
{
    size_t bytes = layout_bytes(&a->values->layout);
    char *host = mem_alloc(2 * bytes);
    aj_status status = host ? elements_read(a->values, host) : AJ_ERR_MEMORY;
    if (status == AJ_OK && b)
        status = elements_read(b->values, host + bytes);
    if (status == AJ_OK)
        *out = distance_on_host(a->values->type, host, bytes, b != NULL);
    mem_free(host);
    return status;
}
