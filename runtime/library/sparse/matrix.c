/* A sparse matrix's life and storage. */
#include "runtime/library/sparse/matrix.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/op/elements.h"
#include "support/abi.h"

enum {
    LONGEST_MATRIX_NAME = 48
};

static own_kernel list_rows = OWN_KERNEL("sparse_pattern.aj", "list_rows");
static own_kernel take_capacities = OWN_KERNEL("sparse_pattern.aj", "take_capacities");
static own_kernel fit_padded_rows = OWN_KERNEL("sparse_pattern.aj", "fit_padded_rows");
static own_kernel report_overflow = OWN_KERNEL("sparse_pattern.aj", "report_overflow");
static own_kernel copy_offsets = OWN_KERNEL("sparse_pattern.aj", "copy_offsets");
static own_kernel make_diagonal = OWN_KERNEL("sparse_pattern.aj", "make_diagonal");
static own_kernel take_diagonal = OWN_KERNEL("sparse_values.aj", "take_diagonal");

/* --------------------------------------------------------------------------------------- checks */

static aj_status check_count(int64_t count, const char *what)
{
    if (count < 0 || count >= INT32_MAX)
        return fail(AJ_ERR_ARGUMENT, "a sparse matrix has from 0 to %d %s, not %" PRId64,
                    INT32_MAX - 1, what, count);
    return AJ_OK;
}

static aj_status check_shape(const type *block, int64_t rows, int64_t columns)
{
    bool is_number = ir_is_float(block->scalar) || ir_is_integer(block->scalar);
    if (!is_number || (block->kind != TYPE_SCALAR && block->kind != TYPE_MATRIX))
        return fail(AJ_ERR_TYPE, "the blocks of a sparse matrix are numbers or matrices, not %s",
                    block->name);
    TRY(check_count(rows, "rows"));
    TRY(check_count(columns, "columns"));
    TRY(check_count(rows * block_shape_of(block).rows, "rows of scalars"));
    return check_count(columns * block_shape_of(block).columns, "columns of scalars");
}

static aj_status check_part(const job *work, const char *name, const char *part,
                            const aj_array *array, int64_t least, unsigned needs)
{
    if (!array)
        return fail(AJ_ERR_ARGUMENT, "%s has no %s", name, part);
    aj_status status = check_operand(work, part, array, NEEDS_ONE_AXIS | needs);
    if (status != AJ_OK)
        return fail(status, "in %s, the array of %s", name, aj_last_error());
    if (array->layout.count < least || !array->layout.dense)
        return fail(AJ_ERR_ARGUMENT,
                    "%s needs a contiguous array of %" PRId64
                    " %s or more, but has one of %" PRId64,
                    name, least, part, array->layout.count);
    return AJ_OK;
}

aj_status sparse_check(job *work, const char *name, const aj_sparse *matrix)
{
    if (!matrix || matrix->size < sizeof *matrix || !matrix->values)
        return fail(AJ_ERR_ARGUMENT, "%s is not a sparse matrix from aj_sparse_create()", name);
    TRY(abi_read(&(aj_sparse){0}, sizeof *matrix, matrix, "aj_sparse"));
    TRY(abi_check_flags(matrix->flags, 0, "aj_sparse"));
    work->device = work->device ? work->device : matrix->values->device;
    TRY(check_shape(matrix->values->type, matrix->rows, matrix->columns));
    TRY(check_count(matrix->slots, "slots"));
    TRY(check_part(work, name, "offsets", matrix->offsets, matrix->rows + 1, NEEDS_I32));
    TRY(check_part(work, name, "columns", matrix->indices, matrix->slots, NEEDS_I32));
    TRY(check_part(work, name, "values", matrix->values, matrix->slots, 0));
    if (matrix->row_counts)
        TRY(check_part(work, name, "row counts", matrix->row_counts, matrix->rows, NEEDS_I32));
    return matrix->status ? check_part(work, name, "statuses", matrix->status, 1, NEEDS_I32)
                          : AJ_OK;
}

