/* Sorting keys, and what goes with them. */
#include <inttypes.h>
#include <limits.h>

#include "runtime/library/algorithms/operands.h"
#include "runtime/library/algorithms/radix.h"
#include "support/abi.h"

static own_kernel take_keys = OWN_KERNEL("sort.aj", "take_keys");
static own_kernel take_order = OWN_KERNEL("sort.aj", "take_order");
static own_kernel take_values = OWN_KERNEL("sort.aj", "take_values");
static own_kernel join_pairs = OWN_KERNEL("sort.aj", "join_pairs");
static own_kernel split_pairs = OWN_KERNEL("sort.aj", "split_pairs");
static own_kernel mark_segments = OWN_KERNEL("sort.aj", "mark_segments");
static own_kernel check_segments = OWN_KERNEL("sort.aj", "check_segments");

static uint32_t bits_of(const aj_array *keys)
{
    return keys->type->size * CHAR_BIT;
}

static bool items_hold_whole(const aj_array *array)
{
    const type *of = array->type;
    return of->kind == TYPE_SCALAR && (of->scalar == IR_I32 || of->scalar == IR_U32);
}

static aj_status take(const radix_sort *sort, own_kernel *kernel, aj_array *out)
{
    return job_launch(sort->work, kernel, out->layout.count,
                      OWN_ARGS(aj_arg_array(sort->items), aj_arg_array(out)));
}

static aj_status gather(const radix_sort *sort, aj_array *values, aj_array *out)
{
    return job_launch(sort->work, &take_values, out->layout.count,
                      OWN_ARGS(aj_arg_array(sort->items), aj_arg_array(values), aj_arg_array(out)));
}

static aj_status find_order(job *work, aj_array *keys, uint32_t key_bits, aj_array *sorted,
                            aj_array *order)
{
    radix_sort sort;
    TRY(radix_start(&sort, work, keys->layout.count));
    TRY(radix_sort_by(&sort, keys, 0, key_bits ? key_bits : bits_of(keys), NULL));
    if (sorted)
        TRY(items_hold_whole(keys) ? take(&sort, &take_keys, sorted) : gather(&sort, keys, sorted));
    return take(&sort, &take_order, order);
}

aj_status sort_indices(aj_array *keys, uint32_t key_bits, aj_array *sorted, aj_array *order,
                       uint32_t flags)
{
    if (!keys->layout.count)
        return AJ_OK;
    job work = {.device = keys->device, .flags = flags};
    return job_finish(&work, find_order(&work, keys, key_bits, sorted, order));
}

/* ------------------------------------------------------------------------------- pairs in place */

/* For each key, how many segments hold it, and how many of their edges are at or before it. */
static aj_status find_spans(job *work, const aj_sort_options *options, int64_t count,
                            aj_array **spans)
{
    const type *pair = NULL;
    TRY(type_of_vector(IR_I32, 2, &pair));
    TRY(job_array(work, pair, 1, &count, true, spans));
    TRY(job_launch(work, &mark_segments, options->segment_starts->layout.count,
                   OWN_ARGS(aj_arg_array(options->segment_starts),
                            aj_arg_array(options->segment_ends), aj_arg_array(*spans))));
    TRY(scan_array(*spans, *spans, true, work->flags));
    return job_launch(work, &check_segments, count, OWN_ARGS(aj_arg_array(*spans)));
}

/* The counts of edges only rise along the keys, so sorting by them puts each key back between the
 * edges where it was. */
static aj_status sort_by_edges(radix_sort *sort, aj_array *spans, int64_t segments)
{
    const ir_array *pairs = &spans->layout.view;
    const type *count = NULL;
    aj_array *edges = NULL;
    TRY(type_scalar(IR_I32, &count));
    TRY(job_view(sort->work, spans, count, count->size, 1, pairs->shape, pairs->strides, &edges));
    uint32_t bits = 1;
    while (2 * segments >> bits)
        bits++;
    return radix_sort_by(sort, edges, 0, bits, NULL);
}

/* A copy and a launch, so that a tape carries the gradient back to where each value came from. */
static aj_status permute(const radix_sort *sort, aj_array *array)
{
    aj_array *before = NULL;
    TRY(job_copy(sort->work, array, &before));
    return gather(sort, before, array);
}

