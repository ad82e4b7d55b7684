/* Tangents that are kept as a multiple of their value, because that product may leave the range.
 *
 * The tangent of 1 / (x * x) at 1e16 is 2e-48, though that of its logarithm is 2e-16. So the part
 * that comes from a divisor or an exponent goes on as the tangent of the value's logarithm, through
 * products, quotients and powers. It is multiplied out where a sum or another function uses it. */
#pragma once

#include "codegen/autodiff/partials.h"

/* Values of the new function, where 0 stands for zero. */
typedef struct {
    ir_value whole; /* plain + value * relative; as a rule it is dead code if the others are used */
    ir_value plain;
    ir_value relative;
} split_tangent;

/* For a row of ops.def, from the tangents of its operands. */
split_tangent push_through(ir_func *fn, ir_op op, const ir_value inputs[PARTIAL_INPUTS],
                           const split_tangent of[PARTIAL_RESULT]);
