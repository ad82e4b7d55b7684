/* Atomic operations on array elements. */
#pragma once

#include "codegen/front/call.h"

/* Whether `target op= ...` is atomic. */
bool atomic_is_update(const place *target, operator_id op);
void atomic_update(lowering *l, const place *target, operator_id op, const value *operand);

/* A call such as atomic_add(array, i, value). IR_SUB stands for atomic_sub. */
const value *atomic_call(lowering *l, ir_op op, const call *made);
