#include "support/interrupt.h"

#include "adjit.h"
#include "support/lock.h"
#include "support/system.h"

static const double SECONDS_BETWEEN = 0.1;

/* They change under the runtime's lock. */
static aj_interrupt_callback ask;
static void *ask_context;

void aj_set_interrupt_callback(aj_interrupt_callback callback, void *context)
{
    runtime_lock();
    ask = callback;
    ask_context = context;
    runtime_unlock();
}

bool interrupt_is_asked(interrupt_timer *timer)
{
    double now = system_seconds();
    if (timer->last_asked == 0)
        timer->last_asked = now;
    if (now - timer->last_asked < SECONDS_BETWEEN)
        return false;
    timer->last_asked = now;
    runtime_lock();
    aj_interrupt_callback callback = ask;
    void *context = ask_context;
    runtime_unlock();
    return callback && callback(context);
}
