/* Sums, transposes and products of sparse matrices. Each finds the pattern of its result, and then
 * the values by looking blocks up, so masked and padded results need no code of their own. */
#include <inttypes.h>

#include "runtime/library/sparse/matrix.h"
#include "support/abi.h"

static own_kernel list_parts = OWN_KERNEL("sparse_pattern.aj", "list_parts");
static own_kernel merge_two_rows = OWN_KERNEL("sparse_pattern.aj", "merge_two_rows");
static own_kernel merge_many_rows = OWN_KERNEL("sparse_pattern.aj", "merge_many_rows");
static own_kernel scale_blocks = OWN_KERNEL("sparse_values.aj", "scale_blocks");
static own_kernel blend_blocks = OWN_KERNEL("sparse_values.aj", "blend_blocks");
static own_kernel take_blocks = OWN_KERNEL("sparse_values.aj", "take_blocks");
static own_kernel take_transposed_blocks = OWN_KERNEL("sparse_values.aj", "take_transposed_blocks");
static own_kernel take_scalars = OWN_KERNEL("sparse_values.aj", "take_scalars");
static own_kernel add_products = OWN_KERNEL("sparse_values.aj", "add_products");

static block_shape sides_of(const aj_sparse *matrix, bool transposed)
{
    block_shape sides = block_shape_of(matrix->values->type);
    return transposed ? (block_shape){sides.columns, sides.rows} : sides;
}

static bool have_equal_blocks(const aj_sparse *matrix, const aj_sparse *source, bool transposed)
{
    block_shape ours = sides_of(matrix, false);
    block_shape theirs = sides_of(source, transposed);
    return ours.rows == theirs.rows && ours.columns == theirs.columns;
}

static aj_status job_scalar_values(job *work, const aj_sparse *matrix, aj_array **out)
{
    const type *scalar = NULL;
    block_shape sides = sides_of(matrix, false);
    TRY(type_scalar(matrix->values->type->scalar, &scalar));
    return job_view(work, matrix->values, scalar, 0, 3,
                    (int64_t[]){matrix->slots, sides.rows, sides.columns}, NULL, out);
}

/* values = alpha source + keep values, in the slots that the matrix has. */
static aj_status sparse_take(job *work, aj_sparse *matrix, double alpha, const aj_sparse *source,
                             double keep, bool transposed)
{
    bool by_blocks = have_equal_blocks(matrix, source, transposed);
    aj_array *given = NULL;
    aj_array *values = NULL;
    TRY((by_blocks ? job_values : job_scalar_values)(work, source, &given));
    TRY((by_blocks ? job_values : job_scalar_values)(work, matrix, &values));
    own_kernel *whole = transposed ? &take_transposed_blocks : &take_blocks;
    return own_launch_over(by_blocks ? whole : &take_scalars, work->device,
                           (int)values->layout.ndim, values->layout.view.shape, work->flags,
                           OWN_ARGS(aj_arg_float(alpha), PATTERN(source), aj_arg_array(given),
                                    aj_arg_float(keep), PATTERN(matrix), aj_arg_array(values)));
}

static aj_status scale(job *work, aj_sparse *matrix, double factor)
{
    aj_array *values = NULL;
    if (factor == 1)
        return AJ_OK;
    TRY(job_values(work, matrix, &values));
    if (factor == 0)
        return aj_array_fill(values, NULL, 0);
    return job_launch(work, &scale_blocks, matrix->slots,
                      OWN_ARGS(aj_arg_float(factor), aj_arg_array(values)));
}

aj_status aj_sparse_scale(aj_sparse *matrix, double factor)
{
    job work = {0};
    TRY(sparse_check(&work, "the matrix", matrix));
    return job_finish(&work, scale(&work, matrix, factor));
}

/* A result that keeps nothing takes its shape from the operands. */
static aj_status take_shape(aj_sparse *result, int64_t rows, int64_t columns, double beta,
                            uint32_t flags)
{
    if (rows == result->rows && columns == result->columns)
        return AJ_OK;
    if (beta == 0 && !(flags & TOPOLOGY_FLAGS))
        return aj_sparse_clear(result, rows, columns, NULL, 0, 0);
    return fail(AJ_ERR_ARGUMENT,
                "the result needs %" PRId64 " by %" PRId64 " blocks, but has %" PRId64
                " by %" PRId64,
                rows, columns, result->rows, result->columns);
}

/* ----------------------------------------------------------------------------------------- sums */

