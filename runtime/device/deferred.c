#include "runtime/device/deferred.h"

#include <stdatomic.h>

#include "support/lock.h"
#include "support/memory.h"

typedef struct deletion {
    struct deletion *next;
    const backend *backend;
    fence *mark;
    void (*deleter)(void *context);
    void *context;
} deletion;

/* Oldest first. They change under the runtime's lock. */
static deletion *_Atomic first;
static deletion *last;

static void enqueue(deletion *waiting, bool at_front)
{
    runtime_lock();
    waiting->next = at_front ? first : NULL;
    if (at_front || !first)
        first = waiting;
    else
        last->next = waiting;
    if (!waiting->next)
        last = waiting;
    runtime_unlock();
}

static deletion *dequeue(void)
{
    runtime_lock();
    deletion *oldest = first;
    if (oldest)
        first = oldest->next;
    runtime_unlock();
    return oldest;
}

static void collect(bool wait)
{
    while (first) {
        deletion *oldest = dequeue();
        if (!oldest)
            return;
        if (!oldest->backend->fence_passed(oldest->mark, wait)) {
            enqueue(oldest, true);
            return;
        }
        oldest->backend->fence_free(oldest->mark);
        oldest->deleter(oldest->context);
        mem_free(oldest);
    }
}

void deferred_collect(void)
{
    collect(false);
}

bool deferred_finish(void)
{
    bool any = first != NULL;
    collect(true);
    return any;
}

void deferred_delete(aj_device *device, void (*deleter)(void *context), void *context)
{
    const backend *driver = device->backend;
    deletion *waiting = driver->fence_new ? mem_alloc(sizeof *waiting) : NULL;
    if (waiting && driver->fence_new(device, &waiting->mark) == AJ_OK) {
        waiting->backend = driver;
        waiting->deleter = deleter;
        waiting->context = context;
        enqueue(waiting, false);
        deferred_collect();
        return;
    }
    mem_free(waiting);
    (void)driver->synchronize(device);
    deleter(context);
}
