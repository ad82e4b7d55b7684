#include "runtime/library/algorithms/job.h"

#include <stdio.h>

#include "runtime/op/elements.h"
#include "runtime/op/modes.h"

enum {
    LONGEST_VECTOR_NAME = 32
};

_Atomic bool many_threads_on_host;

bool job_wants_many_threads(const job *work)
{
    return many_threads_on_host || !device_is_host(work->device);
}

aj_status job_finish(job *work, aj_status status)
{
    while (work->count)
        aj_array_release(work->arrays[--work->count]);
    return status;
}

aj_status job_finish_making(job *work, aj_status status, aj_array **out)
{
    if (status != AJ_OK) {
        aj_array_release(*out);
        *out = NULL;
    }
    return job_finish(work, status);
}

static aj_status hold(job *work, aj_array *array)
{
    if (work->count == MOST_JOB_ARRAYS) {
        aj_array_release(array);
        return fail(AJ_ERR_INTERNAL, "an array algorithm made too many temporaries");
    }
    work->arrays[work->count++] = array;
    return AJ_OK;
}

aj_status job_array(job *work, const type *element, int ndim, const int64_t *shape, bool zeroed,
                    aj_array **out)
{
    TRY(array_new(work->device, element, ndim, shape, zeroed, out));

    /* So that a replay of the tape zeroes it again. */
    (*out)->buffer->born_in = recording_serial();
    return hold(work, *out);
}

aj_status job_scalars(job *work, ir_type scalar, int ndim, const int64_t *shape, bool zeroed,
                      aj_array **out)
{
    const type *element = NULL;
    TRY(type_scalar(scalar, &element));
    return job_array(work, element, ndim, shape, zeroed, out);
}

aj_status job_view(job *work, aj_array *base, const type *element, int64_t offset, int ndim,
                   const int64_t *shape, const int64_t *strides, aj_array **out)
{
    const char *dtype = element == base->type ? NULL : element->spelling;
    TRY(aj_array_view(base, dtype, offset, ndim, shape, strides, out));
    if (dtype || !arrays_equal(*out, base))
        return hold(work, *out);
    aj_array_release(*out);
    *out = base;
    return AJ_OK;
}

aj_status job_copy(job *work, aj_array *array, aj_array **out)
{
    const layout *where = &array->layout;
    TRY(job_array(work, array->type, (int)where->ndim, where->view.shape, false, out));
    return aj_array_copy(*out, array);
}

aj_status array_part(aj_array *array, int64_t start, int64_t count, aj_array **view)
{
    const int64_t *stride = array->layout.view.strides;
    return aj_array_view(array, NULL, start * *stride, 1, &count, stride, view);
}

aj_status type_of_vector(ir_type scalar, uint32_t length, const type **out)
{
    char spelling[LONGEST_VECTOR_NAME];
    (void)snprintf(spelling, sizeof spelling, "vec<%u, %s>", length, ir_type_name(scalar));
    return type_parse(spelling, out);
}

ir_type scalar_for_sums(ir_type scalar)
{
    if (ir_is_float(scalar))
        return IR_F64;
    return ir_type_size(scalar) < sizeof(int32_t) ? IR_I32 : scalar;
}
