/* Forward mode.
 *
 * For each direction, each active value gets a tangent beside it, and each array with a gradient an
 * IR_ROOT_TANGENT of the same layout. The pass takes a kernel, its recording form or a stage of its
 * adjoint, as long as that still has the instructions that serve only differentiation. */
#pragma once

#include "codegen/autodiff/activity.h"

/* Adds the roots that tangent_function() needs. The function is the analysed one. */
void require_tangent_roots(ir_func *fn, const activity *a, uint32_t directions);

/* The tangent of a differentiated parameter is a further parameter: that of parameter i of n is
 * n + i, and there is then one direction. The result has locals to promote. */
ir_func *tangent_function(arena *memory, const activity *given, uint32_t directions);
