/* Binding a kernel's lookups (ir_lookup): from the ids in a launch to the arrays and scalars that
 * they stand for. */
#pragma once

#include "runtime/op/op.h"

/* These fill in the parameters and arrays that the lookups add, which must start as zeros. The
 * caller releases those arrays, also after a failure. */

/* For ids that are parameters or constants. It sets the launch's device if that has none. */
aj_status lookups_bind(const typed_kernel *of, aj_device **device, ir_bits *params,
                       aj_array **arrays);

/* For the others, once the launch has its prepared kernel. */
aj_status lookups_bind_directories(const call *launch, aj_array **arrays);

/* Submits a kept launch again, with the arrays that its live ids stand for now. It must have no
 * directory of ids, whose copies are work of their own. */
bool lookups_can_rebind(const op *work);
aj_status lookups_submit_rebound(const op *work);
