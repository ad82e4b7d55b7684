#include "runtime/op/watch.h"

#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "support/lock.h"
#include "support/memory.h"

/* The watches that are listening. They change under the runtime's lock; the counts are read
 * without it, so that a write that no tape cares about takes no lock. */
static interval_set listening;
static _Atomic size_t listening_count;
static _Atomic size_t wrapped_count;

typedef struct {
    aj_array *array;
    const layout *part;
    const void *owner;
    bool writing;
    uint64_t capture; /* if not 0: only this capture's watches are affected */
    uint64_t spared;  /* if not 0: this capture's watches are not */
} request;

static void start_listening(watch *on)
{
    intervals_insert(&listening, &on->interval);
    on->listening = true;
    on->array->buffer->watches++;
    listening_count++;
    wrapped_count += on->array->buffer->wrapped;
}

static void stop_listening(watch *on)
{
    if (!on->listening)
        return;
    intervals_remove(&listening, &on->interval);
    on->listening = false;
    on->array->buffer->watches--;
    listening_count--;
    wrapped_count -= on->array->buffer->wrapped;
}

static bool may_be_watched(const buffer *memory)
{
    return memory->wrapped ? listening_count > 0 : memory->watches > 0 || wrapped_count > 0;
}

void watch_retain(watch *on)
{
    runtime_lock();
    on->references++;
    runtime_unlock();
}

void watch_release(watch *on)
{
    runtime_lock();
    bool last = --on->references == 0;
    runtime_unlock();
    if (!last)
        return;
    aj_array_release(on->array);
    aj_array_release(on->copy);
    mem_free(on);
}

void watch_join(watch *on)
{
    runtime_lock();
    on->references++;
    on->listeners++;
    runtime_unlock();
}

void watch_leave(watch *on)
{
    runtime_lock();
    if (--on->listeners == 0)
        stop_listening(on);
    runtime_unlock();
    watch_release(on);
}

/* The watch listens until its copy is whole, so that no other thread's write can slip in. Of
 * threads that copy at once, the first to finish wins. */
static aj_status take_copy(watch *on)
{
    aj_array *copy = NULL;
    TRY(elements_snapshot(on->array, &copy));
    runtime_lock();
    if (on->listening && !on->copy) {
        on->copy = copy;
        copy = NULL;
        stop_listening(on);
    }
    runtime_unlock();
    if (on->copied)
        notice_post(&on->copied);
    aj_array_release(copy);
    return AJ_OK;
}

static bool is_affected(interval *found, void *context)
{
    const watch *on = (watch *)found;
    const request *change = context;
    if (on->array->device != change->array->device || change->part->high <= on->needed_low ||
        change->part->low >= on->needed_high)
        return false;
    if (change->capture)
        return on->capture == change->capture;
    return !on->capture || on->capture != change->spared;
}

/* Deals with affected watches, under the lock, until one needs a copy. Retains that one. */
static watch *next_to_copy(request *change)
{
    const layout *where = change->part;
    for (;;) {
        watch *on =
            (watch *)intervals_find(&listening, where->low, where->high, is_affected, change);
        if (!on)
            return NULL;
        if (!change->writing || on->mode == WATCH_KEEP) {
            on->references++;
            return on;
        }
        on->lost = true;
        stop_listening(on);
    }
}

static aj_status announce(request change)
{
    aj_status status = AJ_OK;
    while (status == AJ_OK) {
        runtime_lock();
        watch *on = next_to_copy(&change);
        runtime_unlock();
        if (!on)
            break;
        status = take_copy(on);
        watch_release(on);
    }
    return status;
}

aj_status watches_before_write(aj_array *array, const layout *part, uint64_t spared)
{
    if (!may_be_watched(array->buffer))
        return AJ_OK;
    return announce((request){.array = array,
                              .part = part,
                              .writing = true,
                              .capture = capture_serial(),
                              .spared = spared});
}