/* The pattern of a matrix that is transposed, or cut into other blocks. */
static aj_status assemble_parts(job *work, aj_sparse *result, const aj_sparse *x, uint32_t flags)
{
    bool transposed = flags & AJ_SPARSE_TRANSPOSE;
    block_shape from = sides_of(x, false);
    block_shape to = sides_of(result, transposed);
    block_shape parts = {(int32_t)parts_of(from.rows, to.rows),
                         (int32_t)parts_of(from.columns, to.columns)};
    int64_t count = x->slots * parts.rows * parts.columns;
    aj_triplets triplets = {.flags = flags & AJ_SPARSE_PADDED};
    if (count >= INT32_MAX)
        return fail(AJ_ERR_ARGUMENT, "a sparse matrix cannot have %" PRId64 " blocks", count);
    TRY(job_integers(work, count, false, &triplets.rows));
    TRY(job_integers(work, count, false, &triplets.columns));
    TRY(job_launch(work, &list_parts, count,
                   OWN_ARGS(PATTERN(x), aj_arg_value(NULL, &from, sizeof from),
                            aj_arg_value(NULL, &to, sizeof to),
                            aj_arg_value(NULL, &parts, sizeof parts), aj_arg_int(transposed),
                            aj_arg_array(triplets.rows), aj_arg_array(triplets.columns))));
    return sparse_assemble(work, result, &triplets);
}

/* `y` may be NULL. */
static aj_status merge_patterns(job *work, aj_sparse *result, const aj_sparse *x,
                                const aj_sparse *y, uint32_t flags)
{
    aj_array *counts = NULL;
    int64_t slots = x->slots + (y ? y->slots : 0);
    int64_t all = result->rows * result->columns;
    TRY(job_integers(work, result->rows + 1, true, &counts));
    TRY(job_launch(work, &merge_two_rows, result->rows,
                   OWN_ARGS(PATTERN(x), PATTERN(y), aj_arg_array(counts))));
    TRY(sparse_lay_out(work, result, counts, y && all < slots ? all : slots, flags));
    return job_launch(work, &merge_two_rows, result->rows,
                      OWN_ARGS(PATTERN(x), PATTERN(y), PATTERN(result)));
}

static aj_status add(job *work, aj_sparse *y, double alpha, const aj_sparse *given, double beta,
                     uint32_t flags)
{
    bool transposed = flags & AJ_SPARSE_TRANSPOSE;
    bool keeps = beta != 0 && !(flags & AJ_SPARSE_MASKED);
    aj_sparse x;
    aj_sparse old;
    TRY(job_matrix_apart_from(work, given, y, flags, &x));
    if (keeps)
        TRY(job_matrix_apart_from(work, y, y, flags, &old));

    block_shape from = sides_of(&x, transposed);
    block_shape to = sides_of(y, false);
    TRY(take_shape(y, (transposed ? x.columns : x.rows) * from.rows / to.rows,
                   (transposed ? x.rows : x.columns) * from.columns / to.columns, beta, flags));
    if (!(flags & AJ_SPARSE_MASKED)) {
        const aj_sparse *pattern = &x;
        aj_sparse moved;
        if (transposed || !have_equal_blocks(y, &x, false)) {
            TRY(assemble_parts(work, y, &x, flags));
            pattern = keeps ? &moved : NULL;
            if (keeps)
                TRY(job_matrix_apart_from(work, y, y, flags, &moved));
        }
        if (pattern)
            TRY(merge_patterns(work, y, pattern, keeps ? &old : NULL, flags));
    }
    if (flags & AJ_SPARSE_NO_VALUES)
        return AJ_OK;

    TRY(sparse_follow_gradient(y, given == y ? NULL : given->values));
    if (keeps)
        TRY(sparse_take(work, y, beta, &old, 0, false));
    double keep = keeps ? 1 : beta;
    return alpha == 0 ? scale(work, y, keep) : sparse_take(work, y, alpha, &x, keep, transposed);
}

static bool side_fits(int64_t blocks, int32_t from, int32_t to)
{
    return (from % to == 0 || to % from == 0) && blocks * from % to == 0;
}

aj_status aj_sparse_add(aj_sparse *y, double alpha, const aj_sparse *x, double beta, uint32_t flags)
{
    job work = {0};
    TRY(sparse_check(&work, "the result", y));
    TRY(sparse_check(&work, "the matrix", x));
    TRY(sparse_check_flags(flags, TOPOLOGY_FLAGS | AJ_SPARSE_NO_VALUES | AJ_SPARSE_TRANSPOSE,
                           __func__));
    block_shape from = sides_of(x, false);
    block_shape to = sides_of(y, false);
    if ((flags & AJ_SPARSE_TRANSPOSE) && !have_equal_blocks(y, x, true))
        return fail(AJ_ERR_ARGUMENT, "the transpose has blocks of %d by %d, but the result has %s",
                    from.columns, from.rows, y->values->type->name);
    if (!(flags & AJ_SPARSE_TRANSPOSE) && (!side_fits(x->rows, from.rows, to.rows) ||
                                           !side_fits(x->columns, from.columns, to.columns)))
        return fail(AJ_ERR_ARGUMENT,
                    "blocks of %s cannot be split or joined into %s: each side must divide the "
                    "other's, and the matrix's",
                    x->values->type->name, y->values->type->name);
    return job_finish(&work, add(&work, y, alpha, x, beta, flags));
}

/* ------------------------------------------------------------------------------------- products */

