/* Preconditioners: see builtins/kernels/precondition.aj. */
#include "runtime/library/sparse/matrix.h"
#include "support/abi.h"

enum {
    WIDEST_ROW = 32
};

static own_kernel invert_scalars = OWN_KERNEL("precondition.aj", "invert_scalars");
static own_kernel invert_blocks = OWN_KERNEL("precondition.aj", "invert_blocks");
static own_kernel factor_rows = OWN_KERNEL("precondition.aj", "factor_rows");

static aj_status check_square(const aj_array *values, int64_t rows, int64_t columns)
{
    block_shape sides = block_shape_of(values->type);
    if (!ir_is_float(values->type->scalar))
        return fail(AJ_ERR_TYPE, "a preconditioner needs floats, not %s", values->type->name);
    if (sides.rows != sides.columns || rows != columns)
        return fail(AJ_ERR_ARGUMENT, "a preconditioner needs a square matrix with square blocks");
    return AJ_OK;
}

static aj_status find_diagonal(job *work, const aj_operator *matrix, aj_array **out)
{
    const aj_sparse *sparse = matrix->sparse;
    aj_array *dense = matrix->dense;
    if (sparse) {
        TRY(sparse_check(work, "the matrix", sparse));
        TRY(check_square(sparse->values, sparse->rows, sparse->columns));
        TRY(job_array(work, sparse->values->type, 1, &sparse->rows, false, out));
        return aj_sparse_get_diagonal(sparse, *out);
    }
    if (!dense || dense->layout.ndim > 2)
        return fail(AJ_ERR_ARGUMENT, "a preconditioner needs a sparse, diagonal or dense matrix");
    const ir_array *where = &dense->layout.view;
    work->device = dense->device;
    TRY(check_square(dense, where->shape[0], where->shape[dense->layout.ndim - 1]));
    int64_t stride = where->strides[0] + where->strides[1];
    return job_view(work, dense, dense->type, 0, 1, where->shape, &stride, out);
}

static aj_status invert_diagonal(job *work, const aj_operator *matrix, aj_preconditioner_kind kind,
                                 aj_array **out)
{
    aj_array *blocks = NULL;
    TRY(find_diagonal(work, matrix, &blocks));
    block_shape sides = block_shape_of(blocks->type);
    TRY(job_blocks(work, blocks, sides, &blocks));
    bool whole = kind >= AJ_BLOCK_JACOBI && sides.rows > 1;
    const type *inverse = blocks->type;
    if (!whole)
        TRY(type_of_vector(blocks->type->scalar, (uint32_t)sides.rows, &inverse));
    TRY(aj_array_create(work->device, inverse->spelling, 1, &blocks->layout.count, 0, out));
    return own_launch(whole ? &invert_blocks : &invert_scalars, work->device, blocks->layout.count,
                      AJ_LAUNCH_UNRECORDED,
                      OWN_ARGS(aj_arg_int(kind), aj_arg_array(blocks), aj_arg_array(*out)));
}

aj_status aj_jacobi(const aj_operator *matrix, aj_preconditioner_kind kind, aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(matrix);
    if ((unsigned)kind > AJ_BLOCK_JACOBI_DEFINITE)
        return fail(AJ_ERR_ARGUMENT, "%d is no aj_preconditioner_kind", (int)kind);
    job work = {0};
    return job_finish_making(&work, invert_diagonal(&work, matrix, kind, out), out);
}

static aj_status factor(job *work, const aj_sparse *matrix, int row_size, aj_sparse *scalars,
                        aj_sparse *out)
{
    ir_type scalar = matrix->values->type->scalar;
    TRY(aj_sparse_create(work->device, "f64", 0, 0, scalars));
    TRY(aj_sparse_add(scalars, 1, matrix, 0, 0));

    int64_t shape[] = {scalars->rows, row_size};
    aj_triplets triplets = {.size = sizeof triplets};
    aj_array **parts[] = {&triplets.rows, &triplets.columns, &triplets.values};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        TRY(job_scalars(work, parts[i] == &triplets.values ? scalar : IR_I32, 2, shape, true,
                        parts[i]));
    TRY(own_launch(&factor_rows, work->device, scalars->rows, AJ_LAUNCH_UNRECORDED,
                   OWN_ARGS(PATTERN(scalars), aj_arg_array(scalars->values),
                            aj_arg_array(triplets.rows), aj_arg_array(triplets.columns),
                            aj_arg_array(triplets.values))));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        TRY(job_view(work, *parts[i], (*parts[i])->type, 0, 1, &(*parts[i])->layout.count, NULL,
                     parts[i]));
    TRY(aj_sparse_create(work->device, ir_type_name(scalar), scalars->rows, scalars->rows, out));
    return aj_sparse_assemble(out, &triplets);
}

aj_status aj_inverse_factor(const aj_sparse *matrix, int row_size, aj_sparse *out)
{
    REQUIRE(out);
    *out = (aj_sparse){.size = sizeof *out};
    job work = {0};
    TRY(sparse_check(&work, "the matrix", matrix));
    TRY(check_square(matrix->values, matrix->rows, matrix->columns));
    if (row_size < 1 || row_size > WIDEST_ROW)
        return fail(AJ_ERR_ARGUMENT, "a row of an inverse factor has from 1 to %d scalars, not %d",
                    WIDEST_ROW, row_size);
    aj_sparse scalars = {0};
    aj_status status = job_finish(&work, factor(&work, matrix, row_size, &scalars, out));
    aj_sparse_release(&scalars);
    if (status != AJ_OK)
        aj_sparse_release(out);
    return status;
}
