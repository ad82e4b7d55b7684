/* Cotangents that are kept as two factors, because their product may leave the range.
 *
 * The cotangent of the divisor in r = a / b is -seed * r / b. For 1 / (x * x) at 1e-12 that is
 * 1e48, though x's is only 1e36. So only 1 / b is passed down the expression of b, where it becomes
 * the derivative of log(b), and the weight -seed * r joins it at that expression's leaves. The same
 * holds for each partial that builtins/ops.def writes as `x | y`, such as a logarithm's, and for a
 * share of a total, such as a softmax's numerator.
 *
 * The sweep is linear, so such terms go down beside the plain cotangents. Any two can become one,
 * by a common power of two. That bounds their number, and lets a variable or a local array hold
 * them (crossing.h). Where they would be extra work, a product of moderate size joins the plain
 * cotangent at once, and the others take branches that ordinary data skips (factored_plan.h). */
#pragma once

#include "codegen/autodiff/terms.h"

/* Adds `seed` times a partial of `user` to the list, if that is worth keeping in factors. */
bool defer_factored(reverser *rv, factored_list *waiting, ir_value user, unsigned operand,
                    ir_value seed);

/* The adjoint of an instruction that opens no region, for its terms alone. It may go on with the
 * instructions before, back to `first`. */
void reverse_factored(reverser *rv, factored_list *waiting, ir_value first, ir_value v);
