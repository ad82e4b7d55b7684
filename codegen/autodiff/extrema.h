/* The adjoint of atomic minima and maxima. A cell's gradient splits evenly among the threads that
 * offered its final value, and its earlier value if that is equal too. That takes three stages:
 * count the winners, give each its share in the main adjoint, then leave the rest in the cell. */
#pragma once

#include "codegen/autodiff/activity.h"

bool is_differentiated_extremum(const activity *a, ir_value v);

/* Returns whether the kernel has any such atomic. */
bool require_extremum_roots(ir_func *fn, const activity *a);

ir_func *count_winners(arena *memory, const activity *a);
ir_func *settle_extrema(arena *memory, const activity *a);

/* The cotangent of the value that `atomic` offered. Its operands are values of `fn`. */
ir_value winners_share(ir_func *fn, const ir_inst *atomic);
