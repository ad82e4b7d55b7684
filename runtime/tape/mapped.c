#include "runtime/tape/mapped.h"

#include <string.h>

#include "runtime/memory/checksum.h"
#include "runtime/op/strided.h"

static aj_status add_hash(recording *work, use *seen)
{
    const int64_t one = 1;
    aj_graph *graph = capture_pause();
    tangent_mode *tangents = tangent_pause();
    aj_status status = AJ_OK;
    if (!seen->hash_change)
        status = array_of_scalars(seen->array->device, IR_U64, 1, &one, true, &seen->hash_change);
    if (status == AJ_OK)
        status = strided_hash(seen->array, seen->hash_change, seen->is_hashed);
    tangent_resume(tangents);
    capture_resume(graph);
    TRY(status);
    seen->is_hashed = !seen->is_hashed;
    work->mapped_copy_count += seen->is_hashed ? 1 : -1;
    return AJ_OK;
}

aj_status check_mapped_hashes(const recording *work)
{
    for (const use *seen = work->uses; seen; seen = seen->next) {
        uint64_t change = 0;
        if (seen->hash_change)
            TRY(elements_read(seen->hash_change, &change));
        if (change)
            return fail(AJ_ERR_GRADIENT,
                        "another library wrote an array of %s on %s while the tape used it; write "
                        "it with copy() or a kernel, or use a custom op",
                        seen->array->type->name, seen->array->device->name);
    }
    return AJ_OK;
}

/* Sets `*now` to a copy of the array if it differs from its mapped copy. */
static aj_status find_change(const use *seen, aj_array **now)
{
    aj_graph *paused = capture_pause();
    aj_status status = elements_clone(seen->array, seen->array->device, now);
    capture_resume(paused);
    TRY(status);
    const layout *after = &(*now)->layout;
    if (memcmp(after->view.data, seen->mapped_copy->layout.view.data, layout_bytes(after)) == 0) {
        aj_array_release(*now);
        *now = NULL;
    }
    return AJ_OK;
}

aj_status settle_mapped_copy(recording *work, use *seen)
{
    if (!seen->mapped_copy)
        return seen->is_hashed ? add_hash(work, seen) : AJ_OK;
    aj_array *now = NULL;
    TRY(find_change(seen, &now));
    if (now) {
        entry *step = entry_add_outside(work, OP_EDIT, seen);
        if (!step) {
            aj_array_release(now);
            return AJ_ERR_MEMORY;
        }
        step->as.edit.before = aj_array_retain(seen->mapped_copy);
        step->as.edit.after = now;
        work->copied_bytes += 2 * layout_bytes(&now->layout);
    }
    aj_array_release(seen->mapped_copy);
    seen->mapped_copy = NULL;
    work->mapped_copy_count--;
    return AJ_OK;
}

typedef struct {
    recording *work;
    const aj_array *array;
    aj_status status;
} visit;

/* These are filters that accept an interval only to stop at a failure. */
static bool settle_visited(interval *found, void *context)
{
    visit *each = context;
    each->status = settle_mapped_copy(each->work, (use *)found);
    return each->status != AJ_OK;
}

static bool mapped_copy_visited(interval *found, void *context)
{
    visit *each = context;
    use *seen = (use *)found;
    if (seen->mapped_copy || seen->is_hashed || seen->array->device != each->array->device)
        return false;
    if (device_is_host(seen->array->device))
        each->status = elements_clone(seen->array, seen->array->device, &seen->mapped_copy);
    else
        each->status = add_hash(each->work, seen);
    each->work->mapped_copy_count += seen->mapped_copy != NULL;
    return each->status != AJ_OK;
}

static bool forgive_visited(interval *found, void *context)
{
    visit *each = context;
    use *seen = (use *)found;
    each->work->mapped_copy_count -= seen->is_hashed;
    seen->is_hashed = false;
    aj_array_release(seen->hash_change);
    seen->hash_change = NULL;
    return false;
}

static aj_status visit_active(recording *work, const aj_array *array, interval_filter action)
{
    visit each = {work, array, AJ_OK};
    intervals_find(&work->active, array->layout.low, array->layout.high, action, &each);
    return each.status;
}

aj_status take_mapped_copies(recording *work, const aj_array *array)
{
    return capture_current() ? AJ_OK : visit_active(work, array, mapped_copy_visited);
}

aj_status settle_mapped_copies(recording *work, const aj_array *array)
{
    return visit_active(work, array, settle_visited);
}

aj_status forgive_mapped_writes(recording *work, const aj_array *array)
{
    return visit_active(work, array, forgive_visited);
}

aj_status settle_all_mapped_copies(recording *work)
{
    for (use *seen = work->uses; seen && work->mapped_copy_count; seen = seen->next) {
        if (!seen->mapped_copy && !seen->is_hashed)
            continue;
        TRY(settle_mapped_copy(work, seen));
        if (seen->array->buffer->maps)
            checksum_add(seen->array);
    }
    return AJ_OK;
}
