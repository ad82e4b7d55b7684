#include "runtime/tape/budget/region.h"

#include <string.h>

#include "runtime/op/elements.h"
#include "support/hash.h"
#include "support/memory.h"

value *region_first(const region *in, span where)
{
    if (where.low >= where.high)
        return NULL;
    return (value *)intervals_find(&in->values, where.low, where.high, NULL, NULL);
}

value *region_next(const value *after, span where)
{
    return region_first(after->region, (span){after->range.high, where.high});
}

/* The value's place in its buffer. */
static aj_status borrow_place(const value *of, aj_array *out)
{
    buffer *memory = of->region->memory;
    TRY(buffer_settle(memory));
    return borrow_bytes(memory->device, of->range.low, value_bytes(of), out);
}

/* ------------------------------------------------------------------------ watches and checksums */

static aj_status find_checksum(const aj_array *bytes, uint64_t checksum[2])
{
    size_t count = layout_bytes(&bytes->layout);
    void *download = NULL;
    aj_status status = AJ_OK;
    if (!device_is_host(bytes->device)) {
        download = mem_alloc(count);
        status = download ? elements_read(bytes, download) : AJ_ERR_MEMORY;
    }
    if (status == AJ_OK) {
        hash128 hash = hash_of(download ? download : bytes->layout.view.data, count);
        checksum[0] = hash.low;
        checksum[1] = hash.high;
    }
    mem_free(download);
    return status;
}

static watch_mode mode_for(const store *all, const value *watched)
{
    bool is_lost_for_good = !watched->producer && !watched->blank;
    return is_lost_for_good && !all->disposable ? WATCH_KEEP : WATCH_DISPOSABLE;
}

void value_set_disposable(const store *all, value *watched)
{
    if (watched->watching.first)
        watch_set_mode(watched->watching.first, mode_for(all, watched));
}

bool value_is_resident(const value *of)
{
    const watch *on = of->watching.first;
    return on && !on->lost && !on->copy;
}

void value_unwatch(value *watched)
{
    if (!watched->watching.first)
        return;
    notice_withdraw(&watched->watching.first->copied, &watched->copied);
    watches_clear(&watched->watching);
    watched->region->watches--;
}

static aj_status start_watching(store *all, value *present, const aj_array *place)
{
    aj_array *bytes = NULL;
    watch *on = NULL;
    TRY(array_in(present->region->memory, place->type, &place->layout, &bytes));
    aj_status status =
        watch_add(&present->watching, bytes, &bytes->layout, mode_for(all, present), &on);
    aj_array_release(bytes);
    if (on) {
        on->copied = &present->copied;
        present->region->watches++;
    }
    return status;
}

static hold hold_for(const value *kept)
{
    return kept->producer ? HOLD_SPARE : HOLD_FIXED;
}

/* Keeps a value that its buffer still holds, if it is admitted. */
static aj_status save(store *all, value *present, bool may_take)
{
    if (present->held || present->blank || !value_admit(all, present))
        return AJ_OK;
    buffer *memory = present->region->memory;
    aj_array *block = NULL;
    if (!all->given_up) {
        aj_array place;
        TRY(borrow_place(present, &place));
        TRY(may_take && value_bytes(present) == memory->bytes
                ? buffer_take_memory(memory, &block)
                : elements_clone(&place, memory->device, &block));
        block_adopt(all, block);
    }
    value_hold(all, present, hold_for(present), block);
    return AJ_OK;
}

/* Follows a value that its buffer is known to hold. */
static aj_status follow(store *all, value *present)
{
    aj_array place;
    TRY(borrow_place(present, &place));
    if (!present->region->memory->maps) {
        TRY(start_watching(all, present, &place));
        present->has_checksum = false;
        value_drop(all, present);
        return AJ_OK;
    }
    if (!present->has_checksum)
        TRY(find_checksum(&place, present->checksum));
    present->has_checksum = true;
    return present->producer ? AJ_OK : save(all, present, false);
}

aj_status value_sync(store *all, value *watched)
{
    const watch *on = watched->watching.first;
    if (!on || value_is_resident(watched))
        return AJ_OK;
    aj_array *copy = on->copy;
    if (copy) {
        TRY(find_checksum(copy, watched->checksum));
        watched->has_checksum = true;
    }
    if (copy && !watched->producer && !watched->blank && value_admit(all, watched)) {
        if (!all->given_up)
            block_adopt(all, copy);
        value_hold(all, watched, HOLD_FIXED, all->given_up ? NULL : aj_array_retain(copy));
    }
    value_unwatch(watched);
    return AJ_OK;
}

aj_status value_pin(store *all, value *present)
{
    present->producer = NULL;
    value_set_disposable(all, present);
    return value_is_resident(present) ? AJ_OK : save(all, present, false);
}

static aj_status is_in_place(store *all, value *known, uint64_t now, bool *out)
{
    TRY(value_sync(all, known));
    *out = value_is_resident(known) || (known->has_checksum && known->checked_at == now);
    if (*out || !known->has_checksum)
        return AJ_OK;
    aj_array place;
    uint64_t checksum[2];
    TRY(borrow_place(known, &place));
    TRY(find_checksum(&place, checksum));
    *out = memcmp(checksum, known->checksum, sizeof checksum) == 0;
    known->checked_at = now;
    return *out ? follow(all, known) : AJ_OK;
}

/* -------------------------------------------------------------------------------------- regions */

static void remove_value(value *going)
{
    intervals_remove(&going->region->values, &going->range);
    value_unwatch(going);
    going->has_checksum = false;
}

aj_status region_check(store *all, region *in, span where, uint64_t now)
{
    for (value *each = region_first(in, where); each; each = region_next(each, where)) {
        bool in_place = false;
        TRY(is_in_place(all, each, now, &in_place));
        if (in_place)
            continue;
        remove_value(each);
        in->gaps = GAPS_UNKNOWN;
        if (!each->last_use)
            value_drop(all, each);
    }
    return AJ_OK;
}

aj_status region_add(store *all, value *made)
{
    TRY(follow(all, made));
    intervals_insert(&made->region->values, &made->range);
    return AJ_OK;
}

static span first_gap(const region *in, span where)
{
    const value *each = region_first(in, where);
    for (; each && each->range.low <= where.low; each = region_next(each, where))
        where.low = each->range.high;
    return (span){where.low, each ? each->range.low : where.high};
}

bool region_has_gaps(const region *in, span where)
{
    span gap = first_gap(in, where);
    return gap.low < gap.high;
}

aj_status region_fill_gaps(store *all, region *in, span where)
{
    for (span gap = first_gap(in, where); gap.low < gap.high; gap = first_gap(in, where)) {
        value *found = store_add_value(all, in, gap, 0);
        if (!found)
            return AJ_ERR_MEMORY;
        found->is_pattern = in->gaps == GAPS_PATTERN;
        found->blank = found->is_pattern || in->gaps == GAPS_ZERO;
        TRY(region_add(all, found));
        where.low = gap.high;
    }
    return AJ_OK;
}

aj_status region_vacate(store *all, region *in, span where, bool may_take)
{
    for (value *each = region_first(in, where); each; each = region_next(each, where)) {
        if (each->last_use)
            TRY(save(all, each, may_take));
        else
            value_drop(all, each);
        remove_value(each);
    }
    return AJ_OK;
}