typedef struct {
    job work;
    aj_sparse x;
    aj_sparse y;
    aj_sparse *z;
    double alpha;
    double beta;
    int64_t slots;
    uint32_t flags;
} product;

/* `old` may be NULL. */
static aj_status find_product_pattern(product *of, const aj_sparse *old)
{
    job *work = &of->work;
    const type *cursor = NULL;
    aj_array *heap = NULL;
    aj_array *counts = NULL;
    TRY(type_of_vector(IR_I32, 3, &cursor));
    TRY(job_array(work, cursor, 1, &of->x.slots, true, &heap));
    TRY(job_integers(work, of->z->rows + 1, true, &counts));
    TRY(job_launch(work, &merge_many_rows, of->z->rows,
                   OWN_ARGS(PATTERN(&of->x), PATTERN(&of->y), PATTERN(old), aj_arg_array(heap),
                            aj_arg_array(counts))));
    TRY(sparse_lay_out(work, of->z, counts, of->slots, of->flags));
    if (of->slots >= 0 && !(of->flags & AJ_SPARSE_PADDED))
        TRY(sparse_report_overflow(work, of->z, counts));
    return job_launch(work, &merge_many_rows, of->z->rows,
                      OWN_ARGS(PATTERN(&of->x), PATTERN(&of->y), PATTERN(old), aj_arg_array(heap),
                               PATTERN(of->z)));
}

static aj_status add_product_values(product *of, double keep)
{
    job *work = &of->work;
    aj_array *left = NULL;
    aj_array *right = NULL;
    aj_array *values = NULL;
    aj_array *sums = NULL;
    TRY(job_values(work, &of->x, &left));
    TRY(job_values(work, &of->y, &right));
    TRY(job_values(work, of->z, &values));
    TRY(job_array(work, values->type, 1, &of->z->slots, true, &sums));
    TRY(job_launch(work, &add_products, of->z->rows,
                   OWN_ARGS(PATTERN(&of->x), aj_arg_array(left), PATTERN(&of->y),
                            aj_arg_array(right), PATTERN(of->z), aj_arg_array(sums))));
    aj_array *result = values;
    if (values->retain_grad) /* as in apply.c */
        TRY(job_copy(work, values, &result));
    TRY(job_launch(work, &blend_blocks, of->z->slots,
                   OWN_ARGS(aj_arg_float(of->alpha), aj_arg_array(sums), aj_arg_float(keep),
                            aj_arg_array(result))));
    return result == values ? AJ_OK : aj_array_copy(values, result);
}

static aj_status multiply(product *of, const aj_sparse *x, const aj_sparse *y)
{
    job *work = &of->work;
    bool keeps = of->beta != 0 && !(of->flags & AJ_SPARSE_MASKED);
    aj_sparse old;
    TRY(job_matrix_apart_from(work, x, of->z, of->flags, &of->x));
    TRY(job_matrix_apart_from(work, y, of->z, of->flags, &of->y));
    if (keeps)
        TRY(job_matrix_apart_from(work, of->z, of->z, of->flags, &old));
    TRY(take_shape(of->z, of->x.rows, of->y.columns, of->beta, of->flags));
    if (!(of->flags & AJ_SPARSE_MASKED))
        TRY(find_product_pattern(of, keeps ? &old : NULL));

    TRY(sparse_follow_gradient(of->z, x->values));
    TRY(sparse_follow_gradient(of->z, y->values));
    if (keeps)
        TRY(sparse_take(work, of->z, of->beta, &old, 0, false));
    double keep = keeps ? 1 : of->beta;
    return of->alpha == 0 ? scale(work, of->z, keep) : add_product_values(of, keep);
}

aj_status aj_sparse_multiply(aj_sparse *z, double alpha, const aj_sparse *x, const aj_sparse *y,
                             double beta, int64_t slots, uint32_t flags)
{
    product of = {.z = z, .alpha = alpha, .beta = beta, .slots = slots, .flags = flags};
    TRY(sparse_check(&of.work, "the result", z));
    TRY(sparse_check(&of.work, "the left matrix", x));
    TRY(sparse_check(&of.work, "the right matrix", y));
    TRY(sparse_check_flags(flags, TOPOLOGY_FLAGS, __func__));
    const type *left = x->values->type;
    const type *right = y->values->type;
    const type *result = z->values->type;
    if (left->scalar != right->scalar || left->scalar != result->scalar ||
        block_shape_of(left).columns != block_shape_of(right).rows ||
        block_shape_of(left).rows != block_shape_of(result).rows ||
        block_shape_of(right).columns != block_shape_of(result).columns)
        return fail(AJ_ERR_ARGUMENT, "blocks of %s times blocks of %s do not give %s", left->name,
                    right->name, result->name);
    if (x->columns != y->rows)
        return fail(AJ_ERR_ARGUMENT,
                    "the left matrix has %" PRId64 " columns of blocks, but the right has %" PRId64
                    " rows",
                    x->columns, y->rows);
    return job_finish(&of.work, multiply(&of, x, y));
}
