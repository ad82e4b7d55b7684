#include "runtime/library/algorithms/radix.h"

#include <inttypes.h>
#include <math.h>

#include "support/pool.h"

enum {
    MOST_KEYS = INT32_MAX - (1 << 20), /* so that an i32 can count whole tiles of them */

    /* As in the kernels. */
    WORD_BITS = 32,
    BATCH = 16,
    GPU_TILE = 2048,
    GPU_DIGIT_BITS = 8,
    GPU_DIGITS = 1 << GPU_DIGIT_BITS,

    /* A CPU's tile must be long enough to pay for its row of counts. */
    LEAST_CPU_TILE = 8192,
    CPU_TILES_PER_WORKER = 4,
    CPU_DIGIT_BITS = 11,
    SHORT_CPU_DIGIT_BITS = 8
};

static own_kernel first_words = OWN_KERNEL("sort.aj", "first_words");
static own_kernel next_words = OWN_KERNEL("sort.aj", "next_words");
static own_kernel count_by_tile = OWN_KERNEL("radix.aj", "count_by_tile");
static own_kernel sum_tiles = OWN_KERNEL("radix.aj", "sum_tiles");
static own_kernel scatter_by_tile = OWN_KERNEL("radix.aj", "scatter_by_tile");
static own_kernel sort_tiles_in_blocks = OWN_KERNEL("radix.aj", "sort_tiles_in_blocks");
static own_kernel sort_tiles_alone = OWN_KERNEL("radix.aj", "sort_tiles_alone");
static own_kernel place_parts = OWN_KERNEL("radix.aj", "place_parts");
static own_kernel move_parts = OWN_KERNEL("radix.aj", "move_parts");

static aj_status plan_few_threads(radix_sort *sort, int64_t count)
{
    int64_t tiles = parts_of(count, LEAST_CPU_TILE);
    int64_t enough = (int64_t)pool_size() * CPU_TILES_PER_WORKER;
    sort->tile_size = parts_of(count, tiles < enough ? tiles : enough);
    sort->tiles = parts_of(count, sort->tile_size);
    sort->digit_bits = count >= LEAST_CPU_TILE ? CPU_DIGIT_BITS : SHORT_CPU_DIGIT_BITS;

    int64_t digits = INT64_C(1) << sort->digit_bits;
    TRY(job_scalars(sort->work, IR_I32, 2, (int64_t[]){sort->tiles, digits}, true, &sort->counts));
    return job_scalars(sort->work, IR_I32, 1, &digits, false, &sort->totals);
}

/* A thread goes through all the groups, and then its own group's tiles, so both are a square root.
 */
static aj_status plan_blocks(radix_sort *sort, int64_t count)
{
    sort->tiles = parts_of(count, GPU_TILE);
    sort->tiles_in_group = parts_of((int64_t)sqrt((double)sort->tiles), BATCH) * BATCH;
    sort->digit_bits = GPU_DIGIT_BITS;

    const type *part = NULL;
    int64_t by_tile[] = {sort->tiles, GPU_DIGITS};
    int64_t by_group[] = {parts_of(sort->tiles, sort->tiles_in_group), GPU_DIGITS};
    TRY(type_of_vector(IR_I32, 2, &part));
    TRY(job_array(sort->work, part, 2, by_tile, false, &sort->parts));
    return job_array(sort->work, part, 2, by_group, true, &sort->group_sums);
}

aj_status radix_start(radix_sort *sort, job *work, int64_t count)
{
    *sort = (radix_sort){.work = work};
    if (count > MOST_KEYS)
        return fail(AJ_ERR_ARGUMENT, "a sort takes at most %d keys, not %" PRId64, MOST_KEYS,
                    count);
    TRY(job_scalars(work, IR_U64, 1, &count, false, &sort->items));
    TRY(job_scalars(work, IR_U64, 1, &count, false, &sort->spare));
    return job_wants_many_threads(work) ? plan_blocks(sort, count) : plan_few_threads(sort, count);
}

static void swap_items(radix_sort *sort)
{
    aj_array *sorted = sort->spare;
    sort->spare = sort->items;
    sort->items = sorted;
}

static aj_status pass_with_few_threads(radix_sort *sort, aj_arg shift, aj_arg mask)
{
    const job *work = sort->work;
    aj_arg items = aj_arg_array(sort->items);
    aj_arg tile_size = aj_arg_int(sort->tile_size);
    aj_arg counts = aj_arg_array(sort->counts);
    aj_arg totals = aj_arg_array(sort->totals);
    TRY(job_launch(work, &count_by_tile, sort->tiles,
                   OWN_ARGS(items, tile_size, shift, mask, counts)));
    TRY(job_launch(work, &sum_tiles, sort->totals->layout.count, OWN_ARGS(counts, totals)));
    TRY(job_launch(
        work, &scatter_by_tile, sort->tiles,
        OWN_ARGS(items, tile_size, shift, mask, totals, counts, aj_arg_array(sort->spare))));
    swap_items(sort);
    return AJ_OK;
}

static aj_status pass_in_blocks(radix_sort *sort, aj_arg shift, aj_arg mask)
{
    const job *work = sort->work;
    aj_arg items = aj_arg_array(sort->items);
    aj_arg spare = aj_arg_array(sort->spare);
    aj_arg tiles = aj_arg_int(sort->tiles_in_group);
    aj_arg parts = aj_arg_array(sort->parts);
    aj_arg sums = aj_arg_array(sort->group_sums);
    bool alone = device_is_host(work->device) || own_options.values[OPTION_CHECK_RACES];
    TRY(job_launch(work, alone ? &sort_tiles_alone : &sort_tiles_in_blocks,
                   sort->tiles * (alone ? 1 : GPU_DIGITS),
                   OWN_ARGS(items, shift, mask, tiles, parts, sums, spare)));
    if (sort->tiles == 1) {
        swap_items(sort);
        return AJ_OK;
    }
    TRY(own_launch_over(&place_parts, work->device, 2, sort->group_sums->layout.view.shape,
                        work->flags, OWN_ARGS(parts, tiles, sums)));
    return job_launch(work, &move_parts, sort->items->layout.count,
                      OWN_ARGS(spare, shift, mask, parts, sums, items));
}

/* Shares the bits evenly among as few passes as will do. */
aj_status radix_sort_words(radix_sort *sort, uint32_t begin, uint32_t end)
{
    for (int64_t passes = parts_of(end - begin, sort->digit_bits); passes; passes--) {
        int64_t bits = parts_of(end - begin, passes);
        aj_arg shift = aj_arg_int(begin);
        aj_arg mask = aj_arg_int((INT64_C(1) << bits) - 1);
        TRY(sort->parts ? pass_in_blocks(sort, shift, mask)
                        : pass_with_few_threads(sort, shift, mask));
        begin += (uint32_t)bits;
    }
    return AJ_OK;
}

aj_status radix_sort_by(radix_sort *sort, aj_array *keys, uint32_t begin, uint32_t end,
                        aj_array *spans)
{
    for (uint32_t low = begin - begin % WORD_BITS; low < end; low += WORD_BITS) {
        TRY(job_launch(sort->work, sort->has_items ? &next_words : &first_words, keys->layout.count,
                       OWN_ARGS(aj_arg_array(keys), aj_arg_int(low), aj_arg_array(spans),
                                aj_arg_array(sort->items))));
        sort->has_items = true;
        TRY(radix_sort_words(sort, begin > low ? begin - low : 0,
                             end - low < WORD_BITS ? end - low : WORD_BITS));
    }
    return AJ_OK;
}
