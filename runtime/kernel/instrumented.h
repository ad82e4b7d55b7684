/* Instrumented functions. Each is made from a plain one on first need, and kept as long as that. */
#pragma once

#include "codegen/instrument/instrument.h"
#include "runtime/kernel/specialise.h"

typedef struct instrumented_function {
    memo_entry entry;
    kernel_function *plain;
    instrument_tool tool;
    instrumented result;
    kernel_function code;
} instrumented_function;

aj_status function_instrument(kernel_function *plain, instrument_tool tool,
                              instrumented_function **out);

/* A memo_cleanup. */
void instrumented_clean(void *entry);

/* Replaces a plain function by the one that the option verify_fp runs. */
aj_status function_verify(kernel_function **code);

/* function_retarget(), for these. */
aj_status instrumented_retarget(instrumented_function *model, const codegen_target *target,
                                const settings *in_effect, kernel_function **out);
