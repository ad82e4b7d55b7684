/* Values that are computed alike, wherever they stand. An adjoint replays a branch more than once.
 */
#pragma once

#include "codegen/ir/ir.h"

/* For each value, the first that is equal to it wherever both are computed. */
ir_value *find_equal_values(arena *memory, const ir_func *fn);
