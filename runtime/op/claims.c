#include "runtime/op/claims.h"

#include "runtime/op/modes.h"
#include "support/interrupt.h"
#include "support/lock.h"
#include "support/system.h"

/* A thread. Others look at it while it has a buffer, so it changes under the runtime's lock. */
typedef struct claimant {
    turn *innermost;
    bool is_waiting;
    bool is_visited; /* during a search */
} claimant;

static _Thread_local claimant self;

static bool is_free(const turn *wanted)
{
    for (; wanted; wanted = wanted->outer) {
        for (size_t i = 0; i < wanted->count; i++) {
            const buffer *memory = wanted->claims[i].memory;
            if (memory && memory->claimant && memory->claimant != &self)
                return false;
        }
    }
    return true;
}

/* Outermost first. Sets `*handed_over` to a GPU on which another thread had a buffer last. */
static void take(turn *wanted, bool takes_sums, aj_device **handed_over)
{
    if (!wanted)
        return;
    take(wanted->outer, takes_sums, handed_over);
    for (size_t i = 0; i < wanted->count; i++) {
        claim *each = &wanted->claims[i];
        buffer *memory = each->memory;
        if (!memory || memory->claimant || (each->only_adds && !takes_sums))
            continue;
        if (memory->last_claimant && memory->last_claimant != &self &&
            !device_is_host(memory->device))
            *handed_over = memory->device;
        memory->claimant = &self;
        memory->last_claimant = &self;
        each->is_taken = true;
    }
}

static void give_back(turn *held)
{
    for (size_t i = 0; i < held->count; i++) {
        if (held->claims[i].is_taken)
            held->claims[i].memory->claimant = NULL;
        held->claims[i].is_taken = false;
    }
}

/* Whether a chain of waiting threads leads from that one to this. */
static bool waits_for_self(claimant *thread)
{
    if (!thread->is_waiting || thread->is_visited)
        return false;
    bool found = false;
    thread->is_visited = true;
    for (const turn *wanted = thread->innermost; wanted && !found; wanted = wanted->outer) {
        for (size_t i = 0; i < wanted->count && !found; i++) {
            const buffer *memory = wanted->claims[i].memory;
            claimant *holder = memory ? memory->claimant : NULL;
            found = holder && holder != thread && (holder == &self || waits_for_self(holder));
        }
    }
    thread->is_visited = false;
    return found;
}

/* Under the lock. Leaves the thread waiting if it has to and can. Returns whether it took all. */
static bool try_to_take(turn *own, aj_device **handed_over)
{
    if (is_free(own)) {
        take(own, true, handed_over);
        self.is_waiting = false;
        return true;
    }
    for (turn *held = own->outer; held; held = held->outer)
        give_back(held);
    take(own->outer, false, handed_over);
    self.is_waiting = true;
    self.is_waiting = !waits_for_self(&self);
    return false;
}

static aj_status wait_for(turn *own)
{
    aj_device *handed_over = NULL;
    interrupt_timer timer = {0};
    for (double start = 0;; system_pause(start)) {
        runtime_lock();
        self.innermost = own;
        bool has_all = try_to_take(own, &handed_over);
        runtime_unlock();
        if (has_all)
            break;
        if (!self.is_waiting)
            return fail(AJ_ERR_GRADIENT,
                        "backward passes on different threads wait for each other, as each runs a "
                        "pass inside it that needs the gradient of another's output; give each "
                        "thread its own outputs, or run those passes one after the other");
        if (interrupt_is_asked(&timer))
            return fail(AJ_ERR_INTERRUPTED,
                        "the wait for another thread's backward pass was interrupted");
        start = start ? start : system_seconds();
    }

    /* That thread's adjoints may still be queued, on another stream. */
    return handed_over && !capture_current() ? handed_over->backend->synchronize(handed_over)
                                             : AJ_OK;
}

aj_status turn_begin(turn *own)
{
    own->outer = self.innermost;
    aj_status status = wait_for(own);
    if (status != AJ_OK)
        turn_end(own);
    return status;
}

void turn_end(turn *own)
{
    runtime_lock();
    give_back(own);
    self.innermost = own->outer;
    self.is_waiting = false;
    runtime_unlock();
}
