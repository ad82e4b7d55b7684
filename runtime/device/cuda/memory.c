#include "runtime/device/cuda/memory.h"

#include "runtime/device/cuda/device.h"
#include "support/abi.h"

enum {
    /* Atomics on narrow scalars touch the whole word around them. */
    WORD_BYTES = 4
};

static aj_status try_reserve(cuda_device *device, size_t bytes, cu_pointer *out)
{
    if (!device->pool || atomic_load(&device->pool_disabled))
        return DRIVER(cuMemAlloc, out, bytes);
    cu_stream stream = stream_current(device)->native;
    return DRIVER(cuMemAllocFromPoolAsync, out, bytes, device->pool, stream);
}

static aj_status reserve(cuda_device *device, size_t bytes, cu_pointer *out)
{
    aj_status status = try_reserve(device, bytes, out);
    if (status != AJ_ERR_MEMORY || !device->pool)
        return status;

    /* What the pool holds may be enough, but in pieces, or still waiting to be freed. */
    TRY(driver_status(context_synchronize(device), "cuCtxSynchronize"));
    TRY(DRIVER(cuMemPoolTrimTo, device->pool, 0));
    return try_reserve(device, bytes, out);
}

/* A free in stream order also takes memory that is not from a pool. */
static void release(cuda_device *device, cu_pointer memory)
{
    cu_stream joined = NULL;
    if (device->pool && streams_join(device, &joined) == CU_OK) {
        (void)driver.cuMemFreeAsync(memory, joined);
        return;
    }
    (void)streams_finish(device);
    (void)driver.cuMemFree(memory);
}

static aj_status allocate(cuda_device *device, size_t bytes, bool zeroed, void **out)
{
    TRY(refuse_foreign_capture(stream_current(device), "make an array"));
    cu_pointer memory = 0;
    size_t padded = (bytes + WORD_BYTES - 1) / WORD_BYTES * WORD_BYTES;
    aj_status status = padded < bytes ? AJ_ERR_MEMORY : reserve(device, padded, &memory);
    if (status == AJ_ERR_MEMORY)
        return fail(status, "%s is out of memory (asked for %zu bytes)", device->base.name, bytes);
    TRY(status);

    if (zeroed)
        status = DRIVER(cuMemsetD8Async, memory, 0, bytes, stream_current(device)->native);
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

/* --------------------------------------------------------------------------------------- copies */

aj_status cuda_zero(aj_device *base, void *memory, size_t bytes)
{
    return cuda_fill(base, memory, bytes, 0, 1);
}

aj_status cuda_fill(aj_device *base, void *memory, size_t bytes, uint32_t word, size_t width)
{
    cuda_device *device = cuda_device_of(base);
    cu_pointer to = device_pointer(memory);
    size_t count = bytes / width;
    if (width == sizeof(uint32_t))
        return DRIVER_ON(device, cuMemsetD32Async, to, word, count, stream_for_work(device));
    if (width == sizeof(uint16_t))
        return DRIVER_ON(device, cuMemsetD16Async, to, (uint16_t)word, count,
                         stream_for_work(device));
    return DRIVER_ON(device, cuMemsetD8Async, to, (uint8_t)word, count, stream_for_work(device));
}

aj_status cuda_copy(aj_device *base, void *to, const void *from, size_t bytes)
{
    cuda_device *device = cuda_device_of(base);
    return DRIVER_ON(device, cuMemcpyDtoDAsync, device_pointer(to), device_pointer(from), bytes,
                     stream_for_work(device));
}

aj_status cuda_copy_pinned(aj_device *base, void *to, const void *from, size_t bytes, bool to_host)
{
    cuda_device *device = cuda_device_of(base);
    if (to_host)
        return DRIVER_ON(device, cuMemcpyDtoHAsync, to, device_pointer(from), bytes,
                         stream_for_work(device));
    return DRIVER_ON(device, cuMemcpyHtoDAsync, device_pointer(to), from, bytes,
                     stream_for_work(device));
}

/* Another library may have pinned the memory, and then the driver reads it later. */
aj_status cuda_upload(aj_device *base, void *to, const void *host, size_t bytes)
{
    cuda_device *device = cuda_device_of(base);
    TRY(refuse_foreign_capture(stream_current(device), "write an array from the host"));
    TRY(cuda_copy_pinned(base, to, host, bytes, false));
    return DRIVER_ON(device, cuStreamSynchronize, stream_for_work(device));
}

aj_status cuda_download(aj_device *base, void *host, const void *from, size_t bytes)
{
    cuda_device *device = cuda_device_of(base);
    TRY(refuse_foreign_capture(stream_current(device), "read an array"));
    TRY(cuda_copy_pinned(base, host, from, bytes, true));
    TRY(DRIVER_ON(device, cuStreamSynchronize, stream_for_work(device)));
    return cuda_after_wait(device);
}

/* -------------------------------------------------------------------------------- pinned memory */

aj_status cuda_pin(aj_device *base, void *memory, size_t bytes)
{
    return DRIVER_ON(cuda_device_of(base), cuMemHostRegister, memory, bytes, CU_REGISTER_PORTABLE);
}

void cuda_unpin(aj_device *base, void *memory)
{
    context_guard guard;
    if (!cuda_enter_started(cuda_device_of(base), &guard))
        return;
    (void)driver.cuMemHostUnregister(memory);
    cuda_leave(guard);
}

/* ---------------------------------------------------------------------------------------- pools */

static bool has_pool(aj_device *device)
{
    return device->backend == &cuda_backend && cuda_device_of(device)->has_pools;
}

static aj_status require_pool(aj_device *device)
{
    if (has_pool(device))
        return AJ_OK;
    return fail(device->backend == &cuda_backend ? AJ_ERR_UNSUPPORTED : AJ_ERR_ARGUMENT,
                "%s has no memory pool", device->name);
}

static aj_status read_pool(cuda_device *device, aj_pool_info *info)
{
    const struct {
        cu_enum attribute;
        uint64_t *figure;
    } figures[] = {
        {CU_POOL_USED, &info->used_bytes},
        {CU_POOL_PEAK, &info->peak_used_bytes},
        {CU_POOL_RESERVED, &info->reserved_bytes},
        {CU_POOL_KEEPS, &info->threshold},
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        TRY(DRIVER_ON(device, cuMemPoolGetAttribute, device->pool, figures[i].attribute,
                      figures[i].figure));
    info->supported = true;
    info->enabled = !atomic_load(&device->pool_disabled);
    return AJ_OK;
}

aj_status aj_pool_describe(aj_device *device, aj_pool_info *info)
{
    REQUIRE(device);
    REQUIRE(info);
    aj_pool_info ours = {.size = sizeof ours};
    if (has_pool(device))
        TRY(read_pool(cuda_device_of(device), &ours));
    return abi_write(info, &ours, sizeof ours, "aj_pool_info");
}

aj_status aj_pool_set_enabled(aj_device *device, bool enabled)
{
    REQUIRE(device);
    if (!enabled && !has_pool(device))
        return AJ_OK;
    TRY(require_pool(device));
    atomic_store(&cuda_device_of(device)->pool_disabled, !enabled);
    return AJ_OK;
}

aj_status aj_pool_set_threshold(aj_device *device, uint64_t bytes)
{
    REQUIRE(device);
    TRY(require_pool(device));
    cuda_device *gpu = cuda_device_of(device);
    return DRIVER_ON(gpu, cuMemPoolSetAttribute, gpu->pool, CU_POOL_KEEPS, &bytes);
}
