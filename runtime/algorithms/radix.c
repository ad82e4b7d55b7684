#include "runtime/algorithms/radix.h"

#include <inttypes.h>
#include <math.h>

#include "runtime/cpu/pool.h"

enum {
    MOST_KEYS = INT32_MAX - (1 << 20), /* so that an i32 can count whole tiles of them */

    /* As in sort.aj. */
    WORD_BITS = 32,
    BATCH = 8,
    GPU_TILE = 512,
    GPU_DIGIT_BITS = 8,

    /* A CPU's tile must be long enough to pay for its row of counts. */
    LEAST_CPU_TILE = 8192,
    CPU_TILES_PER_WORKER = 4,
    CPU_DIGIT_BITS = 11,
    SHORT_CPU_DIGIT_BITS = 8
};

static own_kernel first_words = OWN_KERNEL("sort.aj", "first_words");
static own_kernel next_words = OWN_KERNEL("sort.aj", "next_words");
static own_kernel sum_tiles = OWN_KERNEL("sort.aj", "sum_tiles");
static own_kernel count_by_tile = OWN_KERNEL("sort.aj", "count_by_tile");
static own_kernel scatter_by_tile = OWN_KERNEL("sort.aj", "scatter_by_tile");
static own_kernel count_by_item = OWN_KERNEL("sort.aj", "count_by_item");
static own_kernel start_groups = OWN_KERNEL("sort.aj", "start_groups");
static own_kernel scatter_by_item = OWN_KERNEL("sort.aj", "scatter_by_item");

static void plan_few_threads(radix_sort *sort, int64_t count)
{
    int64_t tiles = parts_of(count, LEAST_CPU_TILE);
    int64_t enough = (int64_t)pool_size() * CPU_TILES_PER_WORKER;
    sort->tile_size = parts_of(count, tiles < enough ? tiles : enough);
    sort->tiles = parts_of(count, sort->tile_size);
    sort->tiles_in_group = parts_of(sort->tiles, BATCH) * BATCH;
    sort->digit_bits = count >= LEAST_CPU_TILE ? CPU_DIGIT_BITS : SHORT_CPU_DIGIT_BITS;
}

/* One thread sums a group's tiles, and another all the groups, so both are a square root. */
static void plan_many_threads(radix_sort *sort, int64_t count)
{
    sort->tile_size = GPU_TILE;
    sort->tiles = parts_of(count, GPU_TILE);
    sort->tiles_in_group = parts_of((int64_t)sqrt((double)sort->tiles), BATCH) * BATCH;
    sort->digit_bits = GPU_DIGIT_BITS;
}

static aj_status make_planes(radix_sort *sort)
{
    const type *four_words = NULL;
    TRY(type_of_vector(IR_U32, 4, &four_words));
    int64_t bytes = sort->tiles * GPU_TILE;
    int64_t count = bytes / four_words->size;
    TRY(job_scalars(sort->work, IR_U8, 1, &bytes, false, &sort->plane_bytes));
    return job_view(sort->work, sort->plane_bytes, four_words, 0, 1, &count, NULL, &sort->planes);
}

aj_status radix_start(radix_sort *sort, job *work, int64_t count)
{
    *sort = (radix_sort){.work = work};
    if (count > MOST_KEYS)
        return fail(AJ_ERR_ARGUMENT, "a sort takes at most %d keys, not %" PRId64, MOST_KEYS,
                    count);
    bool many_threads = job_wants_many_threads(work);
    if (many_threads)
        plan_many_threads(sort, count);
    else
        plan_few_threads(sort, count);
    sort->groups = parts_of(sort->tiles, sort->tiles_in_group);

    int64_t digits = INT64_C(1) << sort->digit_bits;
    int64_t by_tile[] = {sort->groups * sort->tiles_in_group, digits};
    int64_t by_group[] = {sort->groups, digits};
    TRY(job_scalars(work, IR_U64, 1, &count, false, &sort->items));
    TRY(job_scalars(work, IR_U64, 1, &count, false, &sort->spare));
    TRY(job_scalars(work, IR_I32, 2, by_tile, true, &sort->counts));
    TRY(job_scalars(work, IR_I32, 2, by_tile, false, &sort->before));
    TRY(job_scalars(work, IR_I32, 2, by_group, false, &sort->in_group));
    TRY(job_scalars(work, IR_I32, 1, &digits, !many_threads, &sort->totals));
    if (!many_threads)
        return AJ_OK;
    TRY(job_scalars(work, IR_I32, 2, by_group, false, &sort->starts));
    return make_planes(sort);
}

