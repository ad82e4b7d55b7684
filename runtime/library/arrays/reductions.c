/* Reductions along any axes: see builtins/kernels/whole.aj. */
#include "runtime/library/algorithms/algorithms.h"
#include "runtime/library/arrays/broadcast.h"
#include "runtime/op/modes.h"
#include "support/abi.h"

enum {
    RUN = 64 /* the terms that one thread compares */
};

/* The scalars are viewed with three axes: before those that are reduced, those, and after them. */
enum {
    OUTER,
    REDUCED,
    INNER,
    PARTS
};

static own_kernel keep_extremes = OWN_KERNEL("whole.aj", "keep_extremes");
static own_kernel mark_ties = OWN_KERNEL("whole.aj", "mark_ties");
static own_kernel share_extremes = OWN_KERNEL("whole.aj", "share_extremes");
static own_kernel exponentiate = OWN_KERNEL("whole.aj", "exponentiate");
static own_kernel take_logarithms = OWN_KERNEL("whole.aj", "take_logarithms");
static own_kernel divide_sums = OWN_KERNEL("whole.aj", "divide_sums");

static aj_status launch_over(const job *work, own_kernel *kernel, const aj_array *over,
                             const aj_arg *args, size_t count)
{
    return own_launch_over(kernel, work->device, PARTS, over->layout.view.shape, 0, args, count);
}

/* Axes that are reduced move up to the first of them, which takes a copy. */
static aj_status view_in_three(job *work, aj_array *values, uint32_t axes, aj_array **out)
{
    const ir_array *where = &values->layout.view;
    int64_t shape[AJ_MAX_DIMS];
    int64_t strides[AJ_MAX_DIMS];
    int64_t parts[PARTS] = {1, 1, values->type->leaf_count};
    int ndim = 0;
    for (int part = 0; part < PARTS; part++) {
        for (uint32_t axis = 0; axis < values->layout.ndim; axis++) {
            int later = axes & ((1U << axis) - 1) ? INNER : OUTER;
            if (part != (axes >> axis & 1 ? REDUCED : later))
                continue;
            parts[part] *= shape[ndim] = where->shape[axis];
            strides[ndim++] = where->strides[axis];
        }
    }
    const type *scalar = NULL;
    TRY(type_scalar(values->type->scalar, &scalar));
    TRY(job_view(work, values, values->type, 0, ndim, shape, strides, &values));
    if (!values->layout.dense || !gradient_is_congruent(values))
        TRY(job_copy(work, values, &values));
    return job_view(work, values, scalar, 0, PARTS, parts, NULL, out);
}

static aj_status job_with_extent(job *work, const type *element, const aj_array *model,
                                 int64_t extent, aj_array **out)
{
    const int64_t *shape = model->layout.view.shape;
    return job_array(work, element, PARTS, (int64_t[]){shape[OUTER], extent, shape[INNER]}, false,
                     out);
}

static aj_status add_up(job *work, aj_array *terms, aj_array **sums)
{
    TRY(job_with_extent(work, terms->type, terms, 1, sums));
    return aj_array_sum(*sums, terms);
}

/* With no derivative. */
static aj_status find_extremes(job *work, aj_array *values, bool wants_least, aj_array **out)
{
    do {
        int64_t parts = parts_of(values->layout.view.shape[REDUCED], RUN);
        TRY(job_with_extent(work, values->type, values, parts, out));
        TRY(launch_over(
            work, &keep_extremes, *out,
            OWN_ARGS(aj_arg_array(values), aj_arg_int(wants_least), aj_arg_array(*out))));
        values = *out;
    } while (values->layout.view.shape[REDUCED] > 1);
    return AJ_OK;
}

static aj_status take_extremes(job *work, aj_array *values, bool wants_least, aj_array *out)
{
    aj_array *extremes = NULL;
    bool has_derivative = capture_current() && type_has_floats(values->type); /* it may get one */
    TRY(find_extremes(work, values, wants_least, &extremes));
    if (!has_derivative)
        TRY(modes_differentiate(values, &has_derivative));
    if (!has_derivative)
        return aj_array_copy(out, extremes);

    const type *pair = NULL;
    aj_array *terms = NULL;
    aj_array *sums = NULL;
    TRY(type_of_vector(IR_F64, 2, &pair));
    TRY(job_array(work, pair, PARTS, values->layout.view.shape, false, &terms));
    TRY(launch_over(work, &mark_ties, values,
                    OWN_ARGS(aj_arg_array(values), aj_arg_array(extremes), aj_arg_array(terms))));
    TRY(add_up(work, terms, &sums));
    return launch_over(work, &share_extremes, out,
                       OWN_ARGS(aj_arg_array(extremes), aj_arg_array(sums), aj_arg_array(out)));
}

