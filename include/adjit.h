/* adjit: a JIT kernel runtime with automatic differentiation.
 *
 * Write kernels in kernel IR (docs/kernel-ir.md), load them as a module, and launch them over
 * arrays on the CPU or a CUDA device. Launches made while a tape records can be differentiated.
 *
 * Conventions:
 * - A call that can fail returns a status and leaves a message for aj_last_error(). It then sets
 *   its output handles to NULL.
 * - The caller releases every handle that it gets through an `out` parameter, except devices.
 *   Releasing NULL does nothing. Kernels, views, launches and tapes keep alive what they use.
 * - aj_array_retain() and its kin return their argument, which then needs one more release.
 * - A struct that starts with `size` may grow at its end. Set `size` to its sizeof; zero in any
 *   other field means the default.
 * - Calls are safe from several threads, except that a tape belongs to one thread at a time. A
 *   thread that exits ends its recording and its forward mode, and discards its capture.
 * - Types are named as in kernel IR: "f32", "vec3", "mat<2, 3, f64>", "struct P { x: f32 }". */
#ifndef ADJIT_H
#define ADJIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define AJ_VERSION "0.1.0"
#define AJ_MAX_DIMS 4
#define AJ_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct aj_device aj_device;
typedef struct aj_module aj_module;
typedef struct aj_kernel aj_kernel;
typedef struct aj_array aj_array;
typedef struct aj_bvh aj_bvh;
typedef struct aj_mesh aj_mesh;
typedef struct aj_tape aj_tape;
typedef struct aj_stream aj_stream;
typedef struct aj_event aj_event;
typedef struct aj_graph aj_graph;
typedef struct aj_profile aj_profile;
typedef struct aj_hash_grid aj_hash_grid;

/* ------------------------------------------------------------------------- errors and logging */

typedef enum {
    AJ_OK = 0,
    AJ_ERR_ARGUMENT = 1,  /* a value passed to the call is not valid */
    AJ_ERR_TYPE = 2,      /* a value passed to the call has the wrong type or rank */
    AJ_ERR_NOT_FOUND = 3, /* no such kernel, option, device or file */
    AJ_ERR_SOURCE = 4,    /* a mistake in kernel IR */
    AJ_ERR_COMPILER = 5,  /* Clang or NVRTC is missing or failed */
    AJ_ERR_FAULT = 6,     /* a kernel indexed out of range, divided by zero or failed an assert */
    AJ_ERR_GRADIENT = 7,  /* the gradient could not be right, so it was refused */
    AJ_ERR_MEMORY = 8,    /* the host or the device is out of memory */
    AJ_ERR_DEVICE = 9,    /* the driver reported an error */
    AJ_ERR_STATE = 10,    /* the call is not valid at this point */
    AJ_ERR_UNSUPPORTED = 11, /* the device or system cannot do this */
    AJ_ERR_INTERNAL = 12,    /* a bug in adjit */
    AJ_ERR_INTERRUPTED = 13  /* see aj_set_interrupt_callback() */
} aj_status;

/* The version of the library in use, which may be newer than AJ_VERSION. */
AJ_API const char *aj_version(void);

/* The message of this thread's last failed call. Valid until the thread next calls the library. */
AJ_API const char *aj_last_error(void);

typedef enum {
    AJ_LOG_INFO = 1,   /* a kernel was compiled or loaded from the cache */
    AJ_LOG_WARNING = 2 /* the call went on, but its result may not be what was meant */
} aj_log_level;

typedef void (*aj_log_callback)(aj_log_level level, const char *message, void *context);

/* Messages go to `callback`, on the thread that called the library, or nowhere if it is NULL. */
AJ_API void aj_set_log_callback(aj_log_callback callback, void *context);

typedef bool (*aj_interrupt_callback)(void *context);

/* A launch on the CPU, or a loop on the host, calls this about ten times a second, on the thread
 * that called the library. If it returns true, the work stops part of the way with
 * AJ_ERR_INTERRUPTED. */
AJ_API void aj_set_interrupt_callback(aj_interrupt_callback callback, void *context);

/* ------------------------------------------------------------------------------------ devices */

/* Finds "cpu", "cuda" (the first GPU) or "cuda:N". NULL finds the first GPU if there is a usable
 * one, else the CPU. A GPU is usable if NVRTC is installed, or a bundle for it has been loaded.
 * Devices live as long as the process. */
AJ_API aj_status aj_device_get(const char *name, aj_device **out);

/* Lists the usable devices: index 0 is the CPU. Returns NULL past the last one. */
AJ_API aj_device *aj_device_at(size_t index);

/* "cpu" or "cuda:N". */
AJ_API const char *aj_device_name(const aj_device *device);

typedef struct {
    uint32_t size;
    int32_t ordinal;      /* of a GPU; -1 for the CPU */
    const char *model;    /* such as "NVIDIA H200"; lives as long as the process */
    int32_t architecture; /* of a GPU, such as 90; else 0 */
    int32_t processors;   /* a GPU's multiprocessors, or the threads that run a launch on the CPU */
    uint64_t shared_bytes; /* the most shared memory for one block on a GPU */
    uint64_t total_bytes;
    uint64_t
        free_bytes; /* only this starts a GPU's context: a `size` that ends before it does not */
} aj_device_info;

/* Fills `info`, whose `size` the caller has set. */
AJ_API aj_status aj_device_describe(aj_device *device, aj_device_info *info);

/* Waits for the device's queued work, on every stream, and reports a fault in it. */
AJ_API aj_status aj_device_synchronize(aj_device *device);

/* A GPU's arrays come from a pool, where it has one, so that making and releasing them waits for
 * nothing. The CPU has none: all its figures are zero. */
typedef struct {
    uint32_t size;
    uint16_t supported;
    uint16_t enabled;
    uint64_t used_bytes;
    uint64_t peak_used_bytes;
    uint64_t reserved_bytes; /* taken from the system, in use or not */
    uint64_t threshold;      /* how many free bytes it keeps, instead of giving them back */
} aj_pool_info;

AJ_API aj_status aj_pool_describe(aj_device *device, aj_pool_info *info);

/* Where there is no pool, enabling it and setting its threshold fail: with AJ_ERR_ARGUMENT for the
 * CPU, and AJ_ERR_UNSUPPORTED for a GPU. Arrays that exist stay valid. */
AJ_API aj_status aj_pool_set_enabled(aj_device *device, bool enabled);
AJ_API aj_status aj_pool_set_threshold(aj_device *device, uint64_t bytes);

/* What one GPU may access of another's. */
typedef enum {
    AJ_PEER_MEMORY = 1, /* every array */
    AJ_PEER_POOL = 2    /* the arrays that adjit allocated from its memory pool */
} aj_peer_kind;

/* Whether launches on `accessor` can be given `owner`'s arrays, and whether they now are. Both are
 * true for a GPU with itself, and false with the CPU. Either output may be NULL. */
AJ_API aj_status aj_peer_access_get(aj_device *owner, aj_device *accessor, aj_peer_kind kind,
                                    bool *supported, bool *enabled);

/* Turns that access on or off, one way. Enabling fails with AJ_ERR_UNSUPPORTED for GPUs that cannot
 * reach each other, and with AJ_ERR_ARGUMENT for the CPU. Disabling then does nothing. */
AJ_API aj_status aj_peer_access_set(aj_device *owner, aj_device *accessor, aj_peer_kind kind,
                                    bool enable);

/* ------------------------------------------------------------------------- streams and events */

/* A GPU runs the work on one stream in order, and that on different streams in any order. Each
 * thread has a current stream for each GPU, which takes its launches, copies, fills, allocations
 * and graphs. At first that is the GPU's own stream, which is ordered with CUDA's legacy default
 * stream. An array may be released while work on any stream still uses it.
 *
 * The CPU finishes its work before each call returns, and has neither streams nor events: asking
 * for one fails with AJ_ERR_UNSUPPORTED. */

