/* The worker threads.
 *
 * One job runs at a time: a caller that finds the pool busy does its tasks alone. The caller
 * invites the workers, and withdraws each invitation still open when the tasks run out, so it
 * never waits for a thread that the system has not yet scheduled. */
#include "support/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/system.h"

/* Long enough to span the gap between two launches from Python. */
#define SPIN_SECONDS 100e-6

enum {
    CACHE_LINE_PAIR = 128, /* CPUs fetch lines two at a time */
    SPINS_PER_CLOCK_READ = 32,
    STACK_BYTES = 16 << 20
};

enum worker_state {
    IDLE,
    ASLEEP,
    INVITED,
    WORKING,
    AWAITED /* working, and the caller sleeps until it is done */
};

typedef struct {
    _Alignas(CACHE_LINE_PAIR) _Atomic uint32_t state;
    _Atomic uint64_t next; /* the tasks from `next` to `end` are this worker's share */
    uint64_t end;
} pool_worker;

typedef struct {
    void (*task)(void *context, uint64_t index, uint32_t worker);
    void (*poll)(void *context);
    void *context;
    uint32_t workers;
} pool_job;

static atomic_bool busy; /* whoever sets it owns `job` and `started` */
static pool_job job;
static uint32_t started; /* the threads are workers 1 to `started` */
static pool_worker crew[POOL_MOST_WORKERS];

static void sleep_while(pool_worker *worker, uint32_t state)
{
    static const struct timespec between_polls = {.tv_nsec = 50000000};
    bool polls = state == AWAITED && job.poll;
    while (atomic_load(&worker->state) == state) {
        syscall(SYS_futex, &worker->state, FUTEX_WAIT_PRIVATE, state, polls ? &between_polls : NULL,
                NULL, 0);
        if (polls)
            job.poll(job.context);
    }
}

static void wake(pool_worker *worker)
{
    syscall(SYS_futex, &worker->state, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

static bool change_state(pool_worker *worker, uint32_t from, uint32_t to)
{
    return atomic_compare_exchange_strong(&worker->state, &from, to);
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Waits for the worker to leave `state`: spins briefly, then sleeps in the state `sleeping`. */
static void wait_while(pool_worker *worker, uint32_t state, uint32_t sleeping)
{
    double deadline = system_seconds() + SPIN_SECONDS;
    do {
        for (int spin = 0; spin < SPINS_PER_CLOCK_READ; spin++) {
            if (atomic_load(&worker->state) != state)
                return;
            relax();
        }
    } while (system_seconds() < deadline);

    if (change_state(worker, state, sleeping))
        sleep_while(worker, sleeping);
}

static void run_tasks(uint32_t self)
{
    for (uint32_t turn = 0; turn < job.workers; turn++) {
        pool_worker *owner = &crew[(self + turn) % job.workers];
        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            uint64_t index = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed);
            if (index < owner->end)
                job.task(job.context, index, self);
        }
    }
}

static void *worker_main(void *argument)
{
    pool_worker *self = argument;
    (void)pthread_setname_np(pthread_self(), "adjit");
    for (;;) {
        wait_while(self, IDLE, ASLEEP);
        if (!change_state(self, INVITED, WORKING))
            continue;
        run_tasks((uint32_t)(self - crew));
        if (atomic_exchange(&self->state, IDLE) == AWAITED)
            wake(self);
    }
    return NULL;
}

/* The child of a fork has none of the threads. */
static void forget_threads(void)
{
    started = 0;
    atomic_store(&busy, false);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    (void)pthread_atfork(NULL, NULL, forget_threads);
}

static bool start_thread(pool_worker *worker)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes))
        return false;
    (void)pthread_attr_setstacksize(&attributes, STACK_BYTES);
    (void)pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

    /* The host program's signals belong to its own threads. */
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);

    atomic_store(&worker->state, IDLE);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, worker_main, worker);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return !error;
}

/* Returns how many workers there are, which is fewer than `wanted` if the system refuses one. */
static uint32_t start_workers(uint32_t wanted)
{
    while (started + 1 < wanted && start_thread(&crew[started + 1]))
        started++;
    return started + 1 < wanted ? started + 1 : wanted;
}

static void share_out(uint64_t count)
{
    uint64_t next = 0;
    for (uint32_t i = 0; i < job.workers; i++) {
        atomic_store_explicit(&crew[i].next, next, memory_order_relaxed);
        next += count / job.workers + (i < count % job.workers);
        crew[i].end = next;
    }
}

void pool_run(uint32_t workers, uint64_t count,
              void (*task)(void *context, uint64_t index, uint32_t worker), void *context)
{
    pool_run_polling(workers, count, task, NULL, context);
}

void pool_run_polling(uint32_t workers, uint64_t count,
                      void (*task)(void *context, uint64_t index, uint32_t worker),
                      void (*poll)(void *context), void *context)
{
    if (workers > count)
        workers = (uint32_t)count;
    if (workers <= 1 || atomic_exchange(&busy, true)) {
        for (uint64_t index = 0; index < count; index++)
            task(context, index, 0);
        return;
    }

    job = (pool_job){task, poll, context, start_workers(workers)};
    share_out(count);
    for (uint32_t i = 1; i < job.workers; i++) {
        if (atomic_exchange(&crew[i].state, INVITED) == ASLEEP)
            wake(&crew[i]);
    }
    run_tasks(0);
    for (uint32_t i = 1; i < job.workers; i++) {
        if (!change_state(&crew[i], INVITED, IDLE))
            wait_while(&crew[i], WORKING, AWAITED);
    }
    atomic_store(&busy, false);
}
