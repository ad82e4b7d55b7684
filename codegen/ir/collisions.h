/* Which threads of a launch can reach one cell, as far as a function's own code tells. */
#pragma once

#include "codegen/ir/ir.h"

/* The axes along which threads read a cell and plainly store it, and would do so to each other's
 * loss if they ran at once. */
unsigned ir_racing_axes(arena *memory, const ir_func *fn);

/* For each root: whether it is only stored to, and threads may store different values in one of its
 * cells. With `repeatable`, only if a second run would surely make the same stores. */
const bool *ir_contested_roots(arena *memory, const ir_func *fn, bool repeatable);

/* For each root that is its own alias: whether the accumulations into it may wait until the launch
 * ends, because no thread touches it in another way after one. An accumulation with any of the
 * `other_flags` counts as another way. */
const bool *ir_find_late_sums(arena *memory, const ir_func *fn, uint32_t other_flags);

/* Whether `v` is an atomic whose result is used, and tells a thread which came before it. */
bool ir_gives_turn(const ir_func *fn, ir_value v, const uint32_t *uses);