/* Lower priorities run first; 0 is the usual one, and others are clamped to the GPU's range. */
AJ_API aj_status aj_stream_create(aj_device *device, int priority, aj_stream **out);

/* Borrows a CUstream, which must outlive the handle. NULL is the legacy default stream. */
AJ_API aj_status aj_stream_wrap(aj_device *device, void *native, aj_stream **out);

AJ_API aj_stream *aj_stream_retain(aj_stream *stream);
AJ_API void aj_stream_release(aj_stream *stream);

/* The CUstream. */
AJ_API void *aj_stream_native(const aj_stream *stream);

/* This thread's current stream. Setting NULL goes back to the GPU's own. Setting orders nothing. */
AJ_API aj_status aj_device_get_stream(aj_device *device, aj_stream **out);
AJ_API aj_status aj_device_set_stream(aj_device *device, aj_stream *stream);

/* Waits for the stream's queued work, and reports a fault in it. */
AJ_API aj_status aj_stream_synchronize(aj_stream *stream);
AJ_API aj_status aj_stream_is_done(aj_stream *stream, bool *done);

/* Later work on `stream` waits for what is now queued on `other`, or for the event's last record.
 * They may be on another GPU. The caller does not wait. */
AJ_API aj_status aj_stream_wait_stream(aj_stream *stream, aj_stream *other);
AJ_API aj_status aj_stream_wait_event(aj_stream *stream, aj_event *event);

enum {
    AJ_EVENT_TIMED = 1 << 0 /* for aj_event_elapsed() */
};

AJ_API aj_status aj_event_create(aj_device *device, uint32_t flags, aj_event **out);
AJ_API void aj_event_release(aj_event *event);

/* Marks the point that a stream of the event's GPU has reached. NULL means the current stream. */
AJ_API aj_status aj_event_record(aj_event *event, aj_stream *stream);
AJ_API aj_status aj_event_synchronize(aj_event *event);
AJ_API aj_status aj_event_is_done(aj_event *event, bool *done);

/* The time between two timed events. Waits for both. */
AJ_API aj_status aj_event_elapsed(aj_event *start, aj_event *end, double *seconds);

/* -------------------------------------------------------------------------------------- types */

/* Gives a type's size and alignment in bytes. Layouts are C's; matrices are row-major. */
AJ_API aj_status aj_type_layout(const char *type, size_t *size, size_t *alignment);

/* ------------------------------------------------------------------------ modules and kernels */

/* Parses `source` as a module. `name` stands for it in messages. Nothing is compiled until a
 * kernel is launched. A NULL source makes an empty module, for use with aj_kernel_create(). */
AJ_API aj_status aj_module_create(const char *name, const char *source, aj_module **out);

/* The same for a `.aj` file or a bundle, and for the bytes of one, which are copied. Only a file
 * can import others. */
AJ_API aj_status aj_module_load(const char *path, aj_module **out);
AJ_API aj_status aj_module_read(const char *name, const void *bytes, size_t size, aj_module **out);

AJ_API aj_module *aj_module_retain(aj_module *module);
AJ_API void aj_module_release(aj_module *module);

/* Lists the names of the module's kernels. Returns NULL past the last one. */
AJ_API const char *aj_module_kernel_at(const aj_module *module, size_t index);

/* Handles to one kernel share its options and compiled code. */
AJ_API aj_status aj_module_get_kernel(aj_module *module, const char *name, aj_kernel **out);

/* Makes a kernel from a source of its own, which holds exactly one kernel and all that it calls.
 * The kernel takes only its options from `module`. For programs that generate kernels. */
AJ_API aj_status aj_kernel_create(aj_module *module, const char *source, aj_kernel **out);

AJ_API aj_kernel *aj_kernel_retain(aj_kernel *kernel);
AJ_API void aj_kernel_release(aj_kernel *kernel);

/* Lists the names of the kernel's parameters. Returns NULL past the last one. Unless `type` is
 * NULL, it receives the parameter's type, or NULL if that is generic. */
AJ_API const char *aj_kernel_param_at(const aj_kernel *kernel, size_t index, const char **type);

/* Checks the kernel's types now, instead of at its first launch. A generic kernel passes. */
AJ_API aj_status aj_kernel_check(aj_kernel *kernel);

/* Checks the kernels, and compiles them side by side for the likeliest launch on the device: one
 * whose arrays are contiguous, do not overlap and are large enough. Any other launch, and a generic
 * kernel, still compiles when it comes. */
AJ_API aj_status aj_kernels_compile(aj_kernel *const *kernels, size_t count, aj_device *device);

/* How many more kernels could compile at no cost beside the thread's next launch. It is 0 while the
 * cache has what is asked of it, and under a tape or capture, which use the cores themselves. */
AJ_API size_t aj_spare_compilers(void);

/* Calls a function of `source` that takes no arguments, on this thread and with no compiler.
 * `*result_type` receives the type of its result, or NULL if it has none, and lives as long as the
 * process. `value` receives the result's bytes. If they exceed `capacity`, the function does not
 * run and the call fails with AJ_ERR_ARGUMENT, but still gives the type. */
AJ_API aj_status aj_evaluate(const char *source, const char *function, const char **result_type,
                             void *value, size_t capacity);

/* Spells one of the module's own types, such as "Particle", as the calls that take a type need it.
 * The text lives as long as the process. */
AJ_API aj_status aj_module_get_type(aj_module *module, const char *name, const char **out);

/* ------------------------------------------------------------------------------------ bundles */

/* Compiles kernels and their adjoints, with the options in effect, into a file that runs with no
 * compiler (docs/bundles.md). `targets` lists CPU levels and GPU architectures, such as
 * "sse2,avx2,sm_90". NULL means each level of this machine's CPU architecture, and its GPUs. A
 * generic kernel is compiled for the types that it has been launched with. */
AJ_API aj_status aj_bundle_save(const char *path, const char *targets, aj_kernel *const *kernels,
                                size_t count);

/* Lists the targets of a module that was loaded from a bundle. Returns NULL past the last one. */
AJ_API const char *aj_bundle_target_at(const aj_module *module, size_t index);

/* Gives the one that launches on `device` run. If none suits, it fails with AJ_ERR_UNSUPPORTED, and
 * says what the bundle holds and what the device needs. */
AJ_API aj_status aj_bundle_target_for(const aj_module *module, aj_device *device, const char **out);

/* ------------------------------------------------------------------------------------ options */

/* Options (docs/options.md) are set for the process, a module or a kernel, and the innermost
 * setting wins. A change takes effect at the next launch. AJ_INHERIT removes a setting. */
#define AJ_INHERIT INT64_MIN

AJ_API aj_status aj_set_option(const char *name, int64_t value);
AJ_API aj_status aj_module_set_option(aj_module *module, const char *name, int64_t value);
AJ_API aj_status aj_kernel_set_option(aj_kernel *kernel, const char *name, int64_t value);

/* The value in effect at that level. */
AJ_API aj_status aj_get_option(const char *name, int64_t *out);
AJ_API aj_status aj_module_get_option(aj_module *module, const char *name, int64_t *out);
AJ_API aj_status aj_kernel_get_option(aj_kernel *kernel, const char *name, int64_t *out);

/* Lists the options' names. Returns NULL past the last one. */
AJ_API const char *aj_option_at(size_t index);

/* ------------------------------------------------------------------------------------- arrays */

enum {
    AJ_REQUIRES_GRAD = 1 << 0, /* the array has a gradient, which starts at zero */
    AJ_UNINITIALIZED = 1 << 1, /* skip zeroing the elements */
    AJ_READ_ONLY = 1 << 2,     /* refuse to write the elements */
    AJ_RETAIN_GRAD = 1 << 3,   /* see aj_array_retain_grad() */