/* Saves copying the values and gathering them. Integers have no gradient to lose by it. */
static aj_status sort_whole_pairs(radix_sort *sort, aj_array *keys, aj_array *values,
                                  const aj_sort_options *options)
{
    int64_t count = keys->layout.count;
    TRY(job_launch(sort->work, &join_pairs, count,
                   OWN_ARGS(aj_arg_array(keys), aj_arg_array(values), aj_arg_array(sort->items))));
    TRY(radix_sort_words(sort, options->begin_bit, options->end_bit));
    return job_launch(
        sort->work, &split_pairs, count,
        OWN_ARGS(aj_arg_array(sort->items), aj_arg_array(keys), aj_arg_array(values)));
}

static aj_status sort_pairs(job *work, aj_array *keys, aj_array *values,
                            const aj_sort_options *options)
{
    radix_sort sort;
    aj_array *spans = NULL;
    TRY(radix_start(&sort, work, keys->layout.count));
    if (options->segment_starts)
        TRY(find_spans(work, options, keys->layout.count, &spans));
    else if (values && items_hold_whole(keys) && items_hold_whole(values))
        return sort_whole_pairs(&sort, keys, values, options);
    TRY(radix_sort_by(&sort, keys, options->begin_bit, options->end_bit, spans));
    if (spans)
        TRY(sort_by_edges(&sort, spans, options->segment_starts->layout.count));

    TRY(items_hold_whole(keys) && !spans ? take(&sort, &take_keys, keys) : permute(&sort, keys));
    return values ? permute(&sort, values) : AJ_OK;
}

static aj_status check_keys(const job *work, const aj_array *keys, const aj_sort_options *options)
{
    TRY(check_operand(work, "the array of keys", keys, NEEDS_ONE_AXIS | NEEDS_WRITABLE));
    if (keys->type->kind != TYPE_SCALAR || keys->type->size < sizeof(int32_t))
        return fail(AJ_ERR_TYPE, "a sort needs keys of i32, u32, i64, u64, f32 or f64, not of %s",
                    keys->type->name);
    if (options->begin_bit > options->end_bit || options->end_bit > bits_of(keys))
        return fail(AJ_ERR_ARGUMENT,
                    "a sort needs begin_bit <= end_bit <= %u for keys of %s, but got %u and %u",
                    bits_of(keys), keys->type->name, options->begin_bit, options->end_bit);
    return AJ_OK;
}

static aj_status check_values(const job *work, const aj_array *keys, const aj_array *values)
{
    TRY(check_operand(work, "the array of values", values, NEEDS_ONE_AXIS | NEEDS_WRITABLE));
    if (values->layout.count != keys->layout.count)
        return fail(AJ_ERR_ARGUMENT,
                    "a sort needs a value for each key, but got %" PRId64 " for %" PRId64,
                    values->layout.count, keys->layout.count);
    if (!arrays_equal(keys, values) && share_bytes(keys, values))
        return fail(AJ_ERR_ARGUMENT, "the keys and values of a sort overlap; copy one of them");
    return AJ_OK;
}

static aj_status check_edges(const job *work, const aj_array *starts, const aj_array *ends)
{
    if (!starts || !ends)
        return fail(AJ_ERR_ARGUMENT, "a sort in segments needs both their starts and their ends");
    TRY(check_operand(work, "the array of segment starts", starts, NEEDS_ONE_AXIS | NEEDS_I32));
    TRY(check_operand(work, "the array of segment ends", ends, 0));
    return array_check_like(ends, starts, "the array of segment ends");
}

aj_status aj_sort_pairs(aj_array *keys, aj_array *values, const aj_sort_options *options)
{
    REQUIRE(keys);
    aj_sort_options given = {0};
    if (options)
        TRY(abi_read(&given, sizeof given, options, "aj_sort_options"));
    TRY(abi_check_flags(given.flags, 0, "aj_sort_options"));
    given.end_bit = given.end_bit ? given.end_bit : bits_of(keys);

    job work = {.device = keys->device};
    TRY(check_keys(&work, keys, &given));
    if (values)
        TRY(check_values(&work, keys, values));
    if (given.segment_starts || given.segment_ends)
        TRY(check_edges(&work, given.segment_starts, given.segment_ends));
    if (!keys->layout.count || given.begin_bit == given.end_bit)
        return AJ_OK;
    aj_array *other_values = values && !arrays_equal(keys, values) ? values : NULL;
    return job_finish(&work, sort_pairs(&work, keys, other_values, &given));
}
