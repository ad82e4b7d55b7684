/* What a tape reports of itself. */
#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"

/* How many references the tape's watches have to each of its uses' arrays. */
static void count_watches(const recording *work)
{
    for (use *seen = work->uses; seen; seen = seen->next)
        seen->watch_count = 0;
    for (const watch *on = work->needs.first; on; on = on->next) {
        use *seen = use_find(work, on->array);
        if (seen)
            seen->watch_count++;
    }
}

/* The bytes of the buffers and gradients that only a tape without a budget still owns. */
static uint64_t orphaned_bytes(const recording *work)
{
    uint64_t bytes = 0;
    count_watches(work);
    for (const buffer_use *seen = work->buffer_list; seen; seen = seen->next) {
        bool is_orphan = !seen->buffer->wrapped && seen->buffer->references == seen->use_count;
        for (const use *each = seen->uses; each && is_orphan; each = each->next_in_buffer)
            is_orphan = each->array->references == 1 + each->watch_count;
        const buffer *gradient = NULL;
        if (is_orphan)
            bytes += seen->buffer->bytes;
        if (is_orphan && owns_gradients(seen, &gradient) && gradient)
            bytes += gradient->bytes;
    }
    return bytes;
}

static aj_status describe_unbounded(const recording *work, aj_tape_info *info)
{
    uint64_t copies = work->copied_bytes + watches_copied_bytes(&work->needs);
    info->snapshot_bytes = copies + work->uploaded_bytes;
    info->log_bytes = work->log_bytes;
    for (const log_pool *pool = work->pools; pool; pool = pool->next) {
        int64_t used = 0;
        int64_t size = pool->words->layout.count;
        aj_graph *paused = capture_pause();
        aj_status status = elements_read(pool->used, &used);
        capture_resume(paused);
        TRY(status);
        info->log_bytes += (uint64_t)(used < size ? used : size) * sizeof(uint32_t);
    }
    info->held_bytes = copies + info->log_bytes + orphaned_bytes(work);
    info->peak_bytes = info->held_bytes;
    return AJ_OK;
}

aj_status aj_tape_describe(const aj_tape *tape, aj_tape_info *info)
{
    REQUIRE(tape);
    REQUIRE(info);
    recording *work = tape->work;
    aj_tape_info ours = {
        .recording = tape->is_recording,
        .launches = work->launches,
        .memory_budget = tape->budget,
    };
    if (work->history && !tape->busy &&
        (!tape->is_recording || &tape->recorder == recorder_current()))
        TRY(budget_poll(work, false));
    if (work->history)
        budget_describe(work, &ours);
    else
        TRY(describe_unbounded(work, &ours));
    return abi_write(info, &ours, sizeof ours, "aj_tape_info");
}
