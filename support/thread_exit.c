#include "support/thread_exit.h"

#include <pthread.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t key; /* holds the thread's latest hook */
static bool has_key;

static void run_hooks(void *latest)
{
    for (exit_hook *hook = latest, *next; hook; hook = next) {
        next = hook->next;
        hook->is_added = false;
        hook->run();
    }
}

static void make_key(void)
{
    has_key = pthread_key_create(&key, run_hooks) == 0;
}

aj_status at_thread_exit(exit_hook *hook)
{
    if (hook->is_added)
        return AJ_OK;
    (void)pthread_once(&once, make_key);
    hook->next = has_key ? pthread_getspecific(key) : NULL;
    if (!has_key || pthread_setspecific(key, hook) != 0)
        return fail(AJ_ERR_MEMORY, "out of memory for this thread's state");
    hook->is_added = true;
    return AJ_OK;
}
