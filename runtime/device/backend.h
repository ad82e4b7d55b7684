/* What differs between kinds of device. No entry raises, and each is safe from several threads. */
#pragma once

#include "codegen/codegen.h"

/* Each backend defines its own. */
typedef struct executable executable;
typedef struct fence fence;
typedef struct native_graph native_graph;

typedef struct prebuilt prebuilt;

typedef struct {
    bool fast_math;
    bool serial;        /* run the threads one at a time, in order, where the device can */
    bool one_lane;      /* run them one at a time on each worker, where the device has workers */
    bool deterministic; /* the same bits for any number of workers */
    uint32_t block_dim;
} build_options;

/* An if or a while, on an integer in the device's memory. */
typedef struct {
    const void *condition;
    uint32_t bytes;
    bool repeats;
    aj_status (*issue)(void *body);
    void *bodies[2]; /* for true and for false; either may be NULL */
} native_condition;

typedef struct {
    const char *name; /* "cpu" or "cuda" */
    bool host_memory; /* the host can use its pointers */

    /* Gives the device with this ordinal, always the same one. AJ_ERR_NOT_FOUND says why there is
     * none. Cheap: contexts and threads start on first use. */
    aj_status (*open)(int ordinal, aj_device **out);

    /* Memory is aligned to 64 bytes, and `bytes` is never 0. Work runs in the order of the calls,
     * and freeing waits its turn. `upload` is done with the host's memory on return. */
    aj_status (*allocate)(aj_device *device, size_t bytes, bool zeroed, void **out);
    void (*free)(aj_device *device, void *memory, size_t bytes);
    aj_status (*zero)(aj_device *device, void *memory, size_t bytes);
    aj_status (*copy)(aj_device *device, void *to, const void *from, size_t bytes);
    aj_status (*upload)(aj_device *device, void *to, const void *host, size_t bytes);

    /* These two wait for queued work, and report a fault in it. */
    aj_status (*download)(aj_device *device, void *host, const void *from, size_t bytes);
    aj_status (*synchronize)(aj_device *device);

    /* The source that `build` would compile, in `memory`. */
    aj_status (*emit)(aj_device *device, arena *memory, const ir_func *fn,
                      const build_options *options, const char **out);

    /* The source of the variant that the latest launch ran. NULL if a bundle gave the code. */
    aj_status (*emit_latest)(executable *code, arena *memory, const char **out);

    /* Emits, compiles through the cache, and loads. `fn` is specialised, and stays alive until
     * `unload`, which waits for the executable's queued launches. */
    aj_status (*build)(aj_device *device, const ir_func *fn, const build_options *options,
                       executable **out);

    /* Like `build`, from the binaries of prebuilt.h, which outlive the executable. `fn` needs no
     * instructions but those that they name. Launches then never compile. */
    aj_status (*adopt)(aj_device *device, const ir_func *fn, const prebuilt *binaries,
                       uint32_t count, executable **out);

    /* Compiles what `launch` would have to for these arguments, and reads none of their memory. */
    aj_status (*prepare)(executable *code, const ir_arguments *arguments);
    aj_status (*launch)(executable *code, const ir_arguments *arguments);
    void (*unload)(executable *code);

    /* The rest is NULL for a device whose work is done when each call returns. */

    /* Fills all of `info` but its size. */
    aj_status (*describe)(aj_device *device, aj_device_info *info);

    /* Queues a fill with the low `width` bytes of `word`. The width is 1, 2 or 4, and divides the
     * address and `bytes`. */
    aj_status (*fill)(aj_device *device, void *memory, size_t bytes, uint32_t word, size_t width);

    /* The thread's later work on the device waits for what it has queued on the other, which has
     * the same backend. */
    aj_status (*follow)(aj_device *device, aj_device *other);

    /* Queues a copy from another device of the same backend, in order with the work on both. */
    aj_status (*copy_from_peer)(aj_device *device, void *to, aj_device *other, const void *from,
                                size_t bytes);

    /* Whether launches on `accessor` may use the memory at `data` on such a device. If not, the
     * message says what would allow it. NULL stands for an empty array. */
    aj_status (*check_reach)(const aj_device *accessor, const aj_device *owner, const void *data);

    /* Waits for the work of every library on the device, and keeps the thread's message. */
    void (*finish)(aj_device *device);
    bool (*is_borrowed)(const aj_stream *stream);

    /* Reports a fault in work that has finished, and does not wait for the rest. */
    aj_status (*report)(aj_device *device);

    /* Locks whole pages of the host's memory, for every device of the backend. */
    aj_status (*pin)(aj_device *device, void *memory, size_t bytes);
    void (*unpin)(aj_device *device, void *memory);

    /* Queues a copy, either way, between the device's memory and pinned memory. */
    aj_status (*copy_pinned)(aj_device *device, void *to, const void *from, size_t bytes,
                             bool to_host);

    /* A fence is passed once all the work now queued on the device, on any stream, is done. After a
     * failure of the device it counts as passed. The last two keep the thread's message. */
    aj_status (*fence_new)(aj_device *device, fence **out);
    bool (*fence_passed)(fence *mark, bool wait);
    void (*fence_free)(fence *mark);

    /* Makes a graph of the `zero`, `fill`, `copy` and `launch` calls that `issue` makes for this
     * device on this thread, which must not run. AJ_ERR_UNSUPPORTED means that the work has to be
     * issued anew for each run. A graph may be freed while it is queued. */
    aj_status (*graph_new)(aj_device *device, aj_status (*issue)(void *context), void *context,
                           native_graph **out);
    aj_status (*graph_launch)(native_graph *graph);
    void (*graph_free)(native_graph *graph);

    /* One more call that `issue` may make. AJ_ERR_NOT_FOUND if no graph is being made. */
    bool (*graph_can_branch)(aj_device *device);
    aj_status (*graph_branch)(aj_device *device, const native_condition *branch);
} backend;

/* The start of each backend's own device struct. */
struct aj_device {
    const backend *backend;
    char name[16];
    int ordinal;
    codegen_target target;
    uint32_t register_bytes; /* of a CPU's vectors; else 0 */

    /* How many faults were reported only after their launch had returned. */
    _Atomic uint64_t late_faults;
};

extern const backend cpu_backend;
extern const backend cuda_backend;

/* Compiles for a GPU architecture, such as 90, without a GPU, and keeps the result only in the
 * cache. `fn` should come from cuda_target. */
aj_status cuda_check_build(const ir_func *fn, const build_options *options, int architecture);
extern const codegen_target cuda_target;

/* Sets the message for a fault in a launch of `fn`, and returns AJ_ERR_FAULT. `shape` is that of
 * the root that the failed check names, or NULL. */
aj_status report_fault(const ir_func *fn, const ir_fault *fault, const int64_t *shape);
