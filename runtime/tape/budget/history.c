/* A history's life, and its reports. */
#include "runtime/tape/budget/history.h"

#include "runtime/op/capture.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/budget/orphans.h"
#include "runtime/tape/pattern.h"

aj_status budget_create(recording *work, uint64_t bytes)
{
    work->history = mem_alloc(sizeof *work->history);
    if (!work->history)
        return AJ_ERR_MEMORY;
    work->history->values.budget = bytes;
    return AJ_OK;
}

static void free_trace(trace *made, size_t frame_count)
{
    for (size_t i = 0; i < frame_count; i++)
        mem_free((void *)made->frames[i].inputs);
    mem_free(made);
}

void budget_free(recording *work)
{
    history *past = work->history;
    if (!past)
        return;
    for (value *each = past->values.values; each; each = each->next)
        value_unwatch(each);
    for (buffer_use *seen = work->buffer_list; seen; seen = seen->next) {
        if (seen->region)
            notice_withdraw(&seen->buffer->released, &seen->region->released);
    }
    for (buffer_use *seen = work->buffer_list; seen; seen = seen->next) {
        mem_free(seen->region);
        seen->region = NULL;
    }
    while (past->made) {
        trace *made = past->made;
        past->made = made->next_made;
        free_trace(made, (size_t)(made->needs - made->frames) + made->need_count);
    }
    store_free(&past->values);
    arena_free(&past->effects.memory);
    mem_free(past);
    work->history = NULL;
}

/* Only a buffer that was made while recording counts as known, so that the same program needs the
 * same budget each time that it is recorded. */
static gap_contents first_gaps(const recording *work, const buffer_use *seen)
{
    const buffer *memory = seen->buffer;
    const buffer_use *before = replayed_use(work, memory);
    bool is_pattern = before ? before->starts_as_pattern : pattern_is_intact(memory);
    bool is_known = before ? before->written && !before->is_copied && !memory->maps
                           : is_pattern || (!memory->version && !memory->ever_mapped);
    if (memory->born_in != work->serial || !is_known)
        return GAPS_UNKNOWN;
    if (is_pattern)
        return GAPS_PATTERN;
    return memory->born_zero ? GAPS_ZERO : GAPS_UNDEFINED;
}

aj_status region_get(recording *work, buffer_use *seen, region **out)
{
    buffer *memory = seen->buffer;
    region *found = seen->region;
    if (!found) {
        found = seen->region = mem_alloc(sizeof *found);
        if (!found)
            return AJ_ERR_MEMORY;
        *found = (region){seen,
                          memory,
                          (uintptr_t)memory->memory,
                          .gaps = first_gaps(work, seen),
                          .version = memory->version,
                          .released = {.box = &work->history->releases, .subject = found}};
        memory->released = &found->released;
    }
    if (found->version != memory->version || (memory->ever_mapped && !work->replayed))
        found->gaps = GAPS_UNKNOWN;
    *out = found;
    return AJ_OK;
}

aj_status budget_poll(recording *work, bool all)
{
    history *past = work->history;
    store *values = &past->values;
    if (capture_current() || aj_is_forward()) /* either would take the copies for the caller's */
        return AJ_OK;
    for (value *copied; (copied = notice_take(&values->copies));)
        TRY(value_sync(values, copied));
    for (region *released; (released = notice_take(&past->releases));)
        TRY(orphan_check(work, released));
    for (buffer_use *seen = work->buffer_list; all && seen; seen = seen->next) {
        if (seen->region)
            TRY(orphan_check(work, seen->region));
    }
    if (work->copied_bytes > past->copies_charged) {
        store_charge(values, work->copied_bytes - past->copies_charged);
        past->copies_charged = work->copied_bytes;
    }
    return AJ_OK;
}

void budget_set_disposable(recording *work, bool disposable)
{
    store *values = &work->history->values;
    values->disposable = disposable;
    for (value *each = values->values; each; each = each->next)
        value_set_disposable(values, each);
}

void budget_drop_spare(recording *work)
{
    store_trim(&work->history->values, 0);
}

void budget_describe(const recording *work, aj_tape_info *info)
{
    const store *values = &work->history->values;
    info->held_bytes = values->held;
    info->peak_bytes = values->peak;
    info->log_bytes = values->logs;
    info->snapshot_bytes =
        values->held - values->logs - values->charged + work->copied_bytes + work->uploaded_bytes;
    info->recomputed_launches = work->history->recomputed;
}

bool budget_has_given_up(const recording *work)
{
    return work->history && work->history->values.given_up;
}

bool budget_has_emptied(const buffer_use *seen)
{
    return seen->region && seen->region->emptied;
}
