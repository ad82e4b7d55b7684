/* Runs compiled code over a launch, as scheduled. */
#pragma once

#include "runtime/device/cpu/schedule.h"

/* A fault is still AJ_OK. It is that of the earliest task that has one, in the first such phase.
 * With no plan, the launch is one task. */
aj_status cpu_run(const simd_kernel *kernel, simd_entry entry, const schedule *plan,
                  const ir_arguments *arguments, ir_fault *fault);
