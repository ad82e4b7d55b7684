#include "runtime/op/claims.h"

#include "runtime/op/modes.h"
#include "support/interrupt.h"
#include "support/lock.h"
#include "support/system.h"

/* Sets `*handed_over` to a GPU on which another thread had one of the buffers last. */
static bool try_to_take(buffer **buffers, size_t count, const void *self, aj_device **handed_over)
{
    for (size_t i = 0; i < count; i++) {
        if (buffers[i] && buffers[i]->claimant && buffers[i]->claimant != self)
            return false;
    }
    for (size_t i = 0; i < count; i++) {
        buffer *memory = buffers[i];
        if (!memory || memory->claimant) {
            buffers[i] = NULL;
            continue;
        }
        if (memory->last_claimant && memory->last_claimant != self &&
            !device_is_host(memory->device))
            *handed_over = memory->device;
        memory->claimant = self;
        memory->last_claimant = self;
    }
    return true;
}

aj_status claims_take(buffer **buffers, size_t count)
{
    aj_device *handed_over = NULL;
    interrupt_timer timer = {0};
    for (double start = 0;; system_pause(start)) {
        runtime_lock();
        bool taken = try_to_take(buffers, count, &thread_modes, &handed_over);
        runtime_unlock();
        if (taken)
            break;
        if (interrupt_is_asked(&timer))
            return fail(AJ_ERR_INTERRUPTED,
                        "the wait for another thread's backward pass was interrupted");
        start = start ? start : system_seconds();
    }

    /* That thread's adjoints may still be queued, on another stream. */
    aj_status status = AJ_OK;
    if (handed_over && !capture_current())
        status = handed_over->backend->synchronize(handed_over);
    if (status != AJ_OK)
        claims_give_back(buffers, count);
    return status;
}

void claims_give_back(buffer *const *buffers, size_t count)
{
    runtime_lock();
    for (size_t i = 0; i < count; i++) {
        if (buffers[i])
            buffers[i]->claimant = NULL;
    }
    runtime_unlock();
}
