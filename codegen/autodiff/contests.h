/* Stores of several threads to one cell. The derivative belongs to one whose value stayed, which
 * it tells by comparing that with the cell as the launch left it. */
#pragma once

#include "codegen/autodiff/activity.h"

/* Adds IR_ROOT_AFTER in reverse mode, else IR_ROOT_REHEARSED, for each root that needs it. */
void require_contest_roots(ir_func *fn, const activity *a);

/* After that: whether a root has such stores. */
bool is_contested_root(const activity *a, int32_t root);

/* Whether an instruction of the analysed function is such a store. */
bool is_contested(const activity *a, ir_value v);

/* The value that the adjoint of such a store compares: the logged one, if there is one. */
ir_value compared_value(const ir_func *fn, ir_value store);

/* Emits whether the value of a store, whose operands are those of `fn`, stays. */
ir_value store_stays(ir_func *fn, const ir_inst *store, activity_mode mode);
