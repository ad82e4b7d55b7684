/* What is made from a kernel on first need, and kept as long as the kernel:
 *
 *   kernel -> typed kernel     for the types of its generic parameters
 *          -> prepared kernel  for a target and the options that change the SSA
 *          -> derivation       for the arrays and values that are differentiated
 *
 * Prepared kernels and derivations hold functions (function.h), which hold the compiled code. */
#pragma once

#include "codegen/autodiff/ownership.h"
#include "codegen/autodiff/stored_rest.h"
#include "runtime/kernel/footprint.h"
#include "runtime/kernel/module.h"

typedef struct typed_kernel {
    memo_entry entry;
    aj_kernel *kernel;
    const type **types;     /* one per parameter */
    const ir_func *lowered; /* NULL if the kernel depends on its blocks, and none are given */
    const struct stored_prepared **stored; /* for a kernel of a bundle: one per target, or NULL */
    memo prepared_kernels;
    memo setups;
    struct launch_setup *_Atomic latest_setup;
} typed_kernel;

typedef struct prepared_kernel {
    memo_entry entry;
    typed_kernel *typed;
    codegen_options options;
    const ir_func *fn;
    ir_meetings meetings;
    memo ownership;                       /* its one test, once a derivative has asked for it */
    const struct stored_prepared *stored; /* if not NULL, its binaries come from a bundle */
    kernel_function primal;
    memo derivations;
    memo rest_plans;
    memo flows;                       /* see op/flows.h */
    struct prepared_kernel *unmarked; /* itself, unless it is the `marked` one of a rest_plan */
} prepared_kernel;

/* For a launch whose arrays hold certain directions and lengths. */
typedef struct {
    memo_entry entry;
    rest_summary summary;
    prepared_kernel *marked; /* to run in its place, or NULL */
    _Atomic bool lacks_compiler;
} rest_plan;

/* What the options make of a typed kernel on one device. */
typedef struct launch_setup {
    memo_entry entry;
    const aj_device *device;
    settings settings;
    prepared_kernel *prepared; /* from the kernel's bundle, if that has it */
    _Atomic uint64_t version;  /* an options_version at which the kernel had these settings */
} launch_setup;

typedef struct {
    const ir_facts *facts; /* one per root of the kernel */
    const bool *params;    /* which scalar parameters are differentiated; NULL for none */
    bool cut;              /* no gradient passes through loads, so the adjoint only clears */
} activity;

/* The facts that a derivative depends on, for a key. */
static inline uint64_t activity_word(const ir_facts *facts)
{
    uint64_t word = ((uint64_t)facts->alias << 1 | facts->one_to_one) << 1 | facts->ascending;
    word = word << 1 | facts->stores_meet;
    return (word << 1 | facts->self_overlaps) << 1 | facts->differentiated;
}

typedef struct derivation {
    memo_entry entry;
    activity activity;
    derivative result;
    const ir_func *signature;  /* has the roots that the functions share */
    kernel_function recording; /* its `fn` is NULL if there is none */
    kernel_function stages[MAX_ADJOINT_STAGES];
    _Atomic int64_t grown_pool_words; /* if a launch has overflowed its pool */
    const footprint *writes;          /* of the primal function */
    const footprint *reads[MAX_ADJOINT_STAGES];
    const bool *drained; /* by root, if there is one stage: see codegen/ir/drained.h */
} derivation;

static inline bool function_is_adjoint(const kernel_function *code)
{
    return code->derivation && code != &code->derivation->recording;
}

/* `args` has one argument per parameter, and may be NULL if none is generic. */
aj_status typed_kernel_get(aj_kernel *kernel, const aj_arg *args, typed_kernel **out);
aj_status typed_kernel_for_types(aj_kernel *kernel, const type *const *types, typed_kernel **out);

/* Replaces a typed kernel that has no function by the one for these blocks. */
aj_status typed_kernel_in_blocks(typed_kernel **of, ir_block block);

/* The same where there is no launch: for the option block_dim, with no tid() on the lanes. */
aj_status typed_kernel_in_usual_blocks(typed_kernel **of);
void typed_kernels_free(aj_kernel *kernel);

aj_status prepared_kernel_get(typed_kernel *of, const codegen_target *target,
                              const settings *in_effect, prepared_kernel **out);

/* For the options that are now in effect. */
aj_status launch_setup_get(typed_kernel *of, const aj_device *device, const launch_setup **out);

/* Replaces a prepared kernel by one that also runs its threads in order along those axes. */
aj_status prepared_kernel_in_order(prepared_kernel **of, unsigned axes);

/* `given` is as in codegen_stored_rest(). */
aj_status rest_plan_get(prepared_kernel *of, const rest_parts *given, rest_plan **out);

aj_status ownership_test_get(prepared_kernel *of, const ownership_test **out);

/* Adds `stores_meet` to the facts of a launch's roots, for its derivatives. */
aj_status find_meeting_stores(prepared_kernel *of, const launch_spec *spec,
                              const layout *const *roots, ir_facts *facts);

aj_status derivation_get(prepared_kernel *of, const activity *wanted, derivation **out);

/* The same function for another target. NULL if that target needs no such function. */
aj_status function_retarget(const kernel_function *model, const codegen_target *target,
                            const settings *in_effect, kernel_function **out);

/* How any stage of the adjoint uses the root. */
unsigned derivation_usage(const derivation *of, uint32_t root);
