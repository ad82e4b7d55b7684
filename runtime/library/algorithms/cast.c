/* Converting an array's scalars to another type. */
#include <inttypes.h>

#include "runtime/library/algorithms/operands.h"
#include "support/abi.h"

static own_kernel convert = OWN_KERNEL("cast.aj", "convert");

static int64_t scalars_in(const aj_array *array)
{
    return array->layout.count * array->type->leaf_count;
}

static bool has_scalars_in_line(const aj_array *array)
{
    if (array->layout.ndim == 1 && array->type->leaf_count == 1)
        return true;
    return array->layout.dense && gradient_is_congruent(array);
}

static aj_status view_scalars(job *work, aj_array *array, aj_array **out)
{
    const type *scalar = NULL;
    int64_t count = scalars_in(array);
    const int64_t *stride = array->layout.dense ? NULL : array->layout.view.strides;
    TRY(type_scalar(array->type->scalar, &scalar));
    return job_view(work, array, scalar, 0, 1, &count, stride, out);
}

aj_status job_cast(job *work, aj_array *out, aj_array *values)
{
    const layout *where = &out->layout;
    if (!where->count)
        return AJ_OK;
    if (!has_scalars_in_line(values) || arrays_overlap(values, out))
        TRY(job_copy(work, values, &values));
    aj_array *target = out;
    if (!has_scalars_in_line(out))
        TRY(job_array(work, out->type, (int)where->ndim, where->view.shape, false, &target));

    aj_array *converted = NULL;
    TRY(view_scalars(work, values, &values));
    TRY(view_scalars(work, target, &converted));
    TRY(job_launch(work, &convert, scalars_in(out),
                   OWN_ARGS(aj_arg_array(values), aj_arg_array(converted))));
    return target == out ? AJ_OK : aj_array_copy(out, target);
}

aj_status aj_array_cast(aj_array *out, aj_array *values)
{
    REQUIRE(out);
    REQUIRE(values);
    job work = {.device = values->device};
    TRY(check_operand(&work, "the input of a cast", values, 0));
    TRY(check_operand(&work, "the output of a cast", out, NEEDS_WRITABLE));
    if (out->type == values->type && layouts_same_shape(&out->layout, &values->layout))
        return aj_array_copy(out, values);
    if (out->type->scalar == IR_VOID || values->type->scalar == IR_VOID)
        return fail(AJ_ERR_TYPE, "a cast cannot turn %s into %s; convert a struct in a kernel",
                    values->type->name, out->type->name);
    if (scalars_in(out) != scalars_in(values) || scalars_in(out) > INT32_MAX)
        return fail(AJ_ERR_ARGUMENT,
                    "a cast needs equally many scalars in its input and output, and fewer than "
                    "2^31, but got %" PRId64 " and %" PRId64,
                    scalars_in(values), scalars_in(out));
    return job_finish(&work, job_cast(&work, out, values));
}
