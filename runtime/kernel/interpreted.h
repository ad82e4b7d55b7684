/* Launches that run in the interpreter. A fault in them becomes the usual error. */
#pragma once

#include "runtime/device/device.h"
#include "runtime/memory/layout.h"

/* The arrays are in the host's memory. `rank` is the launch's. */
aj_status run_interpreted(const ir_func *fn, uint32_t rank, const ir_arguments *arguments);

/* Also fails at a data race. `fn` is specialised, and `roots` are the layouts of the arguments'
 * arrays. Those on a GPU are copied to the host and back. */
aj_status run_checking_races(const ir_func *fn, aj_device *device, const ir_arguments *arguments,
                             const layout *const *roots);
