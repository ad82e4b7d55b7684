/* Instrumented routines. Each is made from a plain one on first need, and kept as long as that. */
#pragma once

#include "codegen/instrument/instrument.h"
#include "runtime/arguments.h"

typedef struct instrumented_routine {
    memo_entry entry;
    routine *plain;
    instrument_tool tool;
    instrumented result;
    routine code;
} instrumented_routine;

aj_status routine_instrument(routine *plain, instrument_tool tool, instrumented_routine **out);

/* A memo_cleanup. */
void instrumented_clean(void *entry);

/* Replaces a plain routine by the one that the option verify_fp runs. */
aj_status routine_verify(routine **code);

/* routine_retarget(), for these. */
aj_status instrumented_retarget(instrumented_routine *model, const codegen_target *target,
                                const settings *in_effect, routine **out);

/* routine_run(), with the tool's parameters and arrays after the launch's own. */
aj_status instrumented_run(instrumented_routine *made, const launch_spec *spec,
                           const layout *const *roots, const ir_bits *params,
                           aj_array *const *arrays);
