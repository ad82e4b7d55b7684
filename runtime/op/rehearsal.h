/* Copies of all that a launch writes, so that it can run once and leave no trace. They lie and
 * overlap as the arrays do. */
#pragma once

#include "runtime/op/op.h"

/* What is bound to a root. */
typedef struct {
    layout layout;
    aj_array *temporary; /* that holds it, or NULL; the caller releases it */
} binding;

/* Fills in a binding for each root of the primal function, which start from {0}. Of the facts it
 * reads only `alias`. */
aj_status bind_for_rehearsal(const ir_func *primal, aj_device *device, const layout *const *given,
                             const ir_facts *facts, binding *out);
