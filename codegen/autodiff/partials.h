/* The derivative rules in builtins/ops.def, read as they are written there. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    PARTIAL_RESULT = 3, /* after the operands a, b and c */
    PARTIAL_INPUTS
};

/* False if the derivative by that operand is zero everywhere. */
bool partial_exists(ir_op op, unsigned operand);

/* Whether that derivative mentions an input: an operand, or PARTIAL_RESULT. */
bool partial_reads(ir_op op, unsigned operand, unsigned input);

/* Emits `product`, or zero where `factor` is zero, even if the other factor is infinite or NaN. */
ir_value zero_unless(ir_func *fn, ir_value factor, ir_value product);

/* Emits `seed` times that derivative. A zero seed gives zero whatever the derivative is, and so
 * does a derivative that selects zero whatever the seed is. */
ir_value partial_apply(ir_func *fn, ir_op op, unsigned operand,
                       const ir_value inputs[PARTIAL_INPUTS], ir_value seed);

/* The same for a tangent. A value that is dropped takes its tangent with it, so a zero one need
 * only hide the derivatives that can be infinite or NaN where the operands are finite. */
ir_value partial_push(ir_func *fn, ir_op op, unsigned operand,
                      const ir_value inputs[PARTIAL_INPUTS], ir_value tangent);
