/* The kernels whose gradient or tangent cannot be right. */
#pragma once

#include "codegen/autodiff/activity.h"

/* AJ_ERR_GRADIENT, with a message that names the line and the remedy, or AJ_OK. */
aj_status check_differentiable(arena *memory, const activity *a);

/* Emits a check that ends the launch with AJ_ERR_GRADIENT where `condition` holds. */
void refuse_if(ir_func *fn, ir_value condition, const char *why);
