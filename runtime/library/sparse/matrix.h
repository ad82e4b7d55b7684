/* What the operations on sparse matrices share: checks, storage, and the forms that kernels take.
 */
#pragma once

#include "runtime/library/algorithms/operands.h"

enum {
    TOPOLOGY_FLAGS = AJ_SPARSE_MASKED | AJ_SPARSE_PADDED
};

/* _Pattern, in builtins/library/sparse.aj. One that is all zero has no blocks. */
typedef struct {
    aj_array *offsets;
    aj_array *row_counts;
    aj_array *columns;
    int32_t row_count;
    int32_t column_count;
} sparse_pattern;

typedef struct {
    int32_t rows;
    int32_t columns;
} block_shape;

/* `name` starts the message. This also sets the job's device, if it has none. */
aj_status sparse_check(job *work, const char *name, const aj_sparse *matrix);
aj_status sparse_check_flags(uint32_t flags, uint32_t known, const char *caller);

/* The argument points into `room`. A NULL matrix has no blocks. */
aj_arg pattern_argument(const aj_sparse *matrix, sparse_pattern *room);
#define PATTERN(matrix) pattern_argument((matrix), &(sparse_pattern){0})

block_shape block_shape_of(const type *block);

/* The scalars of an array in row-major order, as a 1D array of matrices of that shape. That takes a
 * copy if they are not in line. */
aj_status job_blocks(job *work, aj_array *array, block_shape shape, aj_array **out);

/* The values of the matrix's slots, as matrices. */
aj_status job_values(job *work, const aj_sparse *matrix, aj_array **out);

/* The first `count` elements of a 1D array. */
aj_status job_first(job *work, aj_array *array, int64_t count, aj_array **out);
aj_status job_integers(job *work, int64_t count, bool zeroed, aj_array **out);

/* A matrix with the blocks of `matrix`, which a change of `written` under those flags leaves alone.
 * The job owns its arrays. */
aj_status job_matrix_apart_from(job *work, const aj_sparse *matrix, const aj_sparse *written,
                                uint32_t flags, aj_sparse *out);

/* Gives the matrix's values a gradient if `source`, which may be NULL, has one. */
aj_status sparse_follow_gradient(aj_sparse *matrix, const aj_array *source);

/* Gives the rows room for `counts` blocks, which ends in one more zero and is replaced by its
 * prefix sums. Compact rows get `slots` in all, or if that is negative what they need, which waits.
 */
aj_status sparse_lay_out(job *work, aj_sparse *matrix, aj_array *counts, int64_t slots,
                         uint32_t flags);

/* Reports it if those prefix sums were more than the compact matrix has slots. */
aj_status sparse_report_overflow(job *work, aj_sparse *matrix, aj_array *prefix_sums);

/* aj_sparse_assemble(), unchecked. */
aj_status sparse_assemble(job *work, aj_sparse *matrix, const aj_triplets *triplets);
