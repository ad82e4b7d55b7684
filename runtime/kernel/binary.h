/* A function, specialised and compiled for one kind of launch. */
#pragma once

#include "runtime/kernel/function.h"

typedef struct {
    launch_step of;
    executable *_Atomic code; /* NULL while its compiling is deferred */
} binary_step;

typedef struct kernel_binary {
    memo_entry entry;
    kernel_function *function;
    aj_device *device;
    settings settings;
    uint32_t rank;
    uint64_t proven;
    ir_facts *facts;
    bool checks_races; /* never in an adjoint, whose races are by design */
    const ir_func *fn; /* specialised; NULL under the option interpret, which tests the passes */
    LIST(binary_step) steps; /* none if it is interpreted */

    /* See planned.h. A part has no facts but its function's. */
    bool can_plan;
    memo plans;
    const struct planned_launch *part_of;

    /* See fused.h. */
    bool can_fuse;
    bool is_fused;
    uint64_t serial; /* differs between any two that can fuse */
    memo fused;      /* the groups that begin with it */

    /* For check_cuda. */
    const kernel_function *twin;
    uint64_t twin_proven;

    /* While it is in a queue. */
    struct kernel_binary *next_queued;
    bool optional;
    bool is_deferred; /* its steps are left for binary_compile_step() */
    bool is_built;
} kernel_binary;

static inline bool is_interpreted(const aj_device *device, const settings *in_effect)
{
    return in_effect->of[OPTION_INTERPRET] && device_is_host(device);
}

/* A memo_cleanup. */
void binary_clean(void *entry);

/* Finds the steps for its specialised function, and compiles them unless that is deferred. */
aj_status binary_list_steps(kernel_binary *made);

/* Compiles the step, unless that is done. */
aj_status binary_compile_step(const kernel_binary *of, const binary_step *step);

/* Compiles all the queue's binaries at once, adds them to their functions, and empties it. */
aj_status build_queue_run(build_queue *queue);
void build_queue_discard(build_queue *queue);