aj_status sparse_check_flags(uint32_t flags, uint32_t known, const char *caller)
{
    if ((flags & TOPOLOGY_FLAGS) == TOPOLOGY_FLAGS)
        return fail(AJ_ERR_ARGUMENT, "%s: a result cannot be both masked and padded", caller);
    return abi_check_flags(flags, known, caller);
}

/* ------------------------------------------------------------------------- as kernels take them */

aj_arg pattern_argument(const aj_sparse *matrix, sparse_pattern *room)
{
    if (matrix)
        *room = (sparse_pattern){matrix->offsets, matrix->row_counts, matrix->indices,
                                 (int32_t)matrix->rows, (int32_t)matrix->columns};
    return aj_arg_value("struct _Pattern { offsets: i32[], row_counts: i32[], columns: i32[], "
                        "row_count: i32, column_count: i32 }",
                        room, sizeof *room);
}

block_shape block_shape_of(const type *block)
{
    return block->kind == TYPE_MATRIX
               ? (block_shape){(int32_t)block->shape[0], (int32_t)block->shape[1]}
               : (block_shape){1, 1};
}

static aj_status type_of_block(ir_type scalar, block_shape shape, const type **out)
{
    char spelling[LONGEST_MATRIX_NAME];
    (void)snprintf(spelling, sizeof spelling, "mat<%d, %d, %s>", shape.rows, shape.columns,
                   ir_type_name(scalar));
    return type_parse(spelling, out);
}

aj_status job_blocks(job *work, aj_array *array, block_shape shape, aj_array **out)
{
    const type *block = NULL;
    TRY(type_of_block(array->type->scalar, shape, &block));
    if (!array->layout.dense || !gradient_is_congruent(array))
        TRY(job_copy(work, array, &array));
    int64_t count = array->layout.count * array->type->leaf_count / block->leaf_count;
    return job_view(work, array, block, 0, 1, &count, NULL, out);
}

aj_status job_values(job *work, const aj_sparse *matrix, aj_array **out)
{
    const type *given = matrix->values->type;
    const type *block = NULL;
    TRY(type_of_block(given->scalar, block_shape_of(given), &block));
    return job_view(work, matrix->values, block, 0, 1, &matrix->slots, NULL, out);
}

aj_status job_first(job *work, aj_array *array, int64_t count, aj_array **out)
{
    return job_view(work, array, array->type, 0, 1, &count, array->layout.view.strides, out);
}

aj_status job_integers(job *work, int64_t count, bool zeroed, aj_array **out)
{
    return job_scalars(work, IR_I32, 1, &count, zeroed, out);
}

aj_status job_matrix_apart_from(job *work, const aj_sparse *matrix, const aj_sparse *written,
                                uint32_t flags, aj_sparse *out)
{
    aj_array *const others[] = {written->values, written->offsets, written->row_counts,
                                written->indices};
    *out = *matrix;
    aj_array **parts[] = {&out->values, &out->offsets, &out->row_counts, &out->indices};
    for (size_t i = 0; i < (flags & AJ_SPARSE_MASKED ? 1 : COUNT_OF(parts)); i++) {
        if (*parts[i] && others[i] &&
            (*parts[i] == others[i] || arrays_overlap(*parts[i], others[i])))
            TRY(job_copy(work, *parts[i], parts[i]));
    }
    return AJ_OK;
}

/* -------------------------------------------------------------------------------------- storage */

/* Replaces an array of the matrix if it is missing or too short. The new one is zero, or starts
 * with the old one's elements if they are `kept`. */
