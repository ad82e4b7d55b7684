/* From a specialised function to C that runs one thread in each lane of a vector. Neighbours on the
 * launch's last axis share a vector. The source needs Clang, and no header. */
#pragma once

#include "codegen/ir/ir.h"

typedef struct {
    uint32_t register_bytes;
    bool masked_memory; /* loads and stores can skip lanes at little cost */
    bool serial;        /* one thread at a time */
    bool one_lane;      /* one thread at a time on each worker */
    bool defers_sums;   /* leave no simd_sum exclusive: defer adds of floats, and use atomics */
    bool no_copies;     /* give no simd_sum a copy_type */

    /* If not 0, the last axis trades places with the one this many before it, in the code's dim,
     * its tasks and its faults. */
    uint32_t swap;
} simd_options;

enum {
    SIMD_NO_REACH = -1
};

/* How the code accumulates into a root and those that it overlaps. */
typedef struct {
    /* Two workers must never reach the same cell at once: the adds are plain, or round by their
     * order. */
    bool exclusive;

    /* If not IR_VOID, the memory is only ever added to, in this type. So each worker may be given
     * zeroed memory of its own instead, to be added up afterwards. */
    ir_type copy_type;

    /* Threads that are further apart than this on an axis share no cell; or SIMD_NO_REACH. With
     * `wraps`, that leaves out those whose index is below it, which may reach the far end. */
    int32_t reach[AJ_MAX_DIMS];
    int32_t wraps[AJ_MAX_DIMS];
} simd_sum;

/* A store to `target[table[tid]]` that each thread of a launch with one axis makes. */
typedef struct {
    bool exists;
    uint32_t target; /* roots */
    uint32_t table;  /* of i32 */
} simd_scatter;

typedef struct {
    const ir_func *fn; /* as emitted: the site of a fault is one of its values */
    const char *source;
    uint32_t lanes; /* 1 if the threads run one at a time */
    bool in_order;  /* one worker must run the whole launch */
    bool prints;
    bool can_defer; /* with defers_sums it would do the same */
    bool counts;    /* it uses the result of an atomic, which depends on the order of threads */
    size_t scratch_bytes; /* what each worker needs */
    const simd_sum *sums; /* by root; only a root that is its own alias has one */
    const struct simd_cost *cost;
    simd_scatter scatter;
} simd_kernel;

/* An add that the runtime makes after the task, so that those of all tasks keep their order. */
typedef struct {
    uintptr_t cell; /* its address, plus 1 if it holds an f64 */
    double amount;
} simd_add;

/* A box of threads, for one call of the code. builtins/cpu/kernel.inc has the same layout. */
typedef struct simd_task {
    int32_t begin[AJ_MAX_DIMS];
    int32_t end[AJ_MAX_DIMS];
    void *scratch;  /* aligned to 256 bytes */
    ir_fault fault; /* set by a failed check, which abandons the rest of the box */
    bool streams;   /* a word stored by each of the launch's threads would fill the caches */

    /* Room for deferred adds. When there is none, `make_room` must give some. */
    simd_add *next_add;
    simd_add *end_of_adds;
    void (*make_room)(struct simd_task *task);

    /* A loop that may never end asks now and then, and abandons the box if this is true. */
    bool (*must_stop)(struct simd_task *task);
    void (*print)(struct simd_task *task, const char *format, ...);
    void *launch;
} simd_task;

#define SIMD_ENTRY "adjit_run"
typedef void (*simd_entry)(const ir_arguments *arguments, simd_task *task);

/* The `swap` that suits a batch with many threads on its first axis and few on the others, as far
 * as the code tells. With `keeps_turns`, threads must take their slots in order. Does not raise. */
aj_status simd_choose_swap(const ir_func *fn, const simd_options *options, bool keeps_turns,
                           uint32_t *out);

/* Does not raise. */
aj_status simd_emit(arena *memory, const ir_func *fn, const simd_options *options,
                    simd_kernel *out);

/* A rough guess at what a launch costs one worker. */
typedef struct {
    double nanoseconds;
    double plain_adds;       /* those to memory of an exclusive simd_sum */
    double lane_nanoseconds; /* what it would cost on another axis, with every lane busy */
} simd_work;

/* The kernel's body, or a loop's. */
typedef struct simd_cost {
    simd_work own; /* of one trip of one vector, leaving out the loops inside */
    ir_value trips;
    struct simd_cost *first_loop;
    struct simd_cost *next;
} simd_cost;

/* A loop whose length the arguments do not tell is taken to make `unknown_trips`. */
simd_work simd_estimate(const simd_kernel *kernel, const ir_arguments *arguments,
                        double unknown_trips);
