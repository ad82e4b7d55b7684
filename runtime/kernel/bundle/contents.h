/* What a bundle holds (docs/bundles.md), in memory:
 *
 *   bundle -> kernel -> prepared kernel  for a target, and the types of its parameters
 *                    -> derivation       for the most that may be differentiated
 *                    -> function         primal, recording or adjoint
 *                    -> variant          for the most that a launch may assume
 *
 * Beside the binaries this is all that the runtime asks of the code generator at a launch. Of a
 * bundle that is out of date only the manifest is read, so its kernels have no prepared kernels. */
#pragma once

#include "codegen/front/type.h"
#include "runtime/device/prebuilt.h"
#include "runtime/device/target.h"
#include "runtime/kernel/bundle/outline.h"
#include "runtime/kernel/footprint.h"
#include "runtime/kernel/options.h"

typedef struct {
    launch_step of; /* only the parameters and roots of its function count */
    outline code;
    LIST(prebuilt) binaries;
} stored_step;

typedef struct {
    uint32_t rank;   /* it serves launches of this many axes, or fewer */
    bool all_proven; /* it lacks every check of the function's range test */
    LIST(stored_step) steps;
} stored_variant;

typedef struct stored_function {
    const ir_func *fn; /* only its parameters and roots count */
    const range_test *test;
    const footprint *reads;        /* of an adjoint's stage */
    LIST(stored_variant) variants; /* the fastest first */
} stored_function;

typedef struct {
    bool cut;
    ir_facts *facts; /* this and the next are as in an activity, but never NULL */
    bool *params;
    bool records;
    stored_function recording;
    const struct log_size *log_size;
    LIST(stored_function) stages;
} stored_derivation;

typedef struct stored_prepared {
    uint32_t target;
    LIST(const type *) types; /* of the kernel's parameters */
    stored_function primal;
    LIST(stored_derivation) derivations; /* the cheapest first */
} stored_prepared;

typedef struct {
    const char *name;
    int64_t value;
} stored_option;

/* The spellings of a kernel's parameters' types. Any that follow those mean nothing. */
typedef LIST(const char *) stored_types;

typedef struct stored_kernel {
    const char *name;
    uint32_t source;
    bool own; /* one of the runtime's, for work on a GPU's arrays */
    LIST(stored_option) options;
    LIST(stored_types) typings; /* that it was compiled for */

    settings compiled_with;
    LIST(stored_prepared) prepared_kernels;
} stored_kernel;

typedef struct {
    const char *file;
    const char *text;
    struct program *parsed; /* once it is part of a module */
} stored_source;

typedef struct bundle {
    arena memory;
    const char *release; /* that made it */
    bool is_current;     /* it was made by a library from the same sources as this one */
    atomic_bool warned;  /* that it is not */
    target_list targets;
    LIST(stored_source) sources;
    LIST(stored_kernel) kernels; /* the runtime's own come last */
} bundle;

/* Whether a launch binds the two alike. */
static inline bool same_param(const ir_param *a, const ir_param *b)
{
    return a->type == b->type && a->argument == b->argument && a->offset == b->offset;
}

static inline bool same_root(const ir_root *a, const ir_root *b)
{
    return a->element == b->element && a->ndim == b->ndim && a->role == b->role &&
           a->source == b->source && a->argument == b->argument && a->offset == b->offset;
}
