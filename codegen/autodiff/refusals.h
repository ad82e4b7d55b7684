/* The kernels whose gradient or tangent cannot be right. */
#pragma once

#include "codegen/autodiff/activity.h"

/* AJ_ERR_GRADIENT, with a message that names the line and the remedy, or AJ_OK. */
aj_status check_differentiable(arena *memory, const activity *a);
