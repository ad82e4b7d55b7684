/* What forward mode runs in place of a routine. It is made on first need for the roots that have
 * tangents, and kept as long as the routine. */
#pragma once

#include "runtime/instance.h"

typedef struct tangent {
    memo_entry entry;
    routine *plain;
    const ir_facts *facts; /* one per root of the plain routine */
    bool cut;
    routine code;      /* its `fn` is NULL if the plain routine will do */
    routine *settling; /* one per root of the plain routine; likewise */
} tangent;

/* The arguments are as for codegen_tangent(). */
aj_status tangent_get(routine *plain, const ir_facts *facts, bool cut, tangent **out);
void tangents_free(routine *plain);

/* routine_retarget() for a routine of a tangent. */
aj_status tangent_retarget(const routine *model, const codegen_target *target,
                           const settings *in_effect, routine **out);
