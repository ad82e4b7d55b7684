#include "codegen/front/shared.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_handlers = PTHREAD_ONCE_INIT;
static arena shared_memory;

typedef struct {
    void (*work)(arena *memory, void *context);
    void *context;
} job;

static void acquire(void)
{
    pthread_mutex_lock(&lock);
}

static void release(void)
{
    pthread_mutex_unlock(&lock);
}

/* A child must not inherit the lock from a thread that it does not have. */
static void hold_across_fork(void)
{
    pthread_atfork(acquire, release, release);
}

static void run_job(void *context)
{
    const job *pending = context;
    pending->work(&shared_memory, pending->context);
}

void front_with_shared(void (*work)(arena *memory, void *context), void *context)
{
    pthread_once(&fork_handlers, hold_across_fork);
    acquire();
    aj_status status = attempt(run_job, &(job){work, context});
    release();
    if (status != AJ_OK)
        raise_status(status);
}
