/* Sparse matrices from triplets: sort them by row and column, and make a block of each run. */
#include <inttypes.h>
#include <limits.h>

#include "runtime/library/sparse/matrix.h"
#include "runtime/op/modes.h"
#include "support/abi.h"
#include "support/pool.h"

enum {
    ITEM_BITS = 64,
    TRIPLETS_PER_BUCKET = 4096, /* and their spare room fit in a core's cache */
    MOST_BUCKETS = 1024,        /* each is a stream of writes */
    LEAST_TRIPLETS_PER_THREAD = 8192,
    THREADS_PER_WORKER = 4,

    /* A copy of the values in their order pays where they are small and outgrow the caches. */
    MOST_BYTES_OF_SORTED_BLOCK = 16,
    LEAST_BYTES_OF_SORTED_VALUES = 8 << 20
};

/* Bits, in the kernels. */
typedef struct {
    int32_t row;
    int32_t column;
    int32_t triplet;
} item_bits;

static own_kernel list_keys = OWN_KERNEL("sparse_triplets.aj", "list_keys");
static own_kernel count_buckets = OWN_KERNEL("sparse_triplets.aj", "count_buckets");
static own_kernel start_buckets = OWN_KERNEL("sparse_triplets.aj", "start_buckets");
static own_kernel fill_buckets = OWN_KERNEL("sparse_triplets.aj", "fill_buckets");
static own_kernel sort_buckets = OWN_KERNEL("sparse_triplets.aj", "sort_buckets");
static own_kernel place_rows = OWN_KERNEL("sparse_triplets.aj", "place_rows");
static own_kernel make_keys = OWN_KERNEL("sparse_triplets.aj", "make_keys");
static own_kernel count_runs = OWN_KERNEL("sparse_triplets.aj", "count_runs");
static own_kernel place_runs = OWN_KERNEL("sparse_triplets.aj", "place_runs");
static own_kernel list_slots = OWN_KERNEL("sparse_triplets.aj", "list_slots");
static own_kernel sort_triplets = OWN_KERNEL("sparse_values.aj", "sort_triplets");
static own_kernel gather_triplets = OWN_KERNEL("sparse_values.aj", "gather_triplets");
static own_kernel scatter_triplets = OWN_KERNEL("sparse_values.aj", "scatter_triplets");

static uint32_t bits_for(int64_t largest)
{
    uint32_t bits = 1;
    while (largest >> bits)
        bits++;
    return bits;
}

/* For a parameter that takes a bool in the place of an array. */
static aj_arg array_or_none(aj_array *array)
{
    static const bool none = false;
    return array ? aj_arg_array(array) : aj_arg_value("bool", &none, sizeof none);
}

static aj_arg pruned_values(const aj_triplets *given)
{
    return array_or_none(given->flags & AJ_SPARSE_PRUNE ? given->values : NULL);
}

static int64_t clamped(int64_t value, int64_t least, int64_t most)
{
    return value < least ? least : value > most ? most : value;
}

/* A bucket has a power of two of rows, and no more than an item has bits left for. */
static item_bits choose_bits(const aj_sparse *matrix, int64_t count)
{
    int64_t buckets = clamped(count / TRIPLETS_PER_BUCKET, 1, MOST_BUCKETS);
    item_bits bits = {.column = (int32_t)bits_for(matrix->columns ? matrix->columns - 1 : 0),
                      .triplet = (int32_t)bits_for(count ? count - 1 : 0)};
    while (buckets << bits.row < matrix->rows && bits.row + bits.column + bits.triplet < ITEM_BITS)
        bits.row++;
    return bits;
}

