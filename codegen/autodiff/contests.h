/* Stores of several threads to one cell. The derivative belongs to one whose value stayed, which
 * it tells by comparing that with the cell as the launch left it. */
#pragma once

#include "codegen/autodiff/activity.h"

/* Adds IR_ROOT_AFTER in reverse mode, else IR_ROOT_REHEARSED, for each root that needs it. */
void require_contest_roots(ir_func *fn, const activity *a);

/* Whether an instruction of the analysed function is such a store. */
bool is_contested(const activity *a, ir_value v);

/* Emits whether the value of a store, whose operands are those of `fn`, stays. */
ir_value store_stays(ir_func *fn, const ir_inst *store, activity_mode mode);
