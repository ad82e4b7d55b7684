/* A function is a primal, recording or adjoint function, with the binaries compiled from it. A
 * launch picks a binary by its device, options, facts about its arrays, and proven checks. */
#pragma once

#include "runtime/device/device.h"
#include "runtime/kernel/options.h"
#include "runtime/memory/layout.h"
#include "support/memo.h"
#include "support/scratch.h"

/* The last result of a range test, with its inputs. `sequence` is odd while a thread writes. */
typedef struct {
    _Atomic uint64_t sequence;
    _Atomic uint64_t proven;
    _Atomic uint64_t *inputs;
    uint32_t input_count;
} range_memo;

typedef struct {
    const ir_func *fn;
    struct prepared_kernel *prepared;
    struct derivation *derivation;        /* NULL for the primal function */
    const struct stored_function *stored; /* if not NULL, a bundle has its binaries, and unless it
                                            is a primal function, `fn` has no instructions */
    struct tangent *tangent;              /* that it is part of, or NULL */
    memo tangents;                        /* that stand in for it in forward mode */
    const range_test *test;
    range_memo last_test;
    memo binaries;
    _Atomic uint32_t proven_binaries;
    memo instrumented;                             /* the functions that are made from this one */
    struct instrumented_function *instrumentation; /* if this is one of those */
} kernel_function;

/* What a launch is, whichever function it runs. */
typedef struct {
    aj_device *device;
    settings settings;
    uint32_t rank;
    int32_t dim[AJ_MAX_DIMS];
    const ir_bits *params;
    uint64_t number; /* under verify_fp: among the kernel's launches with that option, from 1 */
    struct observer *observer; /* or NULL */
    bool unrecorded;           /* AJ_LAUNCH_UNRECORDED, which stops tangents too */
} launch_spec;

/* Runs a launch's functions in place of function_run(), and compiles what it needs for that. */
typedef struct observer {
    aj_status (*run)(struct observer *self, kernel_function *code, const launch_spec *spec,
                     const layout *const *roots);
} observer;

/* Binaries that wait to be compiled together. Start from {0}. */
typedef struct {
    struct kernel_binary *first;
    uint32_t count;
    bool defers;  /* the compiler is to run later, when a capture ends */
    bool guesses; /* the launches are yet to come, and their indices are taken to be in range */
} build_queue;

/* Raises. */
void function_init(kernel_function *code, arena *memory, const ir_func *fn,
                   struct prepared_kernel *of, struct derivation *derived);
void function_free(kernel_function *code);

typedef aj_status (*binary_launcher)(const struct kernel_binary *found,
                                     const ir_arguments *arguments, const layout *const *roots);

/* Builds the binary if need be, and hands it to `launch`. `roots` has one layout per root, and
 * `defers` is as in a build_queue. */
aj_status function_dispatch(kernel_function *code, const launch_spec *spec,
                            const layout *const *roots, bool defers, binary_launcher launch);

/* Queues the binary that function_dispatch() would need, unless it exists. Reads no memory of
 * `roots`. The failure of an `optional` build is left for function_dispatch() to meet. */
aj_status function_request(kernel_function *code, const launch_spec *spec,
                           const layout *const *roots, bool optional, build_queue *queue);

/* The function that function_dispatch() would compile. */
aj_status function_specialise(kernel_function *code, const launch_spec *spec,
                              const layout *const *roots, bool prove, arena *memory,
                              const ir_func **out);

/* What formulas of a launch are evaluated on. Free `room` afterwards, unless this fails. */
aj_status arguments_of(const launch_spec *spec, const layout *const *roots, uint32_t count,
                       scratch *room, ir_arguments *out);

/* Leaves `differentiated` false. With `all_used`, a root that the function does not use still
 * gets its alias, as a custom derivative may read it. */
void find_facts(const ir_func *fn, const layout *const *roots, bool all_used, ir_facts *facts);

build_options build_options_of(const settings *in_effect);
