#include "runtime/cuda/memory.h"

#include "runtime/cuda/device.h"

enum {
    /* Atomics on narrow scalars touch the whole word around them. */
    WORD_BYTES = 4
};

static aj_status reserve(const cuda_device *device, size_t bytes, cu_pointer *out)
{
    if (!device->pool)
        return DRIVER(cuMemAlloc, out, bytes);

    aj_status status = DRIVER(cuMemAllocFromPoolAsync, out, bytes, device->pool, device->stream);
    if (status != AJ_ERR_MEMORY)
        return status;

    /* What the pool holds may be enough, but in pieces. */
    TRY(DRIVER(cuStreamSynchronize, device->stream));
    TRY(DRIVER(cuMemPoolTrimTo, device->pool, 0));
    return DRIVER(cuMemAllocFromPoolAsync, out, bytes, device->pool, device->stream);
}

static void release(const cuda_device *device, cu_pointer memory)
{
    if (device->pool) {
        (void)driver.cuMemFreeAsync(memory, device->stream);
        return;
    }
    (void)driver.cuStreamSynchronize(device->stream);
    (void)driver.cuMemFree(memory);
}

static aj_status allocate(const cuda_device *device, size_t bytes, bool zeroed, void **out)
{
    cu_pointer memory = 0;
    size_t padded = (bytes + WORD_BYTES - 1) / WORD_BYTES * WORD_BYTES;
    aj_status status = padded < bytes ? AJ_ERR_MEMORY : reserve(device, padded, &memory);
    if (status == AJ_ERR_MEMORY)
        return fail(status, "%s is out of memory (asked for %zu bytes)", device->base.name, bytes);
    TRY(status);

    if (zeroed)
        status = DRIVER(cuMemsetD8Async, memory, 0, bytes, device->stream);
    if (status == AJ_OK)
        *out = (void *)(uintptr_t)memory;
    else
        release(device, memory);
    return status;
}

aj_status cuda_allocate(aj_device *base, size_t bytes, bool zeroed, void **out)
{
    cuda_device *device = cuda_device_of(base);
    context_guard guard;
    *out = NULL;
    TRY(cuda_enter(device, &guard));
    aj_status status = allocate(device, bytes, zeroed, out);
    cuda_leave(guard);
    return status;
}

void cuda_free(aj_device *base, void *memory, size_t bytes)
{
    (void)bytes;
    cuda_device *device = cuda_device_of(base);
    context_guard guard;
    if (!memory || !cuda_enter_started(device, &guard))
        return;
    release(device, device_pointer(memory));
    cuda_leave(guard);
}

aj_status cuda_zero(aj_device *base, void *memory, size_t bytes)
{
    cuda_device *device = cuda_device_of(base);
    context_guard guard;
    TRY(cuda_enter(device, &guard));
    aj_status status = DRIVER(cuMemsetD8Async, device_pointer(memory), 0, bytes, device->stream);
    cuda_leave(guard);
    return status;
}

aj_status cuda_copy(aj_device *base, void *to, const void *from, size_t bytes)
{
    cuda_device *device = cuda_device_of(base);
    context_guard guard;
    TRY(cuda_enter(device, &guard));
    aj_status status =
        DRIVER(cuMemcpyDtoDAsync, device_pointer(to), device_pointer(from), bytes, device->stream);
    cuda_leave(guard);
    return status;
}

aj_status cuda_upload(aj_device *base, void *to, const void *host, size_t bytes)
{
    cuda_device *device = cuda_device_of(base);
    context_guard guard;
    TRY(cuda_enter(device, &guard));
    aj_status status = DRIVER(cuMemcpyHtoDAsync, device_pointer(to), host, bytes, device->stream);

    /* Another library may have pinned the memory, and then the driver reads it later. */
    if (status == AJ_OK)
        status = DRIVER(cuStreamSynchronize, device->stream);
    cuda_leave(guard);
    return status;
}

aj_status cuda_download(aj_device *base, void *host, const void *from, size_t bytes)
{
    cuda_device *device = cuda_device_of(base);
    context_guard guard;
    TRY(cuda_enter(device, &guard));
    aj_status status = DRIVER(cuMemcpyDtoHAsync, host, device_pointer(from), bytes, device->stream);
    if (status == AJ_OK)
        status = DRIVER(cuStreamSynchronize, device->stream);
    if (status == AJ_OK)
        status = cuda_after_wait(device);
    cuda_leave(guard);
    return status;
}