/* Outside code is never part of a graph, so the copies are made at once. */
aj_status watches_before_map(aj_array *array)
{
    if (!may_be_watched(array->buffer))
        return AJ_OK;
    request change = {.array = array, .part = &array->layout, .spared = capture_serial()};

    /* The copies are made at once, and need their tangents. */
    tangent_mode *own = tangent_current();
    tangent_resume(tangent_outside_capture());
    aj_graph *paused = capture_pause();
    aj_status status = announce(change);
    capture_resume(paused);
    tangent_resume(own);
    return status;
}

static bool is_the_same(interval *found, void *context)
{
    const watch *on = (watch *)found;
    const request *wanted = context;
    return on->owner == wanted->owner && on->capture == wanted->capture &&
           on->array->type == wanted->array->type && arrays_equal(on->array, wanted->array);
}

static aj_status find_or_add(watch_set *set, aj_array *array, const layout *part, watch_mode mode,
                             watch **out)
{
    const layout *where = &array->layout;
    request wanted = {.array = array, .owner = set, .capture = capture_serial()};
    watch *on =
        (watch *)intervals_find_equal(&listening, where->low, where->high, is_the_same, &wanted);
    if (!on) {
        on = mem_alloc(sizeof *on);
        if (!on)
            return AJ_ERR_MEMORY;
        on->interval = (interval){.low = where->low, .high = where->high};
        on->next = set->first;
        on->owner = set;
        on->capture = wanted.capture;
        on->references = 1;
        on->listeners = 1;
        on->needed_low = UINTPTR_MAX;
        on->array = aj_array_retain(array);
        set->first = on;
        start_listening(on);
    }
    if (part->count) {
        on->needed_low = part->low < on->needed_low ? part->low : on->needed_low;
        on->needed_high = part->high > on->needed_high ? part->high : on->needed_high;
    }
    on->mode = mode;
    *out = on;
    return AJ_OK;
}

aj_status watch_add(watch_set *set, aj_array *array, const layout *part, watch_mode mode,
                    watch **out)
{
    runtime_lock();
    aj_status status = find_or_add(set, array, part, mode, out);
    runtime_unlock();
    TRY(status);
    TRY(capture_note_watch(*out));
    return array->buffer->maps ? take_copy(*out) : AJ_OK;
}

aj_array *watch_values(const watch *on)
{
    if (on->renewable && capture_current())
        return on->array;
    aj_array *copy = on->copy;
    if (on->lost)
        return NULL;
    return copy ? copy : on->array;
}

void watch_mark_renewable(watch *on)
{
    runtime_lock();
    on->renewable = on->listening;
    on->renewed_mode = on->mode;
    runtime_unlock();
}

aj_status watch_renew(watch *on)
{
    aj_array *old = NULL;
    runtime_lock();
    bool renews = on->renewable && on->listeners;
    if (renews) {
        old = atomic_exchange(&on->copy, NULL);
        on->lost = false;
        on->mode = on->renewed_mode;
        if (!on->listening)
            start_listening(on);
    }
    runtime_unlock();
    aj_array_release(old);
    return renews && on->array->buffer->maps ? take_copy(on) : AJ_OK;
}

void watch_set_mode(watch *on, watch_mode mode)
{
    runtime_lock();
    on->mode = mode;
    runtime_unlock();
}

void watches_set_mode(watch_set *set, watch_mode mode)
{
    runtime_lock();
    for (watch *on = set->first; on; on = on->next)
        on->mode = mode;
    runtime_unlock();
}

void watches_clear(watch_set *set)
{
    while (set->first) {
        watch *on = set->first;
        set->first = on->next;
        runtime_lock();
        on->owner = NULL;
        runtime_unlock();
        watch_leave(on);
    }
}

uint64_t watches_copied_bytes(const watch_set *set)
{
    uint64_t bytes = 0;
    runtime_lock();
    for (const watch *on = set->first; on; on = on->next)
        bytes += on->copy ? on->copy->buffer->bytes : 0;
    runtime_unlock();
    return bytes;
}