    /* For a new array on the CPU: page-locked at its first copy to or from a GPU, so that such
     * copies are queued. adjit waits for such a copy before it next touches the array on the host.
     */
    AJ_PINNED = 1 << 4,

    /* Only from aj_array_describe(): it was made over the memory of another of adjit's arrays. */
    AJ_ALIAS = 1 << 5
};

typedef struct {
    uint32_t size;
    uint32_t flags;
    aj_device *device;
    const char *dtype;
    void *data; /* the first element, in the device's memory */
    size_t element_size;
    int64_t ndim;
    int64_t shape[AJ_MAX_DIMS];
    int64_t strides[AJ_MAX_DIMS]; /* in bytes; any sign */
} aj_array_info;

/* Makes a row-major array of zeros with 1 to AJ_MAX_DIMS dimensions. */
AJ_API aj_status aj_array_create(aj_device *device, const char *dtype, int ndim,
                                 const int64_t *shape, uint32_t flags, aj_array **out);

/* Makes an array over the caller's memory. `deleter(context)`, if given, runs on any thread once
 * nothing uses the memory. It does not run if this call fails. Strides are taken as given, so
 * zeros repeat an element. Call aj_array_map() before writing the memory yourself. If the memory is
 * that of another array, the new one acts as a view of it. */
AJ_API aj_status aj_array_wrap(const aj_array_info *info, void (*deleter)(void *context),
                               void *context, aj_array **out);

/* Makes an array over `base`'s memory and gradient, starting `offset` bytes from its first
 * element. A NULL dtype keeps the type, and NULL strides mean row-major. */
AJ_API aj_status aj_array_view(aj_array *base, const char *dtype, int64_t offset, int ndim,
                               const int64_t *shape, const int64_t *strides, aj_array **out);

/* Makes a view with no gradient. No derivative flows through what is read from it. */
AJ_API aj_status aj_array_detach(aj_array *array, aj_array **out);

AJ_API aj_array *aj_array_retain(aj_array *array);
AJ_API void aj_array_release(aj_array *array);

/* Fills `info`, whose `size` the caller has set. */
AJ_API aj_status aj_array_describe(const aj_array *array, aj_array_info *info);

/* An element may be a struct with arrays, as handles. The array keeps alive those that are written,
 * filled or copied into it. This tells whether `member`, which may be any pointer, is one. */
AJ_API bool aj_array_holds(const aj_array *array, const aj_array *member);

/* Gives the array's gradient, or NULL if it has none. */
AJ_API aj_status aj_array_get_grad(aj_array *array, aj_array **out);

/* Replaces the gradient by an array of the same device, type and shape, or removes it (NULL). */
AJ_API aj_status aj_array_set_grad(aj_array *array, aj_array *grad);

/* Backward uses up the gradient of a value where it finds the write that made it. With `retain`,
 * the array's gradient keeps that too, as a record; no other gradient changes. */
AJ_API aj_status aj_array_retain_grad(aj_array *array, bool retain);

/* Copy all elements from or to row-major host memory of exactly that many bytes. */
AJ_API aj_status aj_array_write(aj_array *array, const void *host, size_t bytes);
AJ_API aj_status aj_array_read(aj_array *array, void *host, size_t bytes);

/* Copies between arrays of one type and shape, on any devices. A tape records it. */
AJ_API aj_status aj_array_copy(aj_array *to, aj_array *from);

/* Sets each element to the `bytes` at `element`, or to zero if that is NULL. A tape records it. */
AJ_API aj_status aj_array_fill(aj_array *array, const void *element, size_t bytes);

/* Bracket the time in which code outside adjit may write the array's memory, so that tapes keep
 * copies of what they need from it. Calls nest. */
AJ_API aj_status aj_array_map(aj_array *array);
AJ_API void aj_array_unmap(aj_array *array);

/* For code that is given the array's address. Maps its memory for as long as that lives, unless it
 * has or is a gradient. In a recording's result that has one, the tape sees writes until it next
 * uses the array. This is no read of the values, so it may come during a capture. */
AJ_API aj_status aj_array_lend(aj_array *array);

/* Whether this thread's tape or forward mode takes derivatives through the array, or if it has
 * neither, whether another thread's may. If so, what the caller computes from its values is
 * *untracked*: no derivative can follow that. */
AJ_API bool aj_array_is_differentiated(aj_array *array);

/* Says that the array now holds such values. If a gradient arrives there, backward fails with
 * AJ_ERR_GRADIENT and the message `cause`. In forward mode this call fails so. Integers count
 * only once their bits are used as floats. */
AJ_API aj_status aj_array_set_untracked(aj_array *array, const char *cause);

typedef enum {
    AJ_HOOK_WRITE = 1, /* adjit is about to write the memory */
    AJ_HOOK_CHECK = 2, /* another hook is being added */
    AJ_HOOK_END = 3    /* the memory is being freed */
} aj_hook_event;

/* Tells another library that shares the array's memory of each write to it, on the writing thread.
 * A hook that returns false is not called again. */
typedef bool (*aj_write_hook)(void *context, aj_hook_event event);
AJ_API aj_status aj_array_add_write_hook(aj_array *array, aj_write_hook hook, void *context);

/* --------------------------------------------------------------------------- array algorithms */

/* These run in parallel on their arrays' one device, and do not wait for a GPU. Tapes record them
 * and graphs capture them. An array may be any view with fewer than 2^31 elements. Floats are
 * summed as f64 and rounded once; integers wrap. docs/algorithms.md has the rest. */

/* Sums numbers, or vectors and matrices by component. `out` has their type. It has either one
 * element, or their shape with extent 1 on the one axis to sum along. */
AJ_API aj_status aj_array_sum(aj_array *out, aj_array *values);

/* Likewise sums the products of all the components of two arrays of one type and shape, so `out`
 * has their scalar type. */
AJ_API aj_status aj_array_inner(aj_array *out, aj_array *a, aj_array *b);

/* Prefix sums of a 1D array, with or without each element itself. `out` may be `values`. */
AJ_API aj_status aj_array_scan(aj_array *out, aj_array *values, bool inclusive);

/* Converts as a kernel would, in row-major order. The arrays hold equally many scalars. */
AJ_API aj_status aj_array_cast(aj_array *out, aj_array *values);

typedef struct {
    uint32_t size;
    uint32_t flags;     /* none yet */
    uint32_t begin_bit; /* only these bits of a key count, up to end_bit */
    uint32_t end_bit;   /* default: the key's width */

    /* Arrays of i32. If given, each [start, end) is sorted on its own, and other pairs stay. It is
     * a fault if segments overlap or reach outside the keys. */
    aj_array *segment_starts;
    aj_array *segment_ends;
} aj_sort_options;

/* Sorts 1D keys of 32 or 64 bits upwards and in place, and moves `values`, of any type or NULL,
 * with them. Equal keys keep their order. -0 equals 0, and NaNs come last. */
AJ_API aj_status aj_sort_pairs(aj_array *keys, aj_array *values, const aj_sort_options *options);

/* Finds the runs of equal neighbours in a 1D array of scalars. `run_values` and `run_lengths` (i32)
 * are at least as long, and get an element for each run. `run_count` (i32) gets their number. */
AJ_API aj_status aj_runlength_encode(aj_array *values, aj_array *run_values, aj_array *run_lengths,
                                     aj_array *run_count);

/* Which node is coloured next: the one with the most coloured neighbours, or the most in all. */
typedef enum {
    AJ_COLORING_MCS,
    AJ_COLORING_GREEDY
} aj_coloring;

