/* A GPU, and its primary context, which it shares with other libraries and never resets. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "runtime/device/backend.h"
#include "runtime/device/cuda/compiler.h"
#include "runtime/device/cuda/driver.h"
#include "runtime/device/cuda/faults.h"
#include "runtime/device/cuda/stream.h"

enum {
    CUDA_MAX_DEVICES = 64,
    CUDA_MODEL_BYTES = 256
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there is one per GPU */
typedef struct cuda_device {
    aj_device base;
    cu_device handle;
    gpu_model model;
    char model_name[CUDA_MODEL_BYTES];
    int multiprocessors;
    bool has_pools;

    pthread_mutex_t lock; /* for starting, and for what changes afterwards */
    atomic_bool started;  /* the rest is set */
    cu_context context;

    /* Waiting for the whole context would break a stream's capture, so the two take turns. */
    pthread_rwlock_t capture_turn;
    cu_function set_conditions; /* see branch.c */

    aj_stream own;    /* ordered with the legacy default stream */
    cu_stream joined; /* waits for all the others; see streams_join() */
    cu_pool pool;     /* NULL without stream-ordered allocation */
    atomic_bool pool_disabled;
    fault_channel faults;
    atomic_bool prints; /* a kernel that prints has been built */

    /* The GPUs that this one may access, as sets of ordinals. */
    _Atomic uint64_t reaches_memory;
    _Atomic uint64_t reaches_pool;
    atomic_bool has_had_peers;
} cuda_device;

static inline cuda_device *cuda_device_of(aj_device *device)
{
    return (cuda_device *)device;
}

aj_status cuda_open(int ordinal, aj_device **out);

/* NULL unless it has been opened. */
cuda_device *cuda_device_at(int ordinal);

/* Refuses in a fork of a process that had started the driver. */
aj_status cuda_check_process(void);

/* AJ_ERR_UNSUPPORTED for the CPU, which has no `things`. */
aj_status cuda_require_gpu(const aj_device *device, const char *things);

/* Creates the context and the rest, once. */
aj_status cuda_start(cuda_device *device);

/* Brackets calls of the driver: makes the device's context current, starting the device on first
 * use, and then restores the caller's. */
typedef struct {
    bool pushed;
} context_guard;

aj_status cuda_enter(cuda_device *device, context_guard *guard);
void cuda_leave(context_guard guard);

/* The same for clean-up, which has no way to fail and must keep the thread's message. */
bool cuda_enter_started(cuda_device *device, context_guard *guard);

/* One call of the driver, in that bracket. Its arguments are read once the device has started. */
#define DRIVER_ON(device, function, ...)                    \
    __extension__({                                         \
        context_guard entered;                              \
        aj_status outcome = cuda_enter((device), &entered); \
        if (outcome == AJ_OK) {                             \
            outcome = DRIVER(function, __VA_ARGS__);        \
            cuda_leave(entered);                            \
        }                                                   \
        outcome;                                            \
    })

/* After a wait for the device: flushes what kernels printed, and reports a fault in them. */
aj_status cuda_after_wait(cuda_device *device);

/* In the device's context: waits for the work of every library. */
cu_result context_synchronize(cuda_device *device);

void cuda_finish(aj_device *base);
aj_status cuda_describe(aj_device *base, aj_device_info *info);
aj_status cuda_synchronize(aj_device *base);
aj_status cuda_report(aj_device *base);
