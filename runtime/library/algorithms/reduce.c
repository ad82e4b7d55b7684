/* Sums and inner products: see builtins/kernels/reduce.aj. */
#include <stdlib.h>

#include "runtime/library/algorithms/algorithms.h"
#include "runtime/library/algorithms/operands.h"
#include "support/abi.h"

enum {
    RUN = 32,              /* the terms that one thread takes from a line */
    ENOUGH_NEIGHBOURS = 32 /* to fill a warp or a vector */
};

/* An operand has three axes: those before the summed one, that one, and those after it. */
enum {
    OUTER,
    SUMMED,
    INNER,
    PARTS
};

static own_kernel sum_all = OWN_KERNEL("reduce.aj", "sum_all");
static own_kernel sum_along = OWN_KERNEL("reduce.aj", "sum_along");
static own_kernel sum_across = OWN_KERNEL("reduce.aj", "sum_across");

typedef struct {
    job work;
    aj_array *a;
    aj_array *b; /* NULL for a plain sum */
    aj_array *totals;
    bool widens; /* the output's type may be wider than the input's */
} reduction;

static aj_arg second_operand(const reduction *sum)
{
    static const bool none = false;
    return sum->b ? aj_arg_array(sum->b) : aj_arg_value("bool", &none, sizeof none);
}

static aj_status add_all(reduction *sum)
{
    job *work = &sum->work;
    TRY(job_flatten(work, sum->a, &sum->a));
    if (sum->b)
        TRY(job_flatten(work, sum->b, &sum->b));
    return job_launch(
        work, &sum_all, sum->a->layout.count,
        OWN_ARGS(aj_arg_array(sum->a), second_operand(sum), aj_arg_array(sum->totals)));
}

/* With `swapped`, the outer and inner axes change places. */
static aj_status view_in_three(job *work, aj_array *array, uint32_t axis, bool swapped,
                               aj_array **out)
{
    const layout *where = &array->layout;
    uint32_t outer = swapped ? INNER : OUTER;
    uint32_t inner = swapped ? OUTER : INNER;
    int64_t shape[PARTS] = {[SUMMED] = where->view.shape[axis]};
    int64_t strides[PARTS] = {[SUMMED] = where->view.strides[axis]};
    if (!merge_axes(where, 0, axis, &shape[outer], &strides[outer]) ||
        !merge_axes(where, axis + 1, where->ndim, &shape[inner], &strides[inner]) ||
        !gradient_is_congruent(array)) {
        TRY(job_copy(work, array, &array));
        return view_in_three(work, array, axis, swapped, out);
    }
    const type *numbers = NULL;
    TRY(type_of_numbers(array->type->scalar, array->type->leaf_count, &numbers));
    return job_view(work, array, numbers, 0, PARTS, shape, strides, out);
}

static aj_status launch_along(reduction *sum)
{
    const int64_t *shape = sum->a->layout.view.shape;
    int64_t run = job_wants_many_threads(&sum->work) ? RUN : 1;
    int64_t parts = parts_of(shape[SUMMED], run * ENOUGH_NEIGHBOURS) * ENOUGH_NEIGHBOURS;
    parts = parts < shape[SUMMED] ? parts : shape[SUMMED];
    int64_t dim[] = {shape[OUTER], shape[INNER], parts};
    return own_launch_over(&sum_along, sum->work.device, PARTS, dim, 0,
                           OWN_ARGS(aj_arg_array(sum->a), second_operand(sum), aj_arg_int(parts),
                                    aj_arg_int(parts_of(shape[SUMMED], parts)),
                                    aj_arg_array(sum->totals)));
}

static aj_status launch_across(reduction *sum)
{
    const int64_t *shape = sum->a->layout.view.shape;
    int64_t run = shape[SUMMED] < RUN ? shape[SUMMED] : RUN;
    int64_t dim[] = {shape[OUTER], parts_of(shape[SUMMED], run), shape[INNER]};
    return own_launch_over(&sum_across, sum->work.device, PARTS, dim, 0,
                           OWN_ARGS(aj_arg_array(sum->a), second_operand(sum), aj_arg_int(run),
                                    aj_arg_array(sum->totals)));
}

/* Puts neighbouring threads on an axis that is long, and if it can, on the one that is closest in
 * memory. */