/* Gives each node a colour from 0 that none of its neighbours has. `edges` has the shape (n, 2) and
 * `colors` an element for each node, both of i32. The host does the work, and waits for them. */
AJ_API aj_status aj_coloring_assign(aj_array *edges, aj_array *colors, aj_coloring algorithm,
                                    int32_t *color_count);

/* Recolours nodes until the largest group has at most `target_ratio` times the nodes of the
 * smallest, none can move, or `*moves` is counted down to 0. */
AJ_API aj_status aj_coloring_balance(aj_array *edges, aj_array *colors, int32_t color_count,
                                     double target_ratio, int64_t *moves, double *ratio);

/* ------------------------------------------------------------------------------------ sharing */

/* DLPack's tensors, from its dlpack.h: that of version 1, and the legacy one. */
struct DLManagedTensorVersioned;
struct DLManagedTensor;

/* Makes a tensor over the array's memory, with an element's components as its last axes. The array
 * stays alive and mapped until the tensor's deleter runs, on any thread. Unless `consumer` is NULL,
 * its later work waits for the current stream's. The deleter waits for the whole GPU unless that is
 * the legacy default stream, or a current one that adjit made. A legacy tensor cannot be
 * read-only. */
AJ_API aj_status aj_array_to_dlpack(aj_array *array, aj_stream *consumer,
                                    struct DLManagedTensorVersioned **out);
AJ_API aj_status aj_array_to_legacy_dlpack(aj_array *array, aj_stream *consumer,
                                           struct DLManagedTensor **out);

/* Makes an array that takes over the tensor and is always mapped. After a failure the tensor is
 * still the caller's. `dtype` may be NULL, a vector or matrix type that takes up the last axes, or
 * an integer type of the same width. `flags` are as for aj_array_wrap(). */
AJ_API aj_status aj_array_from_dlpack(struct DLManagedTensorVersioned *tensor, const char *dtype,
                                      uint32_t flags, aj_array **out);
AJ_API aj_status aj_array_from_legacy_dlpack(struct DLManagedTensor *tensor, const char *dtype,
                                             uint32_t flags, aj_array **out);

/* ----------------------------------------------------------------------------------- launches */

typedef enum {
    AJ_ARG_ARRAY = 1, /* NULL stands for an empty array */
    AJ_ARG_INT = 2,   /* for a bool, integer or float parameter that can hold it */
    AJ_ARG_UINT = 3,  /* likewise */
    AJ_ARG_FLOAT = 4, /* for a float parameter of any width */
    AJ_ARG_VALUE = 5  /* for any parameter but an array: its bytes, laid out as C would */
} aj_arg_kind;

/* One argument of a launch. Make it with the functions below. */
typedef struct {
    uint32_t kind;
    uint32_t bytes; /* of a value */
    union {
        aj_array *array;
        int64_t integer;
        uint64_t natural;
        double real;
        const void *value; /* an array field in a struct is an aj_array pointer */
    } as;
    const char *type; /* of a value; may be NULL unless the parameter is generic */
    aj_array *grad;   /* see aj_arg_with_grad() */
} aj_arg;

static inline aj_arg aj_arg_array(aj_array *array)
{
    aj_arg arg = {AJ_ARG_ARRAY, 0, {array}, NULL, NULL};
    return arg;
}

static inline aj_arg aj_arg_int(int64_t integer)
{
    aj_arg arg = {AJ_ARG_INT, 0, {NULL}, NULL, NULL};
    arg.as.integer = integer;
    return arg;
}

static inline aj_arg aj_arg_uint(uint64_t natural)
{
    aj_arg arg = {AJ_ARG_UINT, 0, {NULL}, NULL, NULL};
    arg.as.natural = natural;
    return arg;
}

static inline aj_arg aj_arg_float(double real)
{
    aj_arg arg = {AJ_ARG_FLOAT, 0, {NULL}, NULL, NULL};
    arg.as.real = real;
    return arg;
}

static inline aj_arg aj_arg_value(const char *type, const void *value, uint32_t bytes)
{
    aj_arg arg = {AJ_ARG_VALUE, bytes, {NULL}, type, NULL};
    arg.as.value = value;
    return arg;
}

/* Asks for the gradient of an argument that is passed by value. Backward adds it to `grad`, an
 * array of one element on any device, of the parameter's type or, for a float, of any float type.
 */
static inline aj_arg aj_arg_with_grad(aj_arg arg, aj_array *grad)
{
    arg.grad = grad;
    return arg;
}

enum {
    AJ_LAUNCH_UNRECORDED = 1 << 0, /* no gradient flows through this launch */

    /* Runs only the kernel's adjoint, as backward would if a tape held just this launch. No tape
     * records it. A kernel whose adjoint needs values that it overwrites is refused. */
    AJ_LAUNCH_ADJOINT = 1 << 1,

    /* Each index below `dim` is a block of `block_dim` threads, which are one more axis. */
    AJ_LAUNCH_TILED = 1 << 2
};

typedef struct {
    uint32_t size;
    uint32_t flags;
    aj_device *device; /* default: that of the first array argument, else the CPU */
    int32_t ndim;      /* default: 1 */
    int32_t block_dim; /* default: the option of that name */
    int64_t dim[AJ_MAX_DIMS];

    /* If a value among the arguments is untracked, the `cause`: see aj_array_set_untracked(). */
    const char *untracked;
} aj_launch_config;

/* Runs the kernel once for each index below `config->dim`, compiling it first if need be. On the
 * CPU the work is done on return. On a GPU it is queued, and a fault in it is reported by the next
 * call that waits for the device. tid() gives the leading indices, and 0 on axes past `ndim`.
 * For a generic parameter, an integer without a type is an i32 and a float an f32. */
AJ_API aj_status aj_launch(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                           size_t count);

enum {
    AJ_EMIT_SSA = 0,
    AJ_EMIT_C = 1,
    AJ_EMIT_CUDA = 2,         /* needs no GPU */
    AJ_EMIT_ADJOINT = 1 << 8, /* with one of the others: what backward would run */
    AJ_EMIT_LATEST = 1 << 9   /* likewise: what ran last, with source in its device's language */
};

/* Gives the code that aj_launch() would compile for these arguments. With a NULL `config` there
 * are no arguments: arrays are taken as contiguous, apart and differentiated. The text is for
 * reading, and changes between releases. */
AJ_API aj_status aj_kernel_emit(aj_kernel *kernel, const aj_launch_config *config,
                                const aj_arg *args, size_t count, uint32_t form, char **out);
AJ_API void aj_text_release(char *text);

/* ----------------------------------------------------------------------------------- profiles */

typedef enum {
    AJ_ACTIVITY_LAUNCH = 1,
    AJ_ACTIVITY_OWN_LAUNCH = 2, /* of a kernel of the library's, as in a sort */
    AJ_ACTIVITY_COPY = 3,
    AJ_ACTIVITY_FILL = 4,
    AJ_ACTIVITY_GRAPH = 5,  /* its steps are listed too */
    AJ_ACTIVITY_COMPILE = 6 /* or a load from the cache */
} aj_activity_kind;

/* The library fills it. Its strings are never NULL, and last as long as the profile. */
typedef struct {
    uint32_t size;
    uint32_t kind;
    aj_device *device;
    const char *name;
    const char *purpose; /* of code: "kernel", "adjoint", "tangent" or "adjoint_tangent" */
    double start;        /* in seconds since the profile began */
    double seconds;
} aj_activity;

typedef void (*aj_activity_visitor)(const aj_activity *activity, void *context);

enum {
    AJ_PROFILE_TABLE = 0, /* calls, time, share and compile time of each kernel and adjoint */
    AJ_PROFILE_TRACE = 1  /* JSON in the Trace Event Format, which Perfetto opens */
};

