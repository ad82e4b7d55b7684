/* What is made from a kernel on first need, and kept as long as the kernel:
 *
 *   kernel -> instance      for the types of its generic parameters
 *          -> form          for a target and the options that change the SSA
 *          -> derivation    for the arrays and values that are differentiated
 *
 * Forms and derivations hold routines (routine.h), which hold the compiled code. */
#pragma once

#include "runtime/footprint.h"
#include "runtime/module.h"

typedef struct instance {
    memo_entry entry;
    aj_kernel *kernel;
    const type **types; /* one per parameter */
    const ir_func *lowered;
    const struct stored_form **stored; /* for a kernel of a bundle: one per target, or NULL */
    memo forms;
} instance;

typedef struct form {
    memo_entry entry;
    instance *instance;
    codegen_options options;
    const ir_func *prepared;
    const struct stored_form *stored; /* if not NULL, its binaries come from a bundle */
    routine forward;
    memo derivations;
} form;

typedef struct {
    const ir_facts *facts; /* one per root of the kernel */
    const bool *params;    /* which scalar parameters are differentiated; NULL for none */
    bool cut;              /* no gradient passes through loads, so the adjoint only clears */
} activity;

/* The facts that a derivative depends on, for a key. */
static inline uint64_t activity_word(const ir_facts *facts)
{
    return ((uint64_t)facts->alias << 1 | facts->self_overlaps) << 1 | facts->differentiated;
}

typedef struct derivation {
    memo_entry entry;
    activity activity;
    derivative result;
    const ir_func *signature; /* has the roots that the routines share */
    routine recording;        /* its `fn` is NULL if there is none */
    routine stages[MAX_ADJOINT_STAGES];
    const footprint *writes; /* of the forward function */
    const footprint *reads[MAX_ADJOINT_STAGES];
} derivation;

static inline bool routine_is_adjoint(const routine *code)
{
    return code->derivation && code != &code->derivation->recording;
}

/* `args` has one argument per parameter, and may be NULL if none is generic. */
aj_status instance_get(aj_kernel *kernel, const aj_arg *args, instance **out);
aj_status instance_for_types(aj_kernel *kernel, const type *const *types, instance **out);
void instances_free(aj_kernel *kernel);

aj_status form_get(instance *of, const codegen_target *target, const settings *in_effect,
                   form **out);

/* The form that a launch on the device runs: one from the kernel's bundle, if that has it. */
aj_status form_for_device(instance *of, const aj_device *device, const settings *in_effect,
                          form **out);

aj_status derivation_get(form *of, const activity *wanted, derivation **out);

/* The same routine for another target. NULL if that target needs no such routine. */
aj_status routine_retarget(const routine *model, const codegen_target *target,
                           const settings *in_effect, routine **out);

/* How any stage of the adjoint uses the root. */
unsigned derivation_usage(const derivation *of, uint32_t root);