static aj_status grow(aj_device *device, aj_array **array, int64_t count, bool kept)
{
    aj_array *old = *array;
    if (old && old->layout.count >= count)
        return AJ_OK;
    aj_array *grown = NULL;
    aj_array *start = NULL;
    uint32_t flags = old && old->grad ? AJ_REQUIRES_GRAD : 0;
    aj_status status =
        aj_array_create(device, old ? old->type->spelling : "i32", 1, &count, flags, &grown);
    if (status == AJ_OK && kept && old && old->layout.count)
        status = array_part(grown, 0, old->layout.count, &start);
    if (start)
        status = aj_array_copy(start, old);
    aj_array_release(start);
    aj_array_release(status == AJ_OK ? old : grown);
    *array = status == AJ_OK ? grown : old;
    return status;
}

static aj_status reserve(aj_sparse *matrix, int64_t slots, bool kept)
{
    TRY(check_count(slots, "slots"));
    TRY(grow(matrix->values->device, &matrix->indices, slots, kept));
    return grow(matrix->values->device, &matrix->values, slots, kept);
}

aj_status aj_sparse_create(aj_device *device, const char *block, int64_t rows, int64_t columns,
                           aj_sparse *out)
{
    REQUIRE(out);
    *out = (aj_sparse){.size = sizeof *out, .rows = rows, .columns = columns};
    aj_status status = aj_array_create(device, block, 1, &out->slots, 0, &out->values);
    if (status == AJ_OK)
        status = check_shape(out->values->type, rows, columns);
    if (status == AJ_OK)
        status = grow(device, &out->indices, 0, false);
    if (status == AJ_OK)
        status = grow(device, &out->offsets, rows + 1, false);
    if (status != AJ_OK)
        aj_sparse_release(out);
    return status;
}

void aj_sparse_release(aj_sparse *matrix)
{
    if (!matrix)
        return;
    aj_array_release(matrix->offsets);
    aj_array_release(matrix->row_counts);
    aj_array_release(matrix->indices);
    aj_array_release(matrix->values);
    aj_array_release(matrix->status);
    *matrix = (aj_sparse){.size = sizeof *matrix};
}

aj_status aj_sparse_reserve(aj_sparse *matrix, int64_t slots)
{
    REQUIRE(matrix);
    int64_t in_use = matrix->slots; /* the caller may have raised it already */
    matrix->slots = 0;
    aj_status status = sparse_check(&(job){0}, "the matrix", matrix);
    matrix->slots = in_use;
    return status == AJ_OK ? reserve(matrix, slots, true) : status;
}

static aj_status read_integer(aj_array *array, int64_t index, int64_t *out)
{
    aj_array *element = NULL;
    int32_t value = 0;
    aj_status status = array_part(array, index, 1, &element);
    if (status == AJ_OK)
        status = aj_array_read(element, &value, sizeof value);
    aj_array_release(element);
    *out = status == AJ_OK ? value : *out;
    return status;
}

aj_status aj_sparse_count(aj_sparse *matrix)
{
    TRY(aj_sparse_reserve(matrix, 0));
    return read_integer(matrix->offsets, matrix->rows, &matrix->slots);
}

aj_status sparse_follow_gradient(aj_sparse *matrix, const aj_array *source)
{
    if (!source || !source->grad || matrix->values->grad || !type_has_floats(matrix->values->type))
        return AJ_OK;
    aj_array *gradient = NULL;
    TRY(array_like(matrix->values, matrix->values->device, true, &gradient));
    aj_status status = aj_array_set_grad(matrix->values, gradient);
    aj_array_release(gradient);
    return status;
}

/* ------------------------------------------------------------------------------ laying out rows */

static aj_status make_compact(aj_sparse *matrix, int64_t slots)
{
    TRY(reserve(matrix, slots, false));
    TRY(grow(matrix->values->device, &matrix->offsets, matrix->rows + 1, false));
    aj_array_release(matrix->row_counts);
    matrix->row_counts = NULL;
    matrix->slots = slots;
    return AJ_OK;
}

