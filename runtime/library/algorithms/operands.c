#include "runtime/library/algorithms/operands.h"

#include <inttypes.h>
#include <stdlib.h>

static aj_status check_type(const char *name, const type *element, unsigned needs)
{
    bool is_number = ir_is_float(element->scalar) || ir_is_integer(element->scalar);
    if ((needs & NEEDS_NUMBERS) && !is_number)
        return fail(AJ_ERR_TYPE, "%s needs numbers, or vectors or matrices of them, but has %s",
                    name, element->name);
    if ((needs & NEEDS_I32) && (element->kind != TYPE_SCALAR || element->scalar != IR_I32))
        return fail(AJ_ERR_TYPE, "%s needs elements of type i32, but has %s", name, element->name);
    return AJ_OK;
}

aj_status check_operand(const job *work, const char *name, const aj_array *array, unsigned needs)
{
    const layout *where = &array->layout;
    if (array->device != work->device)
        return fail(AJ_ERR_ARGUMENT, "%s needs to be on %s, with the other arrays, but is on %s",
                    name, work->device->name, array->device->name);
    TRY(check_type(name, array->type, needs));
    if ((needs & NEEDS_ONE_AXIS) && where->ndim != 1)
        return fail(AJ_ERR_TYPE, "%s needs one dimension, but has shape %s; flatten it first", name,
                    spell_shape(where->view.shape, where->ndim).text);
    if (where->count > INT32_MAX)
        return fail(AJ_ERR_ARGUMENT,
                    "%s can have at most %d elements, but has %" PRId64 "; take it in parts", name,
                    INT32_MAX, where->count);
    if ((needs & NEEDS_WRITABLE) && array->read_only)
        return fail(AJ_ERR_ARGUMENT, "%s needs to be writable, but is read-only", name);
    if ((needs & NEEDS_WRITABLE) && where->self_overlaps)
        return fail(AJ_ERR_ARGUMENT,
                    "%s needs elements that are apart, but its strides repeat them", name);
    return AJ_OK;
}

bool share_bytes(const aj_array *a, const aj_array *b)
{
    int64_t stride = llabs(a->layout.view.strides[0]);
    if (!arrays_overlap(a, b) || !stride || stride != llabs(b->layout.view.strides[0]))
        return arrays_overlap(a, b);
    int64_t gap = ((int64_t)(b->layout.low - a->layout.low) % stride + stride) % stride;
    return gap < a->type->size || stride - gap < b->type->size;
}

aj_status type_of_numbers(ir_type scalar, uint32_t count, const type **out)
{
    return count == 1 ? type_scalar(scalar, out) : type_of_vector(scalar, count, out);
}

bool merge_axes(const layout *where, uint32_t first, uint32_t end, int64_t *extent, int64_t *stride)
{
    *extent = 1;
    *stride = where->element_size;
    for (uint32_t axis = end; axis-- > first;) {
        if (where->view.shape[axis] == 1)
            continue;
        if (*extent == 1)
            *stride = where->view.strides[axis];
        if (where->view.strides[axis] != *extent * *stride)
            return false;
        *extent *= where->view.shape[axis];
    }
    return true;
}

bool gradient_is_congruent(const aj_array *array)
{
    aj_array *grad = array_gradient(array);
    bool congruent = !grad || layouts_congruent(&grad->layout, &array->layout);
    aj_array_release(grad);
    return congruent;
}

aj_status job_flatten(job *work, aj_array *array, aj_array **out)
{
    const type *numbers = NULL;
    int64_t extent = 0;
    int64_t stride = 0;
    TRY(type_of_numbers(array->type->scalar, array->type->leaf_count, &numbers));
    bool can_view = array->layout.ndim == 1 || gradient_is_congruent(array);
    if (can_view && merge_axes(&array->layout, 0, array->layout.ndim, &extent, &stride))
        return job_view(work, array, numbers, 0, 1, &extent, &stride, out);
    TRY(job_copy(work, array, &array));
    return job_view(work, array, numbers, 0, 1, &array->layout.count, NULL, out);
}

aj_status job_apart_from(job *work, aj_array *array, const aj_array *written, aj_array **out)
{
    *out = array;
    return arrays_overlap(array, written) ? job_copy(work, array, out) : AJ_OK;
}
