/* A launch on a GPU that is given another library's host memory works on copies of it. Its caller
 * cannot move such an array without cutting it off from the tensor and its gradient. */
#pragma once

#include "runtime/op/arguments.h"

/* `refused` is the launch as it failed to bind. Binds it again to the copies, submits it, and
 * copies back what it wrote. */
aj_status launch_with_uploads(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                              size_t count, const call *refused, aj_status (*submit)(call *));
