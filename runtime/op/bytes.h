/* The backends' work on plain bytes, which a capture takes into its graph. */
#pragma once

#include "runtime/device/device.h"

aj_status bytes_zero(aj_device *device, void *memory, size_t bytes);

aj_status bytes_copy(aj_device *to_device, void *to, aj_device *from_device, const void *from,
                     size_t bytes);

/* Orders the first GPU's later work after what this thread has queued on the other. */
aj_status bytes_follow(aj_device *device, aj_device *other);

/* Fills `bytes` with repeats of an element that is no longer, without waiting for queued work. */
bool bytes_can_fill(const aj_device *device, size_t element_bytes);
aj_status bytes_fill(aj_device *device, void *memory, size_t bytes, const void *element,
                     size_t element_bytes);

/* Fills `bytes` with repeats of the first `filled`, by doubling. */
aj_status bytes_repeat(aj_device *device, void *memory, size_t filled, size_t bytes);
