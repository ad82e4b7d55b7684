#include "support/lock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_handlers = PTHREAD_ONCE_INIT;

static void acquire(void)
{
    pthread_mutex_lock(&mutex);
}

void runtime_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void install_fork_handlers(void)
{
    (void)pthread_atfork(acquire, runtime_unlock, runtime_unlock);
}

void runtime_lock(void)
{
    pthread_once(&fork_handlers, install_fork_handlers);
    acquire();
}