static aj_status sort_in_buckets(job *work, aj_sparse *matrix, const aj_triplets *given)
{
    int64_t count = given->rows->layout.count;
    int32_t shape[] = {(int32_t)matrix->rows, (int32_t)matrix->columns};
    item_bits widths = choose_bits(matrix, count);
    aj_arg bits = aj_arg_value(NULL, &widths, sizeof widths);
    int64_t buckets = parts_of(matrix->rows, INT64_C(1) << widths.row);
    int64_t threads = clamped(count / (LEAST_TRIPLETS_PER_THREAD + buckets), 1,
                              (int64_t)pool_size() * THREADS_PER_WORKER);
    aj_array *keys = NULL;
    aj_array *cursors = NULL;
    aj_array *starts = NULL;
    aj_array *items = NULL;
    TRY(job_scalars(work, IR_U64, 1, &count, false, &keys));
    TRY(job_scalars(work, IR_I32, 2, (int64_t[]){threads, buckets + 1}, true, &cursors));
    TRY(job_integers(work, buckets + 1, false, &starts));
    TRY(job_scalars(work, IR_U64, 1, &count, false, &items));
    TRY(job_launch(work, &list_keys, count,
                   OWN_ARGS(aj_arg_array(given->rows), aj_arg_array(given->columns),
                            pruned_values(given), aj_arg_array(given->count),
                            aj_arg_value(NULL, shape, sizeof shape), bits, aj_arg_int(buckets),
                            aj_arg_array(keys))));
    TRY(job_launch(work, &count_buckets, threads,
                   OWN_ARGS(aj_arg_array(keys), bits, aj_arg_array(cursors))));
    TRY(job_launch(work, &start_buckets, 1, OWN_ARGS(aj_arg_array(cursors), aj_arg_array(starts))));
    TRY(job_launch(work, &fill_buckets, threads,
                   OWN_ARGS(aj_arg_array(keys), bits, aj_arg_array(cursors), aj_arg_array(items))));

    aj_array *counts = NULL;
    TRY(job_integers(work, matrix->rows + 1, true, &counts));
    TRY(job_launch(work, &sort_buckets, threads,
                   OWN_ARGS(aj_arg_array(starts), aj_arg_int(threads), bits, aj_arg_array(items),
                            aj_arg_array(keys), aj_arg_array(given->order), aj_arg_array(counts))));
    TRY(sparse_lay_out(work, matrix, counts, count, given->flags));
    return job_launch(work, &place_rows, matrix->rows,
                      OWN_ARGS(aj_arg_array(starts), bits, aj_arg_array(items),
                               aj_arg_array(counts), PATTERN(matrix), aj_arg_array(given->ends)));
}

static aj_status sort_by_keys(job *work, aj_sparse *matrix, const aj_triplets *given)
{
    int64_t count = given->rows->layout.count;
    int32_t shape[] = {(int32_t)matrix->rows, (int32_t)matrix->columns};
    uint32_t column_bits = bits_for(matrix->columns ? matrix->columns - 1 : 0);
    uint32_t key_bits = bits_for(matrix->rows) + column_bits;
    ir_type key = key_bits <= sizeof(uint32_t) * CHAR_BIT ? IR_U32 : IR_U64;
    aj_array *keys = NULL;
    aj_array *sorted = NULL;
    TRY(job_scalars(work, key, 1, &count, false, &keys));
    TRY(job_scalars(work, key, 1, &count, false, &sorted));
    TRY(job_launch(work, &make_keys, count,
                   OWN_ARGS(aj_arg_array(given->rows), aj_arg_array(given->columns),
                            pruned_values(given), aj_arg_array(given->count),
                            aj_arg_value(NULL, shape, sizeof shape), aj_arg_int(column_bits),
                            aj_arg_array(keys))));
    TRY(sort_indices(keys, key_bits, sorted, given->order, work->flags));

    aj_array *runs = NULL;
    aj_array *counts = NULL;
    TRY(job_integers(work, count, false, &runs));
    TRY(job_integers(work, matrix->rows + 1, true, &counts));
    TRY(job_launch(work, &count_runs, count,
                   OWN_ARGS(aj_arg_array(sorted), aj_arg_int(matrix->rows), aj_arg_int(column_bits),
                            aj_arg_array(runs), aj_arg_array(counts))));
    TRY(scan_array(runs, runs, true, work->flags));
    TRY(sparse_lay_out(work, matrix, counts, count, given->flags));
    return job_launch(work, &place_runs, count,
                      OWN_ARGS(aj_arg_array(sorted), aj_arg_int(column_bits), aj_arg_array(runs),
                               aj_arg_array(counts), PATTERN(matrix), aj_arg_array(given->ends)));
}

static bool waits_on_memory(const job *work, const aj_array *values)
{
    int64_t block_bytes = values->type->size;
    return !job_wants_many_threads(work) && block_bytes <= MOST_BYTES_OF_SORTED_BLOCK &&
           values->layout.count * block_bytes >= LEAST_BYTES_OF_SORTED_VALUES;
}