aj_status sparse_lay_out(job *work, aj_sparse *matrix, aj_array *counts, int64_t slots,
                         uint32_t flags)
{
    if (flags & AJ_SPARSE_PADDED) {
        TRY(grow(work->device, &matrix->row_counts, matrix->rows, false));
        TRY(grow(work->device, &matrix->status, 1, false));
        TRY(job_launch(work, &fit_padded_rows, matrix->rows,
                       OWN_ARGS(aj_arg_array(counts), aj_arg_array(matrix->offsets),
                                aj_arg_array(matrix->row_counts), aj_arg_array(matrix->status))));
        return scan_array(counts, counts, false, work->flags);
    }
    TRY(scan_array(counts, counts, false, work->flags));
    if (slots < 0 && aj_is_capturing())
        return fail(AJ_ERR_STATE, "a graph cannot wait to learn how many blocks a sparse matrix "
                                  "gets; give a bound (max_new_nnz or nnz_capacity in Python)");
    if (slots < 0)
        TRY(read_integer(counts, matrix->rows, &slots));
    TRY(make_compact(matrix, slots));
    return job_launch(
        work, &copy_offsets, matrix->rows + 1,
        OWN_ARGS(aj_arg_array(counts), aj_arg_int(slots), aj_arg_array(matrix->offsets)));
}

aj_status sparse_report_overflow(job *work, aj_sparse *matrix, aj_array *prefix_sums)
{
    TRY(grow(work->device, &matrix->status, 1, false));
    return job_launch(work, &report_overflow, 1,
                      OWN_ARGS(aj_arg_array(prefix_sums), aj_arg_int(matrix->slots),
                               aj_arg_array(matrix->status)));
}

static aj_status pad_rows(job *work, aj_sparse *matrix, int64_t old_rows, aj_array *capacities,
                          int64_t slots)
{
    aj_array *counts = NULL;
    if (capacities) {
        TRY(job_integers(work, matrix->rows + 1, true, &counts));
        TRY(job_launch(work, &take_capacities, matrix->rows,
                       OWN_ARGS(aj_arg_array(capacities), aj_arg_array(counts))));
        TRY(sparse_lay_out(work, matrix, counts, slots, 0));
    } else if (matrix->rows > old_rows) {
        TRY(job_first(work, matrix->offsets, old_rows + 1, &counts));
        TRY(job_copy(work, counts, &counts));
        TRY(grow(work->device, &matrix->offsets, matrix->rows + 1, false));
        TRY(job_launch(work, &copy_offsets, matrix->rows + 1,
                       OWN_ARGS(aj_arg_array(counts), aj_arg_int(matrix->slots),
                                aj_arg_array(matrix->offsets))));
    }
    TRY(grow(work->device, &matrix->row_counts, matrix->rows, false));
    return aj_array_fill(matrix->row_counts, NULL, 0);
}

static aj_status clear(job *work, aj_sparse *matrix, int64_t old_rows, aj_array *capacities,
                       int64_t slots, uint32_t flags)
{
    if (flags & AJ_SPARSE_MASKED)
        return aj_array_fill(matrix->values, NULL, 0);
    if (flags & AJ_SPARSE_PADDED) {
        TRY(pad_rows(work, matrix, old_rows, capacities, slots));
    } else {
        TRY(make_compact(matrix, 0));
        TRY(aj_array_fill(matrix->offsets, NULL, 0));
    }
    return slots > 0 ? reserve(matrix, slots, false) : AJ_OK;
}

