/* Timing the work that reaches a device. While any profile is open, the work of all threads goes
 * into one log, and a profile takes its part of that when it ends. */
#pragma once

#include <stdatomic.h>

#include "runtime/device/device.h"

typedef struct {
    aj_activity_kind kind;
    aj_device *device;
    const char *name;
    const char *purpose; /* of a launch or a compilation: see ir_purpose() */
    uintptr_t kernel;    /* the same for all the code of one kernel */
    const char *file;    /* of a launch: where its kernel is defined; else NULL */
    uint32_t line;
    uint64_t thread;
    double start; /* in seconds; in a profile, since it began */
    double seconds;
    aj_event *before; /* in the log, for work that is queued */
    aj_event *after;
} activity_record;

struct aj_profile {
    arena memory;
    bool is_open;
    size_t first; /* in the log */
    double start;
    double seconds;
    LIST(activity_record) records;
};

/* Work that is being timed. It lives on the stack of the thread that does the work. */
typedef struct stopwatch {
    activity_record record;
    struct stopwatch *outer;
} stopwatch;

extern _Atomic uint32_t open_profiles;

/* How deep the thread is in building native graphs, whose work does not run. */
extern _Thread_local uint32_t profile_pauses;

static inline bool is_profiling(void)
{
    return atomic_load_explicit(&open_profiles, memory_order_relaxed) && !profile_pauses;
}

/* These bracket work, and do nothing unless is_profiling(). The second passes `status` on. A
 * compilation inside a launch does not count as part of the launch. */
void stopwatch_start(stopwatch *timer, aj_activity_kind kind, aj_device *device, const char *name);
void stopwatch_start_for(stopwatch *timer, aj_activity_kind kind, aj_device *device,
                         const ir_func *fn);
aj_status stopwatch_stop(stopwatch *timer, aj_status status);
