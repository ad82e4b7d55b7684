/* Products of dense matrices, and of stacks of them: see builtins/kernels/whole.aj. */
#include "runtime/library/arrays/broadcast.h"
#include "support/abi.h"

enum {
    ROWS_IN_BAND = 4,
    STACK_AXES = 2,
    LONG_SUM = 8192 /* the terms past which f32 loses too much of each */
};

static own_kernel multiply_matrices = OWN_KERNEL("whole.aj", "multiply_matrices");

/* An operand with two axes of the stack, then its rows and columns. */
typedef struct {
    int64_t shape[AJ_MAX_DIMS];
    int64_t strides[AJ_MAX_DIMS];
} stack;

enum {
    ROW = STACK_AXES,
    COLUMN
};

static stack stack_of(const layout *where, bool vector_is_column)
{
    stack made = {{1, 1, 1, 1}, {0}};
    uint32_t first = AJ_MAX_DIMS - where->ndim - (where->ndim == 1 && vector_is_column);
    for (uint32_t axis = 0; axis < where->ndim; axis++) {
        made.shape[first + axis] = where->view.shape[axis];
        made.strides[first + axis] = where->view.strides[axis];
    }
    return made;
}

static aj_status view_stack(job *work, aj_array *array, stack parts, const int64_t *common,
                            aj_array **out)
{
    for (int axis = 0; axis < STACK_AXES; axis++) {
        parts.strides[axis] = parts.shape[axis] == common[axis] ? parts.strides[axis] : 0;
        parts.shape[axis] = common[axis];
    }
    return job_view(work, array, array->type, 0, AJ_MAX_DIMS, parts.shape, parts.strides, out);
}

static ir_type scalar_for_terms(ir_type scalar, int64_t count)
{
    if (!ir_is_float(scalar))
        return scalar;
    return scalar == IR_F64 || count > LONG_SUM ? IR_F64 : IR_F32;
}

/* With one column, each row is an inner product, which has threads along it. */
static aj_status multiply(job *work, aj_array *a, aj_array *b, aj_array *result)
{
    const int64_t *shape = result->layout.view.shape;
    const ir_array *left = &a->layout.view;
    const int64_t *strides = b->layout.view.strides;
    if (shape[COLUMN] == 1 && result->layout.count) {
        int64_t repeated[] = {strides[0], strides[1], 0, strides[ROW]};
        TRY(job_view(work, b, b->type, 0, AJ_MAX_DIMS, left->shape, repeated, &b));
        return aj_array_inner(result, a, b);
    }
    static const uint64_t zero = 0;
    const type *sums = NULL;
    TRY(type_scalar(scalar_for_terms(a->type->scalar, left->shape[COLUMN]), &sums));
    int64_t dim[] = {shape[0], shape[1], parts_of(shape[ROW], ROWS_IN_BAND), shape[COLUMN]};
    return own_launch_over(&multiply_matrices, work->device, AJ_MAX_DIMS, dim, 0,
                           OWN_ARGS(aj_arg_array(a), aj_arg_array(b),
                                    aj_arg_value(sums->spelling, &zero, sums->size),
                                    aj_arg_array(result)));
}

static aj_status find_product(job *work, aj_array *a, aj_array *b, aj_array **out)
{
    stack left = stack_of(&a->layout, false);
    stack right = stack_of(&b->layout, true);
    broadcast common = {0};
    if (left.shape[COLUMN] != right.shape[ROW] ||
        broadcast_with(&common, left.shape, STACK_AXES) != AJ_OK ||
        broadcast_with(&common, right.shape, STACK_AXES) != AJ_OK)
        return fail(AJ_ERR_ARGUMENT, "shapes %s and %s have no matrix product",
                    spell_shape(a->layout.view.shape, a->layout.ndim).text,
                    spell_shape(b->layout.view.shape, b->layout.ndim).text);
    common.shape[ROW] = left.shape[ROW];
    common.shape[COLUMN] = right.shape[COLUMN];

    uint32_t widest = a->layout.ndim > b->layout.ndim ? a->layout.ndim : b->layout.ndim;
    int64_t shape[AJ_MAX_DIMS] = {1};
    int ndim = 0;
    for (uint32_t axis = widest > 2 ? AJ_MAX_DIMS - widest : ROW; axis < AJ_MAX_DIMS; axis++) {
        if (axis < ROW || (axis == ROW ? a : b)->layout.ndim > 1)
            shape[ndim++] = common.shape[axis];
    }
    uint32_t flags = AJ_UNINITIALIZED | flags_following(a, a->type) | flags_following(b, a->type);
    TRY(aj_array_create(work->device, a->type->spelling, ndim ? ndim : 1, shape, flags, out));

    aj_array *result = NULL;
    TRY(view_stack(work, a, left, common.shape, &a));
    TRY(view_stack(work, b, right, common.shape, &b));
    TRY(job_view(work, *out, a->type, 0, AJ_MAX_DIMS, common.shape, NULL, &result));
    return multiply(work, a, b, result);
}

aj_status aj_array_matmul(aj_array *a, aj_array *b, aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(a);
    REQUIRE(b);
    job work = {.device = a->device};
    TRY(check_operand(&work, "the left matrix", a, NEEDS_NUMBERS));
    TRY(check_operand(&work, "the right matrix", b, 0));
    if (a->type->kind != TYPE_SCALAR || a->type != b->type)
        return fail(AJ_ERR_TYPE, "a matrix product needs numbers of one type, but has %s and %s",
                    a->type->name, b->type->name);
    return job_finish_making(&work, find_product(&work, a, b, out), out);
}
