/* Events, and the fences that the runtime waits on: the entries of the backend table. */
#pragma once

#include "runtime/device/backend.h"

aj_status cuda_fence_new(aj_device *base, fence **out);
bool cuda_fence_passed(fence *mark, bool wait);
void cuda_fence_free(fence *mark);