/* Times the work of all threads, on all devices, until aj_profile_end(). That waits for the work,
 * and ends the profile even if it fails. Profiles may overlap. */
AJ_API aj_status aj_profile_begin(aj_profile **out);
AJ_API aj_status aj_profile_end(aj_profile *profile);
AJ_API void aj_profile_release(aj_profile *profile);

/* For a profile that has ended. Free the text with aj_text_release(). */
AJ_API aj_status aj_profile_report(const aj_profile *profile, uint32_t form, char **out);
AJ_API aj_status aj_profile_list(const aj_profile *profile, aj_activity_visitor visit,
                                 void *context);

/* -------------------------------------------------------------------------------------- tapes */

AJ_API aj_status aj_tape_create(aj_tape **out);
AJ_API aj_tape *aj_tape_retain(aj_tape *tape);
AJ_API void aj_tape_release(aj_tape *tape);

/* Keeps the memory that the tape holds (snapshots, logs, and arrays that only it still owns) within
 * `bytes`: backward runs recorded work again to get what was dropped. If that cannot be done, the
 * work still runs, and backward fails with AJ_ERR_GRADIENT and names a budget that is enough. The
 * tape must be empty and not recording. A reset keeps the budget. See docs/checkpointing.md. */
#define AJ_NO_BUDGET UINT64_MAX
AJ_API aj_status aj_tape_set_memory_budget(aj_tape *tape, uint64_t bytes);

/* Has the tape differentiate the kernels that it records from now on, whatever their option
 * enable_backward says. */
AJ_API aj_status aj_tape_force_backward(aj_tape *tape, bool force);

/* Between these calls, the tape records this thread's launches, copies, fills and writes. */
AJ_API aj_status aj_tape_begin(aj_tape *tape);
AJ_API aj_status aj_tape_end(aj_tape *tape);
AJ_API bool aj_is_recording(void);

/* Records a step whose derivative is the caller's: backward calls `backward(context)` at this
 * point, to read and update the gradients of `arrays`. For that time they hold the values that they
 * have now. A failed status ends backward. `release(context)`, if given, runs when the tape forgets
 * the step, but not if this call fails. */
AJ_API aj_status aj_tape_record_func(aj_tape *tape, aj_status (*backward)(void *context),
                                     void (*release)(void *context), void *context,
                                     aj_array *const *arrays, size_t count);

typedef struct {
    aj_array *array;
    aj_array *gradient; /* of the array's type and shape; NULL means ones, for a scalar loss */
} aj_seed;

/* Sets each seed array's gradient, then runs the recorded work's adjoints in reverse order. The
 * gradients of arrays that the tape only read accumulate. That of an array that it wrote is a
 * seed, and ends as the gradient of what the array held before. AJ_ERR_GRADIENT leaves every
 * gradient as it was. After this call, overwriting an array that the tape needs makes it stale. */
AJ_API aj_status aj_tape_backward(aj_tape *tape, const aj_seed *seeds, size_t count);

/* Runs the recorded work again on the arrays' present values, and records it afresh. */
AJ_API aj_status aj_tape_replay(aj_tape *tape);

/* Lists the recorded arrays that have a gradient, as the handles that were passed, in the order of
 * first use. Returns NULL past the last one. The tape owns the handle. With a budget, an array
 * that only the tape owns may leave the list, and lose its memory, at the tape's next use. */
AJ_API aj_array *aj_tape_array_at(const aj_tape *tape, size_t index);

typedef struct {
    uint32_t size;
    uint32_t recording; /* 1 between aj_tape_begin() and aj_tape_end() */
    uint64_t launches;
    uint64_t snapshot_bytes; /* copies of values that were overwritten or mapped */
    uint64_t log_bytes;      /* values that kernels saved for their adjoints */
    uint64_t memory_budget;
    uint64_t held_bytes;          /* those two, and the arrays that only the tape still owns */
    uint64_t peak_bytes;          /* the most that it held while recording and during backward */
    uint64_t recomputed_launches; /* by every backward of this recording */
} aj_tape_info;

/* Fills `info`, whose `size` the caller has set. */
AJ_API aj_status aj_tape_describe(const aj_tape *tape, aj_tape_info *info);

/* Zeroes the gradient of each array that the tape has recorded. */
AJ_API aj_status aj_tape_zero(aj_tape *tape);

/* aj_tape_zero(), then forgets the recorded work. */
AJ_API aj_status aj_tape_reset(aj_tape *tape);

/* ------------------------------------------------------------------ trees of boxes and meshes */

/* Kernels query these by id (docs/bvh-and-mesh.md). Each keeps the 1D arrays that it is given,
 * which are on one device. `groups` is NULL, or has an i32 for each box or face. Creating,
 * refitting and rebuilding are queued like launches, and tapes and graphs record them. While one
 * thread changes an object, no other may use it. */

/* A tree over the boxes from lowers[i] to uppers[i], which are vec3. */
AJ_API aj_status aj_bvh_create(aj_array *lowers, aj_array *uppers, aj_array *groups, aj_bvh **out);
AJ_API void aj_bvh_release(aj_bvh *bvh);

/* The u64 that kernels take. A launch with it fails once the object is released. */
AJ_API uint64_t aj_bvh_id(const aj_bvh *bvh);

/* Both follow a change of the arrays' values. A refit keeps the tree's shape and groups, so it is
 * quicker, but queries slow down as the boxes move far. */
AJ_API aj_status aj_bvh_refit(aj_bvh *bvh);
AJ_API aj_status aj_bvh_rebuild(aj_bvh *bvh);

enum {
    AJ_MESH_WINDING_NUMBER = 1 << 0 /* for mesh_query_point_sign_winding_number() */
};

/* `points` are vec3, and `indices` has three i32 for each face. One that names no point is a fault,
 * as in a launch. The next four functions are as for a tree of boxes. */
AJ_API aj_status aj_mesh_create(aj_array *points, aj_array *indices, aj_array *groups,
                                uint32_t flags, aj_mesh **out);
AJ_API void aj_mesh_release(aj_mesh *mesh);
AJ_API uint64_t aj_mesh_id(const aj_mesh *mesh);
AJ_API aj_status aj_mesh_refit(aj_mesh *mesh);
AJ_API aj_status aj_mesh_rebuild(aj_mesh *mesh);

/* Each takes a vec3 for each point. Setting the points also refits. A mesh starts with NULL for its
 * velocities, which means zero. While it has other arrays than a graph or tape left it with,
 * that graph refuses to launch, and that tape to replay. */
AJ_API aj_status aj_mesh_set_points(aj_mesh *mesh, aj_array *points);
AJ_API aj_status aj_mesh_set_velocities(aj_mesh *mesh, aj_array *velocities);

/* ------------------------------------------------------------------------------- forward mode */

/* Between these calls each float in an array has a tangent, which starts at zero. This thread's
 * launches, copies, fills and backward passes update the tangents along with the values. A launch
 * whose tangents cannot be right fails with AJ_ERR_GRADIENT, and does not run. Forward mode cannot
 * begin inside itself. See docs/forward-mode.md. */
AJ_API aj_status aj_forward_begin(void);
AJ_API aj_status aj_forward_end(void);
AJ_API bool aj_is_forward(void);

/* Sets the array's tangents to the present values of `tangent`, which has its type and shape. */
AJ_API aj_status aj_array_set_tangent(aj_array *array, aj_array *tangent);

/* Gives the array's tangents, as an array of its type and shape. That outlives forward mode, and
 * until then may change when they do. */
AJ_API aj_status aj_array_get_tangent(aj_array *array, aj_array **out);

#define AJ_MAX_DIRECTIONS 32

/* The same with a tangent for each of several directions, which are numbered from 0. Each launch
 * computes its values once, and all their tangents beside them. The calls above use direction 0. */
