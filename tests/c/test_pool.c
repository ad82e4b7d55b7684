/* The thread pool runs each task once, and is sized as documented. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/pool.h"
#include "support/pool_size.h"
#include "support/system.h"
#include "tests/c/helpers/sandbox.h"

#define PATIENCE_SECONDS 30.0

enum {
    WORKERS = 5,
    MOST_TASKS = 300,
    CALLERS = 4,
    LONG_ENOUGH_TO_SLEEP = 20000 /* microseconds */
};

typedef struct {
    uint32_t workers;
    int runs[MOST_TASKS]; /* not atomic, so that TSan checks the pool's ordering */
    atomic_bool busy[WORKERS];
    atomic_bool broken;
} tally;

static void count_task(void *context, uint64_t index, uint32_t worker)
{
    tally *counts = context;
    if (worker >= counts->workers || atomic_exchange(&counts->busy[worker], true)) {
        counts->broken = true;
        return;
    }
    counts->runs[index]++;
    counts->busy[worker] = false;
}

static void *run_many_jobs(void *right)
{
    *(bool *)right = true;
    for (uint64_t count = 0; count < MOST_TASKS; count++) {
        tally counts = {.workers = 1 + count % WORKERS};
        pool_run(counts.workers, count, count_task, &counts);
        for (uint64_t index = 0; index < MOST_TASKS; index++)
            *(bool *)right &= counts.runs[index] == (index < count) && !counts.broken;
    }
    return NULL;
}

static void test_each_task_runs_once_for_several_callers(void **state)
{
    (void)state;
    pthread_t callers[CALLERS];
    bool right[CALLERS];
    run_many_jobs(&right[0]);
    assert_true(right[0]);
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, run_many_jobs, &right[i]), 0);
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(callers[i], NULL);
        assert_true(right[i]);
    }
}

typedef struct {
    atomic_int arrived;
    atomic_int met;
} meeting;

static void meet(void *context, uint64_t index, uint32_t worker)
{
    (void)index;
    meeting *place = context;
    place->arrived++;
    double start = system_seconds();
    while (place->arrived < WORKERS && system_seconds() - start < PATIENCE_SECONDS)
        system_pause(start);
    bool all_here = place->arrived == WORKERS;
    if (worker)
        usleep(LONG_ENOUGH_TO_SLEEP); /* the caller falls asleep waiting */
    place->met += all_here;
}

static void assert_all_work_at_once(void)
{
    meeting place = {0};
    pool_run(WORKERS, WORKERS, meet, &place);
    assert_int_equal(place.met, WORKERS);
}

static void test_workers_run_together_and_wake_from_sleep(void **state)
{
    (void)state;
    assert_all_work_at_once();
    usleep(LONG_ENOUGH_TO_SLEEP);
    assert_all_work_at_once();
}

static void test_the_pool_works_after_fork(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip(); /* TSan does not allow threads in the child of a threaded process */
#endif
    assert_all_work_at_once();
    assert_child_passes(start_child(assert_all_work_at_once));
    assert_all_work_at_once();
}

/* The size is settled on first use, so each of these needs a child. */
static void size_from_the_setting(void)
{
    setenv("ADJIT_NUM_THREADS", "7", 1);
    assert_int_equal(pool_size(), 7);
    assert_int_equal(count_warnings(), 0);
}

static void size_from_the_affinity(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    setenv("ADJIT_NUM_THREADS", "7 or so", 1);
    assert_int_equal(pool_size(), 1);
    assert_int_equal(count_warnings(), 1);
    assert_contains(last_warning(), "ADJIT_NUM_THREADS is '7 or so'");
}

static void test_the_size_follows_the_setting_or_else_the_affinity(void **state)
{
    (void)state;
    assert_child_passes(start_child(size_from_the_setting));
    assert_child_passes(start_child(size_from_the_affinity));
}

static void write_text(const char *path, const char *text)
{
    write_file(path, text, strlen(text));
}

static void test_the_tightest_cgroup_quota_counts(void **state)
{
    (void)state;
    assert_int_equal(pool_cgroup_quota("groups", "."), UINT32_MAX);
    write_text("groups", "no colons\n3:cpu,cpuacct:/unseen\n0::/outer/inner\n");
    mkdir("outer", S_IRWXU);
    mkdir("outer/inner", S_IRWXU);
    mkdir("cpu,cpuacct", S_IRWXU);

    write_text("outer/inner/cpu.max", "max 100000\n");
    write_text("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    write_text("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    assert_int_equal(pool_cgroup_quota("groups", "."), UINT32_MAX);
    write_text("outer/inner/cpu.max", "800000 100000\n");
    assert_int_equal(pool_cgroup_quota("groups", "."), 8);
    write_text("outer/cpu.max", "250000 100000\n");
    assert_int_equal(pool_cgroup_quota("groups", "."), 3);
    write_text("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(pool_cgroup_quota("groups", "."), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandbox_test(test_each_task_runs_once_for_several_callers),
        sandbox_test(test_workers_run_together_and_wake_from_sleep),
        sandbox_test(test_the_pool_works_after_fork),
        sandbox_test(test_the_size_follows_the_setting_or_else_the_affinity),
        sandbox_test(test_the_tightest_cgroup_quota_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
