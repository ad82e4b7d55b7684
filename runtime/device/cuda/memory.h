/* A GPU's memory: the entries of the backend table with these names. */
#pragma once

#include "runtime/device/backend.h"

aj_status cuda_allocate(aj_device *base, size_t bytes, bool zeroed, void **out);
void cuda_free(aj_device *base, void *memory, size_t bytes);
aj_status cuda_zero(aj_device *base, void *memory, size_t bytes);
aj_status cuda_fill(aj_device *base, void *memory, size_t bytes, uint32_t word, size_t width);
aj_status cuda_copy(aj_device *base, void *to, const void *from, size_t bytes);
aj_status cuda_pin(aj_device *base, void *memory, size_t bytes);
void cuda_unpin(aj_device *base, void *memory);
aj_status cuda_copy_pinned(aj_device *base, void *to, const void *from, size_t bytes, bool to_host);
aj_status cuda_upload(aj_device *base, void *to, const void *host, size_t bytes);
aj_status cuda_download(aj_device *base, void *host, const void *from, size_t bytes);