AJ_API aj_status aj_forward_begin_along(size_t directions);
AJ_API aj_status aj_array_set_tangent_along(aj_array *array, size_t direction, aj_array *tangent);
AJ_API aj_status aj_array_get_tangent_along(aj_array *array, size_t direction, aj_array **out);

typedef aj_status (*aj_loss_callback)(void *context, aj_array **loss);

/* Gives, for each of `count` inputs, its part of the Hessian of a loss times `vectors`. `function`
 * runs once, in forward mode and on a tape. It sets `*loss` to an array of one float, which must
 * outlive this call. No array needs a gradient, and none changes. */
AJ_API aj_status aj_hessian_product(aj_loss_callback function, void *context,
                                    aj_array *const *inputs, aj_array *const *vectors, size_t count,
                                    aj_array **out);

/* ------------------------------------------------------------------------------------- graphs */

/* Between these calls, this thread's launches, copies, fills, writes and backward passes, on every
 * device, go into a graph instead of running. Kernels are compiled, and arguments taken by value.
 * An array made meanwhile keeps its address, and gets its first values at each launch of the graph.
 *
 * Work on several streams is captured in the order of the calls, and events do nothing. Waiting for
 * a device, and reading what the graph will write, fail with AJ_ERR_STATE. A NULL `out` discards
 * the graph. */
AJ_API aj_status aj_capture_begin(void);
AJ_API aj_status aj_capture_end(aj_graph **out);
AJ_API bool aj_is_capturing(void);

/* Runs the captured work, as a CUDA graph on the current stream where it is a GPU's. Tapes that
 * were recorded inside the graph then hold this run. A tape, forward mode or another capture takes
 * the graph's work as if it were submitted now. One thread at a time may launch a graph. */
AJ_API aj_status aj_graph_launch(aj_graph *graph);
AJ_API aj_graph *aj_graph_retain(aj_graph *graph);
AJ_API void aj_graph_release(aj_graph *graph);

typedef aj_status (*aj_work_callback)(void *context);

/* Does the work of one callback, or of `body` for as long as the condition holds. That is the first
 * element of an array of integers or bools. Either callback of an if may be NULL. Outside a capture
 * these wait for the condition. In one, each callback is called once, and the graph decides. */
AJ_API aj_status aj_if(aj_array *condition, aj_work_callback on_true, aj_work_callback on_false,
                       void *context);
AJ_API aj_status aj_while(aj_array *condition, aj_work_callback body, void *context);

/* --------------------------------------------------------------------------------- custom ops */

/* Work of the caller's, with derivatives of its own: see docs/custom-ops.md. */

enum {
    AJ_OUTPUT = 1 << 0, /* the op overwrites all of it; any other array it only reads */
    AJ_SAVED = 1 << 1   /* the vjp needs its values */
};

typedef struct {
    aj_array *array;
    uint32_t flags;
} aj_operand;

/* Both lists have an entry for each operand. The callback must not keep them, and no tape records
 * its work. Inputs never overlap outputs in either list. */
typedef aj_status (*aj_custom_callback)(void *context, aj_array *const *values,
                                        aj_array *const *derivatives);

enum {
    /* The callbacks only submit work to adjit, so a capture can call them once. Otherwise each
     * launch of the graph calls them. */
    AJ_CUSTOM_CAPTURABLE = 1 << 0,

    /* Other processes take part, so the vjp and jvp run even if no derivative passes through here.
     */
    AJ_CUSTOM_COLLECTIVE = 1 << 1
};

typedef struct {
    uint32_t size;
    uint32_t flags;
    const char *name;
    aj_custom_callback forward; /* writes the outputs; its `derivatives` is NULL */

    /* Writes the inputs' gradients, which start at zero, given the outputs'. A value is NULL unless
     * it is saved, and a gradient if it is not wanted. Without a vjp, backward refuses to pass
     * through the op. */
    aj_custom_callback vjp;

    /* After `forward`: writes the outputs' tangents. An input's is NULL if it is zero. */
    aj_custom_callback jvp;

    void (*release)(void *context); /* once no tape or graph holds the op, unless the call fails */
    void *context;
} aj_custom_op;

AJ_API aj_status aj_custom_run(const aj_custom_op *custom_op, const aj_operand *operands,
                               size_t count);

/* ------------------------------------------------------------------------------- whole arrays */

/* Arithmetic with NumPy's broadcasting (docs/arrays.md). Tapes, graphs and forward mode follow it.
 * A new array has a gradient if it holds floats and an operand has one. */

/* Makes a kernel that calls `function` on each element, for arguments of these types and ranks. It
 * is a builtin, such as "::sin", or one in `source`, which may be NULL. The kernel has the options
 * of `module`, and a last parameter for each result. A float without a type takes that of the first
 * array of floats. */
AJ_API aj_status aj_map_kernel(aj_module *module, const char *source, const char *function,
                               const aj_arg *args, size_t count, aj_kernel **out);

/* Launches such a kernel over the shape of its arrays. Each entry of `outputs` is an array for one
 * result, which may also be an argument, or NULL to receive a new one. */
AJ_API aj_status aj_map(aj_kernel *kernel, const aj_arg *args, size_t count, aj_array **outputs,
                        size_t output_count);

typedef enum {
    AJ_SUM = 0,  /* i64 or u64 for integers, except in vectors and matrices */
    AJ_MEAN = 1, /* f64 for integers */
    AJ_MIN = 2,  /* these two pass on a NaN, and share the gradient evenly at a tie */
    AJ_MAX = 3,
    AJ_LOGSUMEXP = 4
} aj_reduction;

/* Reduces numbers, or vectors and matrices by component, along the axes that have a bit in `axes`.
 * They have extent 1 in the new array. */
AJ_API aj_status aj_array_reduce(aj_array *values, aj_reduction reduction, uint32_t axes,
                                 aj_array **out);

/* NumPy's matmul, for arrays of numbers. The product of two vectors has one element. */
AJ_API aj_status aj_array_matmul(aj_array *a, aj_array *b, aj_array **out);

/* ---------------------------------------------------------------------------- sparse matrices */

/* A matrix in block sparse rows (docs/sparse.md). The struct owns a reference to each array. A call
 * that changes a matrix writes its arrays, and replaces those that are too short. Calls wait for a
 * GPU only where they say so. Tapes and graphs record them, and values have derivatives. */
typedef struct {
    uint32_t size;
    uint32_t flags;  /* none yet */
    int64_t rows;    /* of blocks */
    int64_t columns; /* of blocks */
    int64_t slots;   /* at least offsets[rows], which only the device may know */

    aj_array *offsets;    /* i32: the slots of a row r start at offsets[r] */
    aj_array *row_counts; /* i32: how many of them are in use; NULL if all are */
    aj_array *indices;    /* i32: the column of each slot, rising along a row */
    aj_array *values;     /* a number or a matrix for each slot */
    aj_array *status;     /* NULL, or an i32 that becomes AJ_SPARSE_OVERFLOWED if blocks are lost */
} aj_sparse;

#define AJ_SPARSE_OVERFLOWED 1

enum {
    /* A result has the blocks that it needs, in rows without gaps, unless one of these is given. */
    AJ_SPARSE_MASKED = 1 << 0, /* it keeps the blocks that it had, and others are left out */
    AJ_SPARSE_PADDED = 1 << 1, /* it keeps its offsets, and has the blocks that fit */

    AJ_SPARSE_NO_VALUES = 1 << 2, /* only the pattern is made */
    AJ_SPARSE_PRUNE = 1 << 3,     /* blocks given as zero are left out, unless differentiated */
    AJ_SPARSE_TRANSPOSE = 1 << 4  /* of the matrix that is read */
};

