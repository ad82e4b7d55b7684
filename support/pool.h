/* The CPU's worker threads. They start on first need. */
#pragma once

#include <stdint.h>

enum {
    POOL_MOST_WORKERS = 1024
};

/* ADJIT_NUM_THREADS, else the smaller of the CPU affinity and the cgroup's quota, which the MPI
 * ranks of one host divide among them. */
uint32_t pool_size(void);

/* Calls `task` once for each index below `count`, and returns when all are done. The caller takes
 * part, as worker 0. `worker` is below `workers`, which is at most pool_size(), and no two tasks of
 * this call run at once with the same one. Each worker starts on its own run of neighbouring
 * indices, and then helps the others. Safe from several threads, and after fork. */
void pool_run(uint32_t workers, uint64_t count,
              void (*task)(void *context, uint64_t index, uint32_t worker), void *context);

/* The same, but the caller calls `poll` now and then while it waits for the others. */
void pool_run_polling(uint32_t workers, uint64_t count,
                      void (*task)(void *context, uint64_t index, uint32_t worker),
                      void (*poll)(void *context), void *context);
