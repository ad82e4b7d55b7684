/* The order in which a kernel's instructions are written.
 *
 * ptxas moves no load above a write, so each write in between makes loads wait for each other.
 * On an H200, adjoints that read a gradient and clear it at once are nearly three times slower for
 * it. So writes sink as far as they can within their region, and those that wait for no load go
 * last. Nor does ptxas move a load above a loop, so a few that follow an inner loop rise. */
#pragma once

#include "codegen/emit/cuda_plan.h"

/* Each of the function's values but 0, once. Writes to arrays that may overlap keep their order. */
const ir_value *order_instructions(arena *memory, const ir_func *fn, const cuda_plan *plan);