/* Makes a matrix of zeros. `block` is a type such as "f32" or "mat33". */
AJ_API aj_status aj_sparse_create(aj_device *device, const char *block, int64_t rows,
                                  int64_t columns, aj_sparse *out);
AJ_API void aj_sparse_release(aj_sparse *matrix);

/* Makes the arrays long enough for that many slots, and keeps what they hold. */
AJ_API aj_status aj_sparse_reserve(aj_sparse *matrix, int64_t slots);

/* Waits, and sets `slots` to offsets[rows]. */
AJ_API aj_status aj_sparse_count(aj_sparse *matrix);

/* Makes the matrix zero, with that shape. With AJ_SPARSE_PADDED each row keeps its room, or gets
 * what `capacities` (i32) says. `slots` then bounds their sum; if it is negative, this waits. */
AJ_API aj_status aj_sparse_clear(aj_sparse *matrix, int64_t rows, int64_t columns,
                                 aj_array *capacities, int64_t slots, uint32_t flags);

/* Writes the row of each slot to the start of `rows` (i32), or -1 for one that is not in use. */
AJ_API aj_status aj_sparse_list_rows(const aj_sparse *matrix, aj_array *rows);

typedef struct {
    uint32_t size;
    uint32_t flags;    /* MASKED, PADDED and PRUNE */
    aj_array *rows;    /* i32; a triplet outside the matrix is left out */
    aj_array *columns; /* i32 */
    aj_array *values;  /* a block for each, or its scalars; NULL for only the pattern */
    aj_array *count;   /* NULL, or an i32 that says how many triplets count */

    /* Outputs (i32) with room for each triplet, or NULL. For compact rows only. */
    aj_array *order; /* the triplets, slot by slot, and then those that are left out */
    aj_array *ends;  /* where those of each slot stop in `order` */
    aj_array *slots; /* the slot of each triplet, or -1 */
} aj_triplets;

/* Sets the matrix to the sum of the triplets. */
AJ_API aj_status aj_sparse_assemble(aj_sparse *matrix, const aj_triplets *triplets);

/* Does that again for new `values`, with the `order` and `ends` that it gave, and no sorting. */
AJ_API aj_status aj_sparse_reassemble(aj_sparse *matrix, const aj_triplets *triplets);

/* Sorts rows that were filled in any order, and sums their equal columns. */
AJ_API aj_status aj_sparse_compress(aj_sparse *matrix, uint32_t flags);

/* y = alpha x + beta y. Their scalar types may differ, and so may their blocks if each side of one
 * divides the other's. With beta = 0, y takes the shape of x, unless it is masked or padded. Here
 * and below, the result may be an operand, and what is multiplied by zero is not read. */
AJ_API aj_status aj_sparse_add(aj_sparse *y, double alpha, const aj_sparse *x, double beta,
                               uint32_t flags);
AJ_API aj_status aj_sparse_scale(aj_sparse *matrix, double factor);

/* z = alpha x y + beta z. For compact rows, `slots` bounds the result; if it is negative, this
 * waits. */
AJ_API aj_status aj_sparse_multiply(aj_sparse *z, double alpha, const aj_sparse *x,
                                    const aj_sparse *y, double beta, int64_t slots, uint32_t flags);

/* y = alpha A x + beta y, for arrays of any shape with as many scalars as one vector or several. */
AJ_API aj_status aj_sparse_apply(aj_array *y, double alpha, const aj_sparse *matrix, aj_array *x,
                                 double beta, uint32_t flags);

/* The same for an array of numbers or blocks, which in one dimension is a diagonal. */
AJ_API aj_status aj_dense_apply(aj_array *y, double alpha, aj_array *matrix, aj_array *x,
                                double beta);

/* `diagonal` has a block for each row or column, whichever are fewer. Setting it drops all other
 * blocks, and NULL then means zeros. */
AJ_API aj_status aj_sparse_get_diagonal(const aj_sparse *matrix, aj_array *diagonal);
AJ_API aj_status aj_sparse_set_diagonal(aj_sparse *matrix, aj_array *diagonal);

/* ------------------------------------------------------------------------------------- solves */

/* To a tape, a graph and forward mode, a solve is one op (docs/solves.md). Its derivative is that
 * of the exact solution, by all arrays that the equation reads. If the solve, or the one for its
 * derivative, did not converge, that derivative fails with AJ_ERR_GRADIENT. */

/* Writes all of `y`, from `x`, and keeps neither. Both are like the solve's vectors. */
typedef aj_status (*aj_vector_callback)(void *context, aj_array *x, aj_array *y);

/* One of the first three is set, or none for the identity. A callback runs only during the call
 * that takes it. In a capture or with derivatives it runs once, and must only submit work to adjit.
 */
typedef struct {
    const aj_sparse *sparse;
    aj_array *dense; /* as for aj_dense_apply() */
    aj_vector_callback apply;
    void *context;
} aj_operator;

typedef enum {
    AJ_CG = 0, /* for symmetric, positive definite matrices */
    AJ_CR = 1, /* for symmetric ones */
    AJ_BICGSTAB = 2,
    AJ_GMRES = 3
} aj_solve_method;

enum {
    /* The callbacks only submit work to adjit, so the loop can be a graph. */
    AJ_SOLVE_CAPTURABLE = 1 << 0
};

/* How far a solve has come, as arrays on its device. Any may be NULL. */
typedef struct {
    aj_array *iterations; /* one i32: the most that a system took */
    aj_array *residuals;  /* for each system, the square of its residual's norm */
    aj_array *tolerances; /* likewise for its goal; both have the scalar type of the vectors */
} aj_solve_progress;

typedef struct {
    uint32_t size;
    uint32_t flags;
    uint32_t method;
    int32_t restart;        /* default: 31 steps for GMRES, and never for CG and CR */
    int32_t max_iterations; /* default: the number of unknowns */
    int32_t monitor_every;  /* default: 1 */

    /* It has converged once |b - A x| <= max(tolerance |b|, absolute_tolerance). The first is by
     * default 1e-3, 1e-6 or 1e-12, for f16, f32 or f64; a negative one means 0. */
    double tolerance;
    double absolute_tolerance;

    aj_operator preconditioner; /* near the inverse of the matrix */
    aj_array *batch_offsets;    /* i32: where independent systems start, and then the last's end */
    aj_solve_progress outputs;

    /* Is called at the start and then now and again. That keeps the loop on the host, unless the
     * thread captures. It is not called when a tape does the work again. */
    aj_status (*monitor)(void *context, const aj_solve_progress *progress);
    void *context;
} aj_solve_options;

/* For a batch, these are of the system that is furthest from its goal. */
typedef struct {
    uint32_t size;
    uint32_t converged;
    int64_t iterations;
    double residual;
    double tolerance;
} aj_solve_info;

/* Solves A x = b, starting from `x`, which has the type and shape of `b`. Not converging is no
 * failure. This waits for a GPU only if it is to fill `info`, which may be NULL like `options`. */
AJ_API aj_status aj_solve(const aj_operator *matrix, aj_array *b, aj_array *x,
                          const aj_solve_options *options, aj_solve_info *info);

typedef struct {
    uint32_t size;
    uint32_t flags;              /* AJ_SOLVE_CAPTURABLE, if `iterate` is */
    aj_vector_callback residual; /* runs once, and must only submit work to adjit */

    /* Moves `x` to a root. A tape or graph may call it again later, with copies of the `inputs`, so
     * they must hold all that it reads and that may change. No tape records its work. */
    aj_status (*iterate)(void *context, aj_array *x, aj_array *const *inputs);
    aj_array *const *inputs;
    size_t input_count;

    /* x is a root if its residual has fallen by the factor `tolerance`, and is at most what a step
     * of that fraction back to the guess changes it by; or if it is at most `absolute_tolerance`.
     * The first is by default the square root of the type's precision. The second is by default
     * what such a step toward zero, or rounding x, changes it by. A negative one means 0. */
    double tolerance;
    double absolute_tolerance;

    void (*release)(void *context); /* as for a custom op */
    void *context;
} aj_root_problem;

