/* Binding a kernel's lookups (ir_lookup): from the ids in a launch to the arrays and scalars that
 * they stand for. */
#pragma once

#include "runtime/arguments.h"

/* Fills in the parameters and arrays that the lookups add, which must start as zeros, and sets the
 * launch's device if it has none. The caller releases those arrays, also after a failure. */
aj_status lookups_bind(const instance *of, aj_device **device, ir_bits *params, aj_array **arrays);

/* Fails if the kernel writes an array that a lookup gives only as a copy. */
aj_status lookups_check_writes(const form *of);
