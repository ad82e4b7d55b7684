/* Small questions about instructions, and short runs of them, that several passes need. */
#pragma once

#include "codegen/ir/ir.h"

/* In a function that is being built: whether the next instruction can use a value. */
static inline bool is_in_scope(const ir_func *fn, ir_value value)
{
    return ir_at(fn, ir_at(fn, value)->region)->link == 0;
}

static inline bool is_pure(ir_op op)
{
    return ir_is_arithmetic(op) || ir_ops[op].traits & IR_OP_PURE;
}

bool is_negative_constant(const ir_func *fn, ir_value value);

/* A phi as a select; any other instruction as it is. */
ir_inst as_select(const ir_func *fn, const ir_inst *inst);

/* Emits whether a float is neither infinite nor NaN. */
ir_value is_finite(ir_func *fn, ir_value value);

/* Emits whether an IR_INDEX would pass its check. */
ir_value is_index_in_range(ir_func *fn, const ir_inst *index);

/* Emits whether two addresses in one array are the same. */
ir_value is_same_element(ir_func *fn, ir_value a, ir_value b);

/* Emits a load whose indices are unchecked. It gives zero where one of them is out of range. */
ir_value load_or_zero(ir_func *fn, ir_inst load);
