#include "runtime/tape/budget/orphans.h"

#include "runtime/tape/mapped.h"

enum {
    PAGE_BYTES = 4096
};

static const span everywhere = {0, UINTPTR_MAX};

static bool is_orphan(region *in)
{
    const buffer_use *seen = in->use;
    if (in->memory->wrapped || in->memory->references != seen->use_count + in->watches ||
        (in->holder && in->holder->array->references > 1))
        return false;
    for (in->holder = seen->uses; in->holder; in->holder = in->holder->next_in_buffer) {
        if (in->holder->array->references > 1)
            return false;
    }
    return true;
}

/* A gradient that was written may be a seed. */
static bool is_untouched(const buffer *gradient)
{
    return !gradient || (gradient->born_zero && !gradient->version && !gradient->ever_mapped);
}

/* Above every address that a device can have. */
static uintptr_t take_unreal_addresses(const buffer *memory)
{
    static _Atomic uintptr_t taken;
    const uintptr_t first = UINTPTR_MAX / 4 + 1;
    uintptr_t pages = memory->bytes / PAGE_BYTES + 2;
    uintptr_t start = atomic_fetch_add(&taken, pages * PAGE_BYTES) % first;
    return first + start + (uintptr_t)memory->memory % PAGE_BYTES;
}

static aj_status empty(recording *work, region *in)
{
    store *values = &work->history->values;
    buffer *memory = in->memory;
    buffer_use *seen = in->use;
    for (use *each = seen->uses; each; each = each->next_in_buffer)
        TRY(settle_mapped_copy(work, each));
    TRY(region_check(values, in, everywhere, ++work->history->clock));

    uintptr_t real = (uintptr_t)memory->memory;
    seen->unreal_start = take_unreal_addresses(memory);
    TRY(region_vacate(values, in, everywhere, true));
    buffer_free_memory(memory);
    for (use *each = seen->uses; each; each = each->next_in_buffer) {
        aj_array *array = each->array;
        uintptr_t offset = (uintptr_t)array->layout.view.data - real;
        use_retire(work, each);
        array->layout = layout_moved(&array->layout, (void *)(seen->unreal_start + offset));
        aj_array_release(atomic_exchange(&array->grad, NULL));
    }
    in->emptied = true;
    return AJ_OK;
}

aj_status orphan_check(recording *work, region *in)
{
    if (in->orphaned || !is_orphan(in))
        return AJ_OK;
    const buffer *memory = in->memory;
    const buffer *gradient = NULL;
    bool has_all = owns_gradients(in->use, &gradient);
    if (has_all && is_untouched(gradient) && memory->born_in == work->serial &&
        (in->use->written || is_untouched(memory)) && !in->use->in_callers_step && !memory->maps)
        TRY(empty(work, in));
    else
        store_charge(&work->history->values,
                     memory->bytes + (has_all && gradient ? gradient->bytes : 0));
    in->orphaned = true;
    return AJ_OK;
}