static aj_status add_along_axis(reduction *sum, uint32_t axis)
{
    const layout *where = &sum->a->layout;
    int64_t inner = 1;
    for (uint32_t later = axis + 1; later < where->ndim; later++)
        inner *= where->view.shape[later];
    int64_t outer = sum->totals->layout.count / inner;
    bool few_inner = inner < ENOUGH_NEIGHBOURS;
    bool closest = llabs(where->view.strides[axis]) < llabs(where->view.strides[where->ndim - 1]);
    bool along = where->view.shape[axis] >= ENOUGH_NEIGHBOURS && (few_inner || closest);
    bool swapped = !along && few_inner && outer > inner;

    job *work = &sum->work;
    int64_t size = sum->totals->type->size;
    int64_t shape[] = {swapped ? inner : outer, swapped ? outer : inner};
    int64_t strides[] = {swapped ? size : inner * size, swapped ? inner * size : size};
    TRY(job_view(work, sum->totals, sum->totals->type, 0, 2, shape, strides, &sum->totals));
    TRY(view_in_three(work, sum->a, axis, swapped, &sum->a));
    if (sum->b)
        TRY(view_in_three(work, sum->b, axis, swapped, &sum->b));
    return along ? launch_along(sum) : launch_across(sum);
}

static aj_status find_axis(const layout *out, const layout *values, uint32_t *axis)
{
    uint32_t differences = 0;
    *axis = 0;
    for (uint32_t i = 0; i < AJ_MAX_DIMS; i++) {
        bool differs = out->view.shape[i] != values->view.shape[i];
        differences += differs;
        if (differs || (!differences && i < out->ndim && out->view.shape[i] == 1))
            *axis = i;
    }
    if (out->ndim == values->ndim && differences <= 1 && out->view.shape[*axis] == 1)
        return AJ_OK;
    return fail(AJ_ERR_ARGUMENT,
                "the output of a sum needs one element, or the input's shape %s with 1 on one "
                "axis, but has shape %s",
                spell_shape(values->view.shape, values->ndim).text,
                spell_shape(out->view.shape, out->ndim).text);
}

static aj_status reduce(reduction *sum, aj_array *out)
{
    job *work = &sum->work;
    const type *result = sum->a->type;
    TRY(check_operand(work, "the input of a sum", sum->a, NEEDS_NUMBERS));
    TRY(check_operand(work, "the output of a sum", out, NEEDS_WRITABLE));
    if (sum->b)
        TRY(type_scalar(result->scalar, &result));
    if (sum->widens)
        result = out->type;
    if (out->type != result)
        return fail(AJ_ERR_TYPE, "the output of a sum needs elements of type %s, but has %s",
                    result->name, out->type->name);
    uint32_t axis = 0;
    if (out->layout.count != 1)
        TRY(find_axis(&out->layout, &sum->a->layout, &axis));

    const type *wide = NULL;
    aj_array *totals = NULL;
    TRY(type_of_numbers(scalar_for_sums(result->scalar), result->leaf_count, &wide));
    TRY(job_array(work, wide, 1, &out->layout.count, true, &totals));
    sum->totals = totals;
    if (sum->a->layout.count)
        TRY(out->layout.count == 1 ? add_all(sum) : add_along_axis(sum, axis));
    return job_cast(work, out, totals);
}

aj_status aj_array_sum(aj_array *out, aj_array *values)
{
    REQUIRE(out);
    REQUIRE(values);
    reduction sum = {.work.device = values->device, .a = values};
    return job_finish(&sum.work, reduce(&sum, out));
}

aj_status sum_widely(aj_array *out, aj_array *values)
{
    reduction sum = {.work.device = values->device, .a = values, .widens = true};
    return job_finish(&sum.work, reduce(&sum, out));
}

aj_status aj_array_inner(aj_array *out, aj_array *a, aj_array *b)
{
    REQUIRE(out);
    REQUIRE(a);
    REQUIRE(b);
    const char *second = "the second input of an inner product";
    reduction sum = {.work.device = a->device, .a = a, .b = b};
    TRY(check_operand(&sum.work, second, b, 0));
    TRY(array_check_like(b, a, second));
    return job_finish(&sum.work, reduce(&sum, out));
}
