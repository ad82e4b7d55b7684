/* Sparse, diagonal and dense matrices times vectors: see builtins/kernels/products.aj. */
#include <inttypes.h>

#include "runtime/library/sparse/matrix.h"
#include "support/abi.h"

enum {
    LONG_ROW = 96, /* in blocks: from here on, a GPU shares a row among threads */
    LANES = 8
};

static own_kernel scale_vector = OWN_KERNEL("products.aj", "scale_vector");
static own_kernel multiply_rows = OWN_KERNEL("products.aj", "multiply_rows");
static own_kernel multiply_rows_in_groups = OWN_KERNEL("products.aj", "multiply_rows_in_groups");
static own_kernel add_long_rows = OWN_KERNEL("products.aj", "add_long_rows");
static own_kernel add_columns = OWN_KERNEL("products.aj", "add_columns");
static own_kernel multiply_diagonal = OWN_KERNEL("products.aj", "multiply_diagonal");
static own_kernel multiply_dense = OWN_KERNEL("products.aj", "multiply_dense");

typedef struct {
    job work;
    const aj_sparse *sparse; /* or NULL */
    bool transposed;
    aj_array *blocks;
    block_shape sides; /* these three are of the matrix as it is applied */
    int64_t rows;
    int64_t columns;
    double alpha;
    double beta;
} application;

static aj_status scale(const application *of, aj_array *y)
{
    if (of->beta == 0)
        return aj_array_fill(y, NULL, 0);
    return job_launch(&of->work, &scale_vector, of->beta == 1 ? 0 : of->rows,
                      OWN_ARGS(aj_arg_float(of->beta), aj_arg_array(y)));
}

static aj_status apply_to_one(const application *of, aj_array *x, aj_array *y)
{
    const job *work = &of->work;
    aj_arg alpha = aj_arg_float(of->alpha);
    aj_arg blocks = aj_arg_array(of->blocks);
    if (of->alpha == 0 || !of->columns)
        return scale(of, y);
    if (!of->sparse)
        return job_launch(
            work, of->blocks->layout.ndim == 1 ? &multiply_diagonal : &multiply_dense, of->rows,
            OWN_ARGS(alpha, blocks, aj_arg_array(x), aj_arg_float(of->beta), aj_arg_array(y)));
    if (of->transposed) {
        TRY(scale(of, y));
        return job_launch(
            work, &add_columns, of->columns,
            OWN_ARGS(alpha, PATTERN(of->sparse), blocks, aj_arg_array(x), aj_arg_array(y)));
    }
    if (job_wants_many_threads(work) && of->sparse->slots >= LONG_ROW * of->rows) {
        TRY(scale(of, y));
        return job_launch(
            work, &add_long_rows, of->rows * LANES,
            OWN_ARGS(alpha, PATTERN(of->sparse), blocks, aj_arg_array(x), aj_arg_array(y)));
    }
    return job_launch(
        work, job_wants_many_threads(work) ? &multiply_rows_in_groups : &multiply_rows, of->rows,
        OWN_ARGS(alpha, PATTERN(of->sparse), blocks, aj_arg_array(x), aj_arg_float(of->beta),
                 aj_arg_array(y)));
}

/* One of the vectors in a dense array, with `side` scalars to an element. */
static aj_status view_vector(job *work, aj_array *array, int32_t side, int64_t length,
                             int64_t index, aj_array **out)
{
    const type *element = NULL;
    TRY(type_of_vector(array->type->scalar, (uint32_t)side, &element));
    return job_view(work, array, element, index * length * element->size, 1, &length, NULL, out);
}

static bool is_in_line(const aj_array *array)
{
    return array->layout.dense && gradient_is_congruent(array);
}

static int64_t scalars_in(const aj_array *array)
{
    return array->layout.count * array->type->leaf_count;
}

