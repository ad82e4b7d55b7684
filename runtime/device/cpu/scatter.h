/* Workers that store all over one array keep taking its cache lines from each other. */
#pragma once

#include "codegen/emit/simd.h"

/* Whether a launch does that, judged by a few stretches of the table that it stores through. */
bool scatters_at_random(const simd_kernel *kernel, const ir_arguments *arguments);
