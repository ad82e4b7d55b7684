/* Cotangents that are kept as two factors, because their product may leave the range.
 *
 * The cotangent of the divisor in r = a / b is -seed * r / b. For 1 / (x * x) at 1e-12 that is
 * 1e48, though x's is only 1e36. So only 1 / b is passed down the expression of b, where it becomes
 * the derivative of log(b), and the weight -seed * r joins it at that expression's leaves. The same
 * holds for each partial that builtins/ops.def writes as `x | y`. */
#pragma once

#include "codegen/autodiff/reverser.h"

/* A term `weight * factor` in the cotangent of `value`. The two are values of the adjoint. */
typedef struct {
    ir_value value;
    ir_value weight;
    ir_value factor;
    ir_value block;         /* the region that is being swept */
    uint32_t uses;          /* of `value`, that the term comes from */
    uint32_t budget;        /* how many values with other uses it may still pass through */
    bool may_vanish;        /* the factor may be zero where the weight is not */
    bool may_hide_infinity; /* the value may be infinite or NaN where the weight is neither */
} factored_term;

/* The terms that wait while one block is swept. */
typedef LIST(factored_term) factored_list;

/* Fills rv->factoring, and extends rv->used_elsewhere to the leaves that a branch may reach. */
void plan_factoring(reverser *rv);

/* Adds `seed` times a partial of `user` to the list, if that is worth keeping in factors. */
bool defer_factored(reverser *rv, factored_list *waiting, ir_value user, unsigned operand,
                    ir_value seed);

/* Passes the terms for values from `first` on down to their leaves. */
void sweep_factored(reverser *rv, factored_list *waiting, ir_value first);
