/* The arrays that a function leaves all zero, as an adjoint does an output's gradient. */
#pragma once

#include "codegen/ir/ir.h"

/* For each gradient: whether every thread zeroes all of the element at its own indices, and
 * nothing else writes it. That covers an array whose shape is the launch's dim. */
const bool *ir_drained_roots(arena *memory, const ir_func *fn);

/* Whether every thread writes all of the root's element at its own indices. */
bool ir_fills_root(const ir_func *fn, uint32_t root);
