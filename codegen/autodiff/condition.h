/* What comes before either mode: rewrites that keep each value, and give it a better derivative. */
#pragma once

#include "codegen/ir/ir.h"

/* Runs the passes below, where they have anything to do, and gives a function of its own. Its roots
 * get the `facts`, unless that is NULL. */
ir_func *condition_function(arena *memory, const ir_func *fn, const ir_facts *facts);

/* Whether the function has been through that before: an adjoint, or the kernel that records for it.
 */
bool is_derivative(const ir_func *fn);

/* Holds each f16 as an f32, rounded as before, so that derivatives have that range and precision
 * until they reach memory. */
ir_func *pass_lift_half(arena *memory, const ir_func *fn);

/* Tells each decomposition how its results are used. */
ir_func *pass_find_tie_scales(arena *memory, const ir_func *fn);

/* Derivatives through a decomposition whose values tie. NULL if it changes nothing. */
ir_func *pass_split_ties(arena *memory, const ir_func *fn);

/* Makes one value of equal loads. */
ir_func *pass_merge_loads(arena *memory, const ir_func *fn);

/* Computes a length again in each phase of a block that needs to know it for one. NULL if none
 * does. */
ir_func *pass_recompute_lengths(arena *memory, const ir_func *fn);

/* Derivatives at a zero vector, behind a test of its length against zero. */
bool has_guard(const ir_func *fn);
ir_func *pass_take_limits(arena *memory, const ir_func *fn);

/* Derivatives at and near a zero vector, of a formula in which its length cancels. */
ir_func *pass_remove_singularities(arena *memory, const ir_func *fn);
