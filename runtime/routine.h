/* A routine is a forward, recording or adjoint function, with the variants compiled from it. A
 * launch picks a variant by its device, options, facts about its arrays, and proven checks. */
#pragma once

#include "runtime/device.h"
#include "runtime/layout.h"
#include "runtime/memo.h"
#include "runtime/options.h"

/* The last result of a range test, with its inputs. `sequence` is odd while a thread writes. */
typedef struct {
    _Atomic uint64_t sequence;
    _Atomic uint64_t proven;
    _Atomic uint64_t *inputs;
    uint32_t input_count;
} range_memo;

typedef struct {
    const ir_func *fn;
    struct form *form;
    struct derivation *derivation;       /* NULL for the forward function */
    const struct stored_routine *stored; /* if not NULL, a bundle has its binaries, and unless it is
                                            a forward function, `fn` has no instructions */
    struct tangent *tangent;             /* that it is part of, or NULL */
    memo tangents;                       /* that stand in for it in forward mode */
    const range_test *test;
    range_memo last_test;
    memo variants;
    _Atomic uint32_t proven_variants;
    memo instrumented;                            /* the routines that are made from this one */
    struct instrumented_routine *instrumentation; /* if this is one of those */
} routine;

/* What a launch is, whichever routine it runs. */
typedef struct {
    aj_device *device;
    settings settings;
    uint32_t rank;
    int32_t dim[AJ_MAX_DIMS];
    const ir_bits *params;
    struct observer *observer; /* or NULL */
    bool unrecorded;           /* AJ_LAUNCH_UNRECORDED, which stops tangents too */
} launch_spec;

/* Runs a launch's routines in place of routine_run(), and compiles what it needs for that. */
typedef struct observer {
    aj_status (*run)(struct observer *self, routine *code, const launch_spec *spec,
                     const layout *const *roots);
} observer;

/* Variants that wait to be compiled together. Start from {0}. */
typedef struct {
    struct variant *first;
    uint32_t count;
} build_queue;

/* Raises. */
void routine_init(routine *code, arena *memory, const ir_func *fn, struct form *of,
                  struct derivation *derived);
void routine_free(routine *code);

/* Compiles the variant if need be, and launches it. `roots` has one layout per root. */
aj_status routine_run(routine *code, const launch_spec *spec, const layout *const *roots);

/* Queues the variant that routine_run() would need, unless it exists. Reads no memory of `roots`.
 * The failure of an `optional` build is left for routine_run() to meet. */
aj_status routine_request(routine *code, const launch_spec *spec, const layout *const *roots,
                          bool optional, build_queue *queue);

/* The function that routine_run() would compile. */
aj_status routine_specialise(routine *code, const launch_spec *spec, const layout *const *roots,
                             bool prove, arena *memory, const ir_func **out);

/* Leaves `differentiated` false. With `all_used`, a root that the function does not use still
 * gets its alias, as a custom derivative may read it. */
void find_facts(const ir_func *fn, const layout *const *roots, bool all_used, ir_facts *facts);

build_options build_options_of(const settings *in_effect);
