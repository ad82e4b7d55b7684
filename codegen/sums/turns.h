/* What must run in order for a launch to repeat, where staging its sums will not do. */
#pragma once

#include "codegen/ir/ir.h"

/* The axes along which threads of a specialised function may meet in an array by adding floats or
 * through an atomic whose result they use. `alias` is the root that the array's roots have as that.
 */
unsigned meeting_axes(arena *memory, const ir_func *fn, uint32_t alias);

/* Those axes, for each array where no sum can be staged. */
unsigned axes_to_order(arena *memory, const ir_func *fn);
