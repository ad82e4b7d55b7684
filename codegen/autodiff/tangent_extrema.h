/* The tangent of atomic minima and maxima. A cell's tangent is the mean over the threads that
 * offered its final value, and its earlier value if that is equal too.
 *
 * The final values come from a rehearsal: the plain kernel, run on copies of what it writes. The
 * one thread that brings a cell to that value then stores its tangent. Threads that only equal it
 * add theirs to a sum and are counted, and a last launch over the cells takes the mean. */
#pragma once

#include "codegen/autodiff/activity.h"

void require_tie_roots(ir_func *fn, const activity *a, uint32_t directions);

/* Follows the atomic at `atomic`, whose offer has that tangent. Both are values of `fn`. */
void offer_tangent(ir_func *fn, ir_value atomic, uint32_t direction, ir_value tangent);

/* The last launch, with a thread for each element of `root`; NULL if that takes no such atomic. */
ir_func *settle_ties(arena *memory, const activity *a, int32_t root, uint32_t directions);