static aj_status launch_by_digit(const radix_sort *sort, own_kernel *kernel, const aj_arg *args,
                                 size_t count)
{
    const job *work = sort->work;
    const int64_t *groups_and_digits = sort->in_group->layout.view.shape;
    return own_launch_over(kernel, work->device, 2, groups_and_digits, work->flags, args, count);
}

static aj_status sum_counts(const radix_sort *sort)
{
    return launch_by_digit(sort, &sum_tiles,
                           OWN_ARGS(aj_arg_array(sort->counts), aj_arg_int(sort->tiles_in_group),
                                    aj_arg_array(sort->before), aj_arg_array(sort->in_group),
                                    aj_arg_array(sort->totals)));
}

static aj_status pass_by_tile(const radix_sort *sort, aj_arg shift, aj_arg mask)
{
    aj_arg items = aj_arg_array(sort->items);
    aj_arg tile_size = aj_arg_int(sort->tile_size);
    TRY(job_launch(sort->work, &count_by_tile, sort->tiles,
                   OWN_ARGS(items, tile_size, shift, mask, aj_arg_array(sort->counts))));
    TRY(sum_counts(sort));
    return job_launch(sort->work, &scatter_by_tile, sort->tiles,
                      OWN_ARGS(items, tile_size, shift, mask, aj_arg_array(sort->in_group),
                               aj_arg_array(sort->before), aj_arg_array(sort->spare)));
}

static aj_status pass_by_item(const radix_sort *sort, aj_arg shift, aj_arg mask)
{
    int64_t threads = sort->tiles * GPU_TILE;
    aj_arg items = aj_arg_array(sort->items);
    aj_arg counts = aj_arg_array(sort->counts);
    aj_arg totals = aj_arg_array(sort->totals);
    aj_arg starts = aj_arg_array(sort->starts);
    TRY(job_launch(sort->work, &count_by_item, threads,
                   OWN_ARGS(items, shift, mask, counts, aj_arg_array(sort->plane_bytes), totals)));
    TRY(sum_counts(sort));
    TRY(launch_by_digit(sort, &start_groups,
                        OWN_ARGS(aj_arg_array(sort->in_group), totals, starts)));
    return job_launch(sort->work, &scatter_by_item, threads,
                      OWN_ARGS(items, shift, mask, aj_arg_array(sort->planes),
                               aj_arg_int(sort->tiles_in_group), starts, aj_arg_array(sort->before),
                               counts, aj_arg_array(sort->spare)));
}

/* Shares the bits evenly among as few passes as will do. */
static aj_status sort_words(radix_sort *sort, uint32_t begin, uint32_t end)
{
    for (int64_t passes = parts_of(end - begin, sort->digit_bits); passes; passes--) {
        int64_t bits = parts_of(end - begin, passes);
        aj_arg shift = aj_arg_int(begin);
        aj_arg mask = aj_arg_int((INT64_C(1) << bits) - 1);
        TRY(sort->planes ? pass_by_item(sort, shift, mask) : pass_by_tile(sort, shift, mask));
        aj_array *sorted = sort->spare;
        sort->spare = sort->items;
        sort->items = sorted;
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
        TRY(sort_words(sort, begin > low ? begin - low : 0,
                       end - low < WORD_BITS ? end - low : WORD_BITS));
    }
    return AJ_OK;
}
