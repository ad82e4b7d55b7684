/* Sorting keys, and what goes with them. */
#include <inttypes.h>
#include <limits.h>

#include "runtime/algorithms/radix.h"

static own_kernel take_keys = OWN_KERNEL("sort.aj", "take_keys");
static own_kernel take_order = OWN_KERNEL("sort.aj", "take_order");
static own_kernel take_values = OWN_KERNEL("sort.aj", "take_values");

static uint32_t bits_of(const aj_array *keys)
{
    return keys->type->size * CHAR_BIT;
}

static bool items_hold_whole(const aj_array *keys)
{
    return keys->type->scalar == IR_I32 || keys->type->scalar == IR_U32;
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