static aj_status gather(job *work, aj_sparse *matrix, const aj_triplets *given)
{
    aj_array *order = given->order;
    aj_array *terms = given->values;
    aj_array *values = NULL;
    TRY(sparse_follow_gradient(matrix, given->values));
    TRY(job_values(work, matrix, &values));

    /* The copy's adjoint would cost more than the copy saves. */
    bool is_differentiated = false;
    TRY(modes_differentiate(given->values, &is_differentiated));
    if (!is_differentiated && waits_on_memory(work, given->values)) {
        int64_t count = order->layout.count;
        TRY(job_array(work, given->values->type, 1, &count, false, &terms));
        TRY(job_launch(
            work, &sort_triplets, count,
            OWN_ARGS(aj_arg_array(order), aj_arg_array(given->values), aj_arg_array(terms))));
        order = NULL;
    }
    return job_launch(work, &gather_triplets, matrix->slots,
                      OWN_ARGS(array_or_none(order), aj_arg_array(given->ends), PATTERN(matrix),
                               aj_arg_array(terms), aj_arg_array(values)));
}

static aj_status scatter(job *work, aj_sparse *matrix, const aj_triplets *given)
{
    aj_array *values = NULL;
    TRY(sparse_follow_gradient(matrix, given->values));
    TRY(job_values(work, matrix, &values));
    TRY(aj_array_fill(values, NULL, 0));
    return job_launch(work, &scatter_triplets, given->rows->layout.count,
                      OWN_ARGS(aj_arg_array(given->rows), aj_arg_array(given->columns),
                               aj_arg_array(given->count), PATTERN(matrix),
                               aj_arg_array(given->values), aj_arg_array(values)));
}

/* The job holds the result, as the matrix may let go of the array that was given. */
static aj_status view_values(job *work, const aj_sparse *matrix, aj_array **values)
{
    aj_array *given = *values;
    if (given == matrix->values || arrays_overlap(given, matrix->values))
        TRY(job_copy(work, given, values));
    return job_blocks(work, *values, block_shape_of(matrix->values->type), values);
}

static aj_status output_or_temporary(job *work, int64_t count, bool zeroed, aj_array **array)
{
    return *array ? job_first(work, *array, count, array)
                  : job_integers(work, count, zeroed, array);
}

aj_status sparse_assemble(job *work, aj_sparse *matrix, const aj_triplets *triplets)
{
    aj_triplets given = *triplets;
    int64_t count = given.rows->layout.count;
    if (given.values)
        TRY(view_values(work, matrix, &given.values));
    if (given.flags & AJ_SPARSE_PADDED)
        TRY(job_apart_from(work, given.columns, matrix->indices, &given.columns));
    if (!(given.flags & AJ_SPARSE_MASKED)) {
        TRY(output_or_temporary(work, count, false, &given.order));
        TRY(output_or_temporary(work, count, false, &given.ends));
        TRY((job_wants_many_threads(work) ? sort_by_keys : sort_in_buckets)(work, matrix, &given));
    }
    if (given.slots) {
        TRY(job_first(work, given.slots, count, &given.slots));
        TRY(aj_array_fill(given.slots, &(int32_t){-1}, sizeof(int32_t)));
        TRY(job_launch(work, &list_slots, count,
                       OWN_ARGS(aj_arg_array(given.order), aj_arg_array(given.ends),
                                PATTERN(matrix), aj_arg_array(given.slots))));
    }
    if (!given.values)
        return AJ_OK;
    return (given.flags & TOPOLOGY_FLAGS ? scatter : gather)(work, matrix, &given);
}

/* -------------------------------------------------------------------------------------- the API */

static aj_status check_integers(const job *work, const char *name, const aj_array *array,
                                int64_t least)
{
    if (!array)
        return AJ_OK;
    TRY(check_operand(work, name, array, NEEDS_ONE_AXIS | NEEDS_I32));
    if (array->layout.count < least)
        return fail(AJ_ERR_ARGUMENT, "%s needs %" PRId64 " elements, but has %" PRId64, name, least,
                    array->layout.count);
    return AJ_OK;
}

static aj_status check_values(const job *work, const aj_sparse *matrix, const aj_array *values,
                              int64_t count)
{
    const type *block = matrix->values->type;
    const int64_t *shape = values->layout.view.shape;
    block_shape sides = block_shape_of(block);
    TRY(check_operand(work, "the array of values", values, 0));
    bool has_blocks = values->layout.ndim == 1 && values->type->leaf_count == block->leaf_count &&
                      block_shape_of(values->type).rows == sides.rows;
    bool has_scalars = values->layout.ndim == 3 && values->type->kind == TYPE_SCALAR &&
                       shape[1] == sides.rows && shape[2] == sides.columns;
    if (values->type->scalar != block->scalar || shape[0] != count || !(has_blocks || has_scalars))
        return fail(AJ_ERR_ARGUMENT,
                    "the values need a block of %s for each of the %" PRId64
                    " triplets, but are %s with shape %s",
                    block->name, count, values->type->name,
                    spell_shape(shape, values->layout.ndim).text);
    if (!values->layout.dense)
        return fail(AJ_ERR_ARGUMENT, "the values of triplets must be contiguous");
    return AJ_OK;
}

