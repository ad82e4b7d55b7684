/* What forward mode runs in place of a function. It is made on first need for the roots that have
 * tangents, and kept as long as the function. */
#pragma once

#include "runtime/kernel/specialise.h"

typedef struct tangent {
    memo_entry entry;
    kernel_function *plain;
    const ir_facts *facts; /* one per root of the plain function */
    bool cut;
    uint32_t directions;
    kernel_function code;      /* its `fn` is NULL if the plain function will do */
    kernel_function *settling; /* one per root of the plain function; likewise */
} tangent;

/* The arguments are as for codegen_tangent(). */
aj_status tangent_get(kernel_function *plain, const ir_facts *facts, bool cut, uint32_t directions,
                      tangent **out);
void tangents_free(kernel_function *plain);

/* function_retarget() for a function of a tangent. */
aj_status tangent_retarget(const kernel_function *model, const codegen_target *target,
                           const settings *in_effect, kernel_function **out);