aj_status aj_sparse_clear(aj_sparse *matrix, int64_t rows, int64_t columns, aj_array *capacities,
                          int64_t slots, uint32_t flags)
{
    job work = {0};
    TRY(sparse_check(&work, "the matrix", matrix));
    TRY(sparse_check_flags(flags, TOPOLOGY_FLAGS, __func__));
    TRY(check_shape(matrix->values->type, rows, columns));
    if ((flags & AJ_SPARSE_MASKED) && (rows != matrix->rows || columns != matrix->columns))
        return fail(AJ_ERR_ARGUMENT, "a masked matrix keeps its blocks, and so its shape");
    if (capacities) {
        TRY(check_operand(&work, "the array of capacities", capacities,
                          NEEDS_ONE_AXIS | NEEDS_I32));
        if (!(flags & AJ_SPARSE_PADDED) || capacities->layout.count != rows)
            return fail(AJ_ERR_ARGUMENT,
                        "capacities are for a padded matrix, and one for each of its %" PRId64
                        " rows",
                        rows);
    }
    int64_t old_rows = matrix->rows;
    matrix->rows = rows;
    matrix->columns = columns;
    return job_finish(&work, clear(&work, matrix, old_rows, capacities, slots, flags));
}

/* --------------------------------------------------------------------------- rows and diagonals */

aj_status aj_sparse_list_rows(const aj_sparse *matrix, aj_array *rows)
{
    REQUIRE(rows);
    job work = {0};
    TRY(sparse_check(&work, "the matrix", matrix));
    TRY(check_part(&work, "the output", "rows", rows, matrix->slots, NEEDS_I32 | NEEDS_WRITABLE));
    return job_launch(&work, &list_rows, matrix->slots,
                      OWN_ARGS(PATTERN(matrix), aj_arg_array(rows)));
}

static int64_t diagonal_length(const aj_sparse *matrix)
{
    return matrix->rows < matrix->columns ? matrix->rows : matrix->columns;
}

static aj_status check_diagonal(const job *work, const aj_sparse *matrix, const aj_array *diagonal)
{
    TRY(check_operand(work, "the diagonal", diagonal, NEEDS_ONE_AXIS));
    if (diagonal->type != matrix->values->type || diagonal->layout.count < diagonal_length(matrix))
        return fail(AJ_ERR_ARGUMENT,
                    "the diagonal needs %" PRId64 " elements of %s, but has %" PRId64 " of %s",
                    diagonal_length(matrix), matrix->values->type->name, diagonal->layout.count,
                    diagonal->type->name);
    return AJ_OK;
}

aj_status aj_sparse_get_diagonal(const aj_sparse *matrix, aj_array *diagonal)
{
    REQUIRE(diagonal);
    job work = {0};
    aj_array *values = NULL;
    TRY(sparse_check(&work, "the matrix", matrix));
    TRY(check_diagonal(&work, matrix, diagonal));
    aj_status status = job_apart_from(&work, matrix->values, diagonal, &values);
    if (status == AJ_OK)
        status =
            job_launch(&work, &take_diagonal, diagonal_length(matrix),
                       OWN_ARGS(PATTERN(matrix), aj_arg_array(values), aj_arg_array(diagonal)));
    return job_finish(&work, status);
}

static aj_status set_diagonal(job *work, aj_sparse *matrix, aj_array *diagonal)
{
    int64_t length = diagonal_length(matrix);
    aj_array *values = NULL;
    TRY(make_compact(matrix, length));
    TRY(sparse_follow_gradient(matrix, diagonal));
    TRY(job_launch(work, &make_diagonal, matrix->rows + 1,
                   OWN_ARGS(aj_arg_int(length), aj_arg_array(matrix->offsets),
                            aj_arg_array(matrix->indices))));
    TRY(job_first(work, matrix->values, length, &values));
    if (!diagonal)
        return aj_array_fill(values, NULL, 0);
    TRY(job_first(work, diagonal, length, &diagonal));
    return aj_array_copy(values, diagonal);
}

aj_status aj_sparse_set_diagonal(aj_sparse *matrix, aj_array *diagonal)
{
    job work = {0};
    TRY(sparse_check(&work, "the matrix", matrix));
    if (diagonal)
        TRY(check_diagonal(&work, matrix, diagonal));
    return job_finish(&work, set_diagonal(&work, matrix, diagonal));
}