/* Gives the caller's own iteration the derivative of the root that it finds. `options` are for the
 * linear solves of that derivative. */
AJ_API aj_status aj_root(const aj_root_problem *problem, aj_array *x,
                         const aj_solve_options *options, aj_solve_info *info);

typedef enum {
    AJ_JACOBI = 0,
    AJ_JACOBI_ABSOLUTE = 1,
    AJ_BLOCK_JACOBI = 2,
    AJ_BLOCK_JACOBI_DEFINITE = 3 /* takes only blocks that are symmetric and positive definite */
} aj_preconditioner_kind;

/* Inverts the diagonal of a square matrix, or its blocks, as a diagonal for an operator's `dense`.
 * What has no inverse becomes the identity. No derivative flows through this or the next. */
AJ_API aj_status aj_jacobi(const aj_operator *matrix, aj_preconditioner_kind kind, aj_array **out);

/* Makes a triangular G, with up to `row_size` scalars in a row (at most 32), so that G' G is near
 * the inverse of a symmetric, positive definite matrix. */
AJ_API aj_status aj_inverse_factor(const aj_sparse *matrix, int row_size, aj_sparse *out);

/* ---------------------------------------------------------------------------- inside a kernel */

/* The calls here (docs/instrument.md) take a launch as aj_launch() does, and wait for it. They fail
 * with AJ_ERR_STATE while a tape records, while a graph is captured, and in forward mode. Strings
 * that they pass to a visitor are never NULL, and last for one visit. */
typedef struct {
    const char *op;   /* such as "mul", "load" or "if"; more may come */
    const char *type; /* that it works on, such as "f32"; may be empty */
    const char *file;
    const char *source; /* the text of the line */
    uint32_t line;
} aj_op_site;

typedef struct {
    uint32_t size;
    uint32_t counted; /* 0 for native code: `count` is its calls, and its work is unknown */
    aj_op_site site;
    uint64_t count;
    uint64_t flops;
    uint64_t bytes_read;
    uint64_t bytes_written;
} aj_op_count;

typedef void (*aj_op_count_visitor)(const aj_op_count *ops, void *context);

/* Runs the launch, and visits each op that ran, summed by file, line, op and type and in that
 * order. With AJ_LAUNCH_ADJOINT it runs and counts the adjoint, also one that needs a tape. */
AJ_API aj_status aj_count_ops(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                              size_t count, aj_op_count_visitor visit, void *context);

typedef struct {
    uint32_t size;
    uint32_t bit;       /* 0 is the lowest */
    int64_t thread;     /* in row-major order */
    uint64_t op;        /* of that thread's ops that have a result, from 0 */
    uint64_t trials;    /* unless 0, a campaign: this many sites are drawn, instead of that one */
    uint64_t seed;      /* of the campaign */
    uint64_t op_budget; /* per thread; default: 10 times the most that one needs, plus 10,000 */
    double tolerance;   /* the relative change in a float that is no corruption */

    /* If given, a campaign calls this before each trial, with the visitor's context. Any status
     * but AJ_OK ends the campaign, and is the call's. */
    aj_status (*proceed)(void *context);
} aj_fault_config;

typedef enum {
    AJ_OUTCOME_MASKED = 1,    /* the results are right */
    AJ_OUTCOME_CORRUPTED = 2, /* they are wrong, and nothing said so */
    AJ_OUTCOME_TRAPPED = 3,   /* a check failed */
    AJ_OUTCOME_HUNG = 4,      /* a thread ran past the op budget */
    AJ_OUTCOME_MISSED = 5 /* the op did not run, as the thread's path depends on other threads */
} aj_fault_outcome;

typedef struct {
    uint32_t size;
    uint32_t outcome;
    int64_t thread;
    uint64_t op;
    uint32_t bit;
    aj_op_site site;
    const char *message; /* of the trap or hang */
} aj_fault_trial;

typedef void (*aj_fault_visitor)(const aj_fault_trial *trial, void *context);

/* Runs the launch with one bit flipped in the result of one op, and visits what came of it. The
 * arrays then hold what that run wrote. A campaign visits each trial likewise, and ends with the
 * arrays as they were. A trap is an outcome: only a fault with no bit flipped fails the call. */
AJ_API aj_status aj_inject_fault(aj_kernel *kernel, const aj_launch_config *config,
                                 const aj_arg *args, size_t count, const aj_fault_config *fault,
                                 aj_fault_visitor visit, void *context);

/* --------------------------------------------------------------------------------- hash grids */

/* A hash grid (docs/spatial.md) sorts points into cubic cells, for hash_grid_query() in kernels.
 * Space is tiled with copies of one block of cells, at most 2^30, so points may lie anywhere. It
 * starts empty. While one thread builds or reserves it, no other may use it. */
AJ_API aj_status aj_hash_grid_create(aj_device *device, int64_t dim_x, int64_t dim_y, int64_t dim_z,
                                     aj_hash_grid **out);
AJ_API void aj_hash_grid_release(aj_hash_grid *grid);

/* The u64 that kernels take. A launch with it fails once the grid is released. */
AJ_API uint64_t aj_hash_grid_id(const aj_hash_grid *grid);

/* `points` is a 1D array of vec3, vec3d or vec3h, and `groups` is NULL or has an i32 for each. The
 * work is queued like a launch, and tapes and graphs record it. */
AJ_API aj_status aj_hash_grid_build(aj_hash_grid *grid, aj_array *points, double cell_width,
                                    aj_array *groups);

/* Makes room for `count` points. Once a grid has had to grow, earlier graphs of it refuse to
 * launch, and earlier tapes to replay. */
AJ_API aj_status aj_hash_grid_reserve(aj_hash_grid *grid, int64_t count);

/* ------------------------------------------------------------------- the system and the cache */

/* The library fills these two structs. Their strings are never NULL, and last for one visit. */
typedef struct {
    uint32_t size;
    uint32_t available;
    const char *name; /* "clang", "linker", "cpu", "driver", "nvrtc" or "cache"; more may come */
    const char *version;
    const char *detail; /* where the part is, or else why it is missing and how to get it */
} aj_part_info;

typedef struct {
    uint32_t size;
    uint32_t sound;    /* 0 if it is damaged or unfinished, and so would be a miss */
    const char *file;  /* its name in the cache's folder */
    const char *label; /* what was compiled */
    uint64_t bytes;
    int64_t last_used; /* in seconds since 1970 */
} aj_cache_entry;

/* Sets one of the settings that the environment otherwise gives (docs/cache.md): the cache's
 * folder, the compiler, the number of threads and so on. `name` is the variable's, such as
 * "ADJIT_CACHE_DIR". NULL goes back to the environment. A setting that is read once fails with
 * AJ_ERR_STATE after that. */
AJ_API aj_status aj_set_setting(const char *name, const char *value);

/* Visits each thing that adjit needs at run time. It tries them, so it may take a second. */
AJ_API aj_status aj_system_describe(void (*visit)(const aj_part_info *part, void *context),
                                    void *context);

/* Checks and visits each entry of the cache (docs/cache.md), the least recently used first. */
AJ_API aj_status aj_cache_list(void (*visit)(const aj_cache_entry *entry, void *context),
                               void *context);

/* Removes the entries that are not sound, and then the least recently used until at most `bytes`
 * are left, so 0 clears the cache. Other files stay, and so do the kernels that are loaded. */
AJ_API aj_status aj_cache_prune(uint64_t bytes);

#ifdef __cplusplus
}
#endif

#endif
