#include "runtime/memory/watch.h"

#include "runtime/graph/capture.h"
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
    while (on->writes) {
        noted_write *note = on->writes;
        on->writes = note->next;
        aj_array_release(note->array);
        mem_free(note);
    }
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
        if (on->mode != WATCH_WRITES)
            stop_listening(on);
    }
    runtime_unlock();
    if (on->copied)
        notice_post(&on->copied);
    aj_array_release(copy);
    return AJ_OK;
}

static bool has_noted(const watch *on, const aj_array *array)
{
    for (const noted_write *note = on->writes; note; note = note->next) {
        if (layout_covers(&note->array->layout, &array->layout))
            return true;
    }
    return false;
}

static aj_status note_write(watch *on, aj_array *array)
{
    noted_write *note = mem_alloc(sizeof *note);
    if (!note)
        return AJ_ERR_MEMORY;
    *note = (noted_write){on->writes, array_retain(array)};
    on->writes = note;
    return AJ_OK;
}

static bool is_affected(interval *found, void *context)
{
    const watch *on = (watch *)found;
    const request *change = context;
    if (on->array->device != change->array->device || change->part->high <= on->needed_low ||
        change->part->low >= on->needed_high)
        return false;
    if (change->capture ? on->capture != change->capture
                        : on->capture && on->capture == change->spared)
        return false;
    return change->writing ? !has_noted(on, change->array) : !on->copy;
}

/* Deals with affected watches, under the lock, until one needs a copy. */
static aj_status next_to_copy(request *change, watch **out)
{
    const layout *where = change->part;
    for (;;) {
        watch *on =
            (watch *)intervals_find(&listening, where->low, where->high, is_affected, change);
        if (!on || !change->writing || on->mode == WATCH_KEEP) {
            *out = on;
            return AJ_OK;
        }
        if (on->mode == WATCH_DISPOSABLE || layout_covers(where, &on->array->layout)) {
            on->lost = true;
            stop_listening(on);
        } else {
            TRY(note_write(on, change->array));
        }
    }
}

static aj_status announce(request change)
{
    aj_status status = AJ_OK;
    while (status == AJ_OK) {
        watch *on = NULL;
        runtime_lock();
        status = next_to_copy(&change, &on);
        if (on)
            on->references++;
        runtime_unlock();
        if (!on)
            break;
        status = take_copy(on);
        watch_release(on);
    }
    return status;
}

static inline aj_status announce_write(aj_array *array, const layout *part, bool is_seed,
                                       uint64_t spared)
{
    buffer *memory = array->buffer;
    if (!part->count)
        return AJ_OK;
    /* Two threads may count as one write, which is still a change. */
    uint64_t version = atomic_load_explicit(&memory->version, memory_order_relaxed);
    atomic_store_explicit(&memory->version, version + 1, memory_order_relaxed);
    if (capture_current())
        TRY(capture_note_write(array, is_seed));
    if (!may_be_watched(memory))
        return AJ_OK;
    return announce((request){.array = array,
                              .part = part,
                              .writing = true,
                              .capture = capture_serial(),
                              .spared = spared});
}

aj_status before_partial_write(aj_array *array, const layout *part)
{
    return announce_write(array, part, true, 0);
}

aj_status before_write(aj_array *array)
{
    return announce_write(array, &array->layout, true, 0);
}

aj_status before_backward_write(aj_array *gradient)
{
    TRY(buffer_settle(gradient->buffer));
    return announce_write(gradient, &gradient->layout, false, 0);
}

aj_status before_graph_write(aj_array *array, uint64_t graph_serial)
{
    return announce_write(array, &array->layout, false, graph_serial);
}

/* Outside code is never part of a graph, so the copies are made at once. */
aj_status before_map(aj_array *array)
{
    if (!may_be_watched(array->buffer))
        return AJ_OK;
    request change = {.array = array, .part = &array->layout, .spared = capture_serial()};
    aj_graph *paused = capture_pause();
    aj_status status = announce(change);
    capture_resume(paused);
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
        on->array = array_retain(array);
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

void watches_stop(watch_set *set)
{
    runtime_lock();
    for (watch *on = set->first; on; on = on->next)
        stop_listening(on);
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
