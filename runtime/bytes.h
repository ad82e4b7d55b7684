/* The backends' work on plain bytes, which a capture takes into its graph. */
#pragma once

#include "runtime/device.h"

aj_status bytes_zero(aj_device *device, void *memory, size_t bytes);

/* On one device, or between the host and another. */
aj_status bytes_copy(aj_device *to_device, void *to, aj_device *from_device, const void *from,
                     size_t bytes);

/* Fills `bytes` with repeats of the first `filled`, by doubling. */
aj_status bytes_repeat(aj_device *device, void *memory, size_t filled, size_t bytes);