static aj_status read_triplets(job *work, const aj_sparse *matrix, const aj_triplets *triplets,
                               aj_triplets *given)
{
    TRY(sparse_check(work, "the matrix", matrix));
    REQUIRE(triplets);
    TRY(abi_read(given, sizeof *given, triplets, "aj_triplets"));
    return sparse_check_flags(given->flags, TOPOLOGY_FLAGS | AJ_SPARSE_PRUNE, "aj_triplets");
}

/* A value of zero may have a derivative that is not. A graph may yet run under a tape. */
static aj_status spare_differentiated_zeros(aj_array *values, uint32_t *flags)
{
    bool has_derivative = capture_current() && values->grad;
    if (!has_derivative)
        TRY(modes_differentiate(values, &has_derivative));
    if (has_derivative)
        *flags &= ~(uint32_t)AJ_SPARSE_PRUNE;
    return AJ_OK;
}

aj_status aj_sparse_assemble(aj_sparse *matrix, const aj_triplets *triplets)
{
    job work = {0};
    aj_triplets given;
    TRY(read_triplets(&work, matrix, triplets, &given));
    REQUIRE(given.rows);
    REQUIRE(given.columns);
    int64_t count = given.rows->layout.count;
    TRY(check_integers(&work, "the array of rows", given.rows, 0));
    TRY(check_integers(&work, "the array of columns", given.columns, 0));
    TRY(array_check_like(given.columns, given.rows, "the array of columns"));
    TRY(check_integers(&work, "the count of triplets", given.count, 1));
    TRY(check_integers(&work, "the order of the triplets", given.order, count));
    TRY(check_integers(&work, "the array of ends", given.ends, count));
    TRY(check_integers(&work, "the array of slots", given.slots, count));
    if ((given.order || given.ends || given.slots) && (given.flags & TOPOLOGY_FLAGS))
        return fail(AJ_ERR_ARGUMENT, "only compact rows have a map from their triplets");
    if (given.values) {
        TRY(check_values(&work, matrix, given.values, count));
        TRY(spare_differentiated_zeros(given.values, &given.flags));
    }
    return job_finish(&work, sparse_assemble(&work, matrix, &given));
}

aj_status aj_sparse_reassemble(aj_sparse *matrix, const aj_triplets *triplets)
{
    job work = {0};
    aj_triplets given;
    TRY(read_triplets(&work, matrix, triplets, &given));
    REQUIRE(given.values);
    REQUIRE(given.order);
    REQUIRE(given.ends);
    TRY(check_integers(&work, "the order of the triplets", given.order, 0));
    TRY(check_integers(&work, "the array of ends", given.ends, 0));
    TRY(check_values(&work, matrix, given.values, given.order->layout.count));
    if (matrix->row_counts || given.flags)
        return fail(AJ_ERR_ARGUMENT, "only compact rows have a map from their triplets");
    aj_status status = view_values(&work, matrix, &given.values);
    return job_finish(&work, status == AJ_OK ? gather(&work, matrix, &given) : status);
}

static aj_status compress(job *work, aj_sparse *matrix, uint32_t flags)
{
    aj_triplets own = {.flags = flags};
    TRY(job_integers(work, matrix->slots, false, &own.rows));
    TRY(aj_sparse_list_rows(matrix, own.rows));
    TRY(job_first(work, matrix->indices, matrix->slots, &own.columns));
    if (!(flags & AJ_SPARSE_NO_VALUES)) {
        TRY(spare_differentiated_zeros(matrix->values, &own.flags));
        TRY(job_values(work, matrix, &own.values));
    }
    return sparse_assemble(work, matrix, &own);
}

aj_status aj_sparse_compress(aj_sparse *matrix, uint32_t flags)
{
    job work = {0};
    TRY(sparse_check(&work, "the matrix", matrix));
    TRY(sparse_check_flags(flags, AJ_SPARSE_PADDED | AJ_SPARSE_NO_VALUES | AJ_SPARSE_PRUNE,
                           __func__));
    return job_finish(&work, compress(&work, matrix, flags));
}