static aj_status apply(application *of, aj_array *x, aj_array *y)
{
    job *work = &of->work;
    int64_t height = of->rows * of->sides.rows;
    int64_t width = of->columns * of->sides.columns;
    TRY(check_operand(work, "the vector x", x, 0));
    TRY(check_operand(work, "the vector y", y, NEEDS_WRITABLE));
    if (x->type->scalar != of->blocks->type->scalar || y->type->scalar != x->type->scalar)
        return fail(AJ_ERR_TYPE, "a matrix of %s cannot take a vector of %s to one of %s",
                    ir_type_name(of->blocks->type->scalar), x->type->name, y->type->name);
    int64_t vectors = y->layout.ndim > 1 && height ? scalars_in(y) / height : 1;
    if (scalars_in(x) != vectors * width || scalars_in(y) != vectors * height)
        return fail(AJ_ERR_ARGUMENT,
                    "a matrix of %" PRId64 " by %" PRId64 " scalars cannot take an x with %" PRId64
                    " to a y with %" PRId64,
                    height, width, scalars_in(x), scalars_in(y));

    aj_array *result = y;
    if (!is_in_line(x) || arrays_overlap(x, y))
        TRY(job_copy(work, x, &x));
    /* A retained gradient is that of a whole new value, which an update in place does not make. */
    if (!is_in_line(y) || arrays_overlap(of->blocks, y) || y->retain_grad)
        TRY(job_copy(work, y, &result));
    for (int64_t i = 0; i < vectors && height; i++) {
        job views = {.device = work->device};
        aj_array *from = NULL;
        aj_array *to = NULL;
        aj_status status = view_vector(&views, x, of->sides.columns, of->columns, i, &from);
        if (status == AJ_OK)
            status = view_vector(&views, result, of->sides.rows, of->rows, i, &to);
        TRY(job_finish(&views, status == AJ_OK ? apply_to_one(of, from, to) : status));
    }
    return result == y ? AJ_OK : aj_array_copy(y, result);
}

aj_status aj_sparse_apply(aj_array *y, double alpha, const aj_sparse *matrix, aj_array *x,
                          double beta, uint32_t flags)
{
    REQUIRE(x);
    REQUIRE(y);
    application of = {.sparse = matrix, .alpha = alpha, .beta = beta};
    TRY(sparse_check(&of.work, "the matrix", matrix));
    TRY(sparse_check_flags(flags, AJ_SPARSE_TRANSPOSE, __func__));
    block_shape sides = block_shape_of(matrix->values->type);
    of.transposed = flags & AJ_SPARSE_TRANSPOSE;
    of.sides = of.transposed ? (block_shape){sides.columns, sides.rows} : sides;
    of.rows = of.transposed ? matrix->columns : matrix->rows;
    of.columns = of.transposed ? matrix->rows : matrix->columns;
    aj_status status = job_values(&of.work, matrix, &of.blocks);
    return job_finish(&of.work, status == AJ_OK ? apply(&of, x, y) : status);
}

/* A diagonal of vectors is one of their components. */
static aj_status view_dense(application *of, aj_array *matrix)
{
    const layout *where = &matrix->layout;
    of->sides = block_shape_of(matrix->type);
    if (where->ndim == 1) {
        TRY(job_blocks(&of->work, matrix, of->sides, &of->blocks));
        of->rows = of->columns = of->blocks->layout.count;
        return AJ_OK;
    }
    if (where->ndim != 2 ||
        (matrix->type->kind != TYPE_SCALAR && matrix->type->kind != TYPE_MATRIX))
        return fail(AJ_ERR_TYPE,
                    "a dense matrix needs numbers or matrices in two dimensions, but has %s with "
                    "shape %s",
                    matrix->type->name, spell_shape(where->view.shape, where->ndim).text);
    of->rows = where->view.shape[0];
    of->columns = where->view.shape[1];
    TRY(job_blocks(&of->work, matrix, of->sides, &of->blocks));
    return job_view(&of->work, of->blocks, of->blocks->type, 0, 2, where->view.shape, NULL,
                    &of->blocks);
}

aj_status aj_dense_apply(aj_array *y, double alpha, aj_array *matrix, aj_array *x, double beta)
{
    REQUIRE(matrix);
    REQUIRE(x);
    REQUIRE(y);
    application of = {.work.device = matrix->device, .alpha = alpha, .beta = beta};
    TRY(check_operand(&of.work, "the matrix", matrix, NEEDS_NUMBERS));
    aj_status status = view_dense(&of, matrix);
    return job_finish(&of.work, status == AJ_OK ? apply(&of, x, y) : status);
}