static aj_status take_log_of_sum(job *work, aj_array *values, aj_array *out)
{
    ir_type working = values->type->scalar == IR_F64 ? IR_F64 : IR_F32;
    aj_array *extremes = NULL;
    aj_array *terms = NULL;
    aj_array *sums = NULL;
    if (values->layout.count)
        TRY(find_extremes(work, values, false, &extremes));
    else
        TRY(job_array(work, out->type, PARTS, out->layout.view.shape, true, &extremes));
    TRY(job_scalars(work, working, PARTS, values->layout.view.shape, false, &terms));
    TRY(launch_over(work, &exponentiate, values,
                    OWN_ARGS(aj_arg_array(values), aj_arg_array(extremes), aj_arg_array(terms))));
    TRY(add_up(work, terms, &sums));
    return launch_over(work, &take_logarithms, out,
                       OWN_ARGS(aj_arg_array(extremes), aj_arg_array(sums), aj_arg_array(out)));
}

static aj_status take_mean(job *work, aj_array *values, aj_array *out)
{
    const type *wide = NULL; /* the sums may not fit the type that the mean does */
    aj_array *sums = NULL;
    TRY(type_scalar(IR_F64, &wide));
    TRY(job_with_extent(work, wide, values, 1, &sums));
    TRY(sum_widely(sums, values));
    double count = (double)values->layout.view.shape[REDUCED];
    return launch_over(work, &divide_sums, out,
                       OWN_ARGS(aj_arg_array(sums), aj_arg_float(count), aj_arg_array(out)));
}

static aj_status reduce(job *work, aj_array *values, aj_reduction reduction, uint32_t axes,
                        aj_array **out)
{
    const type *element = values->type;
    int64_t shape[AJ_MAX_DIMS];
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
        shape[axis] = axes >> axis & 1 ? 1 : values->layout.view.shape[axis];
    if (reduction == AJ_MEAN && !ir_is_float(element->scalar))
        TRY(type_scalar(IR_F64, &element));
    if (reduction == AJ_SUM && !ir_is_float(element->scalar) && element->kind == TYPE_SCALAR)
        TRY(type_scalar(ir_is_signed(element->scalar) ? IR_I64 : IR_U64, &element));
    TRY(aj_array_create(work->device, element->spelling, (int)values->layout.ndim, shape,
                        AJ_UNINITIALIZED | flags_following(values, element), out));
    if (!(*out)->layout.count)
        return AJ_OK;

    const type *scalar = NULL;
    aj_array *results = NULL;
    TRY(view_in_three(work, values, axes, &values));
    const int64_t *parts = values->layout.view.shape;
    TRY(type_scalar(element->scalar, &scalar));
    TRY(job_view(work, *out, scalar, 0, PARTS, (int64_t[]){parts[OUTER], 1, parts[INNER]}, NULL,
                 &results));
    switch (reduction) {
    case AJ_SUM:
        return sum_widely(results, values);
    case AJ_MEAN:
        return take_mean(work, values, results);
    case AJ_LOGSUMEXP:
        return take_log_of_sum(work, values, results);
    default:
        if (!parts[REDUCED])
            return fail(AJ_ERR_ARGUMENT, "an empty axis has no least or greatest element");
        return take_extremes(work, values, reduction == AJ_MIN, results);
    }
}

aj_status aj_array_reduce(aj_array *values, aj_reduction reduction, uint32_t axes, aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(values);
    job work = {.device = values->device};
    const type *element = values->type;
    TRY(check_operand(&work, "the input of a reduction", values, NEEDS_NUMBERS));
    if ((unsigned)reduction > AJ_LOGSUMEXP || axes >> values->layout.ndim)
        return fail(AJ_ERR_ARGUMENT, "aj_array_reduce: no such reduction, or no such axis");
    if (!ir_is_float(element->scalar) &&
        (reduction == AJ_LOGSUMEXP || (reduction == AJ_MEAN && element->kind != TYPE_SCALAR)))
        return fail(AJ_ERR_TYPE, "that reduction needs floats, not %s; convert the array first",
                    element->name);
    return job_finish_making(&work, reduce(&work, values, reduction, axes, out), out);
}
