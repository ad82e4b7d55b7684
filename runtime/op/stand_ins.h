/* A launch without arguments, for work that needs only its code. */
#pragma once

#include "runtime/op/arguments.h"

/* Binds arrays that are contiguous and overlap nothing, and parameters that are zero. `target` is
 * as for call_settle(). Raises. */
void call_bind_stand_ins(call *launch, arena *memory, aj_kernel *kernel, aj_device *device,
                         const codegen_target *target);
