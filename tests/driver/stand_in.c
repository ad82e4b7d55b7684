/* The stand-in's devices, contexts, memory and peer access. */
#include "tests/driver/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEPTH = 8,
    MAX_BLOCKS = 4096,
    ALIGNMENT = 256
};

stand_in_state stand_in;

static bool initialized;
static handle handles[STAND_IN_DEVICES] = {{.device = 0}, {.device = 1}, {.device = 2}};
static _Thread_local handle *contexts[MAX_DEPTH];
static _Thread_local int context_depth;
static block blocks[MAX_BLOCKS];
static uint64_t used[STAND_IN_DEVICES];
static uint64_t pool_figures[STAND_IN_DEVICES][CU_POOL_PEAK + 1];

int stand_in_context_depth(void)
{
    return context_depth;
}

handle *current(void)
{
    return context_depth ? contexts[context_depth - 1] : NULL;
}

bool is_chosen_to_fail(const char *function)
{
    if (++stand_in.calls != stand_in.failing_call)
        return false;
    stand_in.failed = function;
    return true;
}

/* ---------------------------------------------------------------------------------- devices */

cu_result cuInit(unsigned flags)
{
    MAY_FAIL();
    REQUIRE(flags == 0, CU_INVALID_VALUE);
    initialized = true;
    return CU_OK;
}

cu_result cuDriverGetVersion(int *version)
{
    MAY_FAIL();
    *version = 13000;
    return CU_OK;
}

cu_result cuGetErrorName(cu_result result, const char **name)
{
    *name = result == CU_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
    return *name ? CU_OK : CU_INVALID_VALUE;
}

cu_result cuGetErrorString(cu_result result, const char **meaning)
{
    *meaning = result == CU_OUT_OF_MEMORY ? "out of memory" : NULL;
    return *meaning ? CU_OK : CU_INVALID_VALUE;
}

cu_result cuDeviceGetCount(int *count)
{
    MAY_FAIL();
    REQUIRE(initialized, NOT_INITIALIZED);
    *count = STAND_IN_DEVICES;
    return CU_OK;
}

cu_result cuDeviceGet(cu_device *device, int ordinal)
{
    MAY_FAIL();
    ON_DEVICE(ordinal);
    *device = ordinal;
    return CU_OK;
}

cu_result cuDeviceGetName(char *name, int room, cu_device device)
{
    MAY_FAIL();
    ON_DEVICE(device);
    (void)snprintf(name, (size_t)room, "Stand-in %d", device);
    return CU_OK;
}

cu_result cuDeviceGetAttribute(int *value, cu_enum attribute, cu_device device)
{
    MAY_FAIL();
    ON_DEVICE(device);
    switch (attribute) {
    case CU_MAJOR:
        *value = 8;
        return CU_OK;
    case CU_MINOR:
    case CU_MULTIPROCESSORS:
        *value = 6;
        return CU_OK;
    case CU_SHARED_BYTES:
        *value = 48 << 10;
        return CU_OK;
    case CU_HAS_POOLS:
        *value = device != LONE_DEVICE;
        return CU_OK;
    default:
        return CU_INVALID_VALUE;
    }
}

cu_result cuDeviceTotalMem_v2(size_t *bytes, cu_device device)
{
    MAY_FAIL();
    ON_DEVICE(device);
    *bytes = STAND_IN_MEMORY;
    return CU_OK;
}

/* --------------------------------------------------------------------------------- contexts */

cu_result cuDevicePrimaryCtxRetain(cu_context *context, cu_device device)
{
    MAY_FAIL();
    ON_DEVICE(device);
    *context = (cu_context)&handles[device];
    return CU_OK;
}

cu_result cuCtxGetCurrent(cu_context *context)
{
    MAY_FAIL();
    *context = (cu_context)current();
    return CU_OK;
}

cu_result cuCtxPushCurrent_v2(cu_context context)
{
    MAY_FAIL();
    REQUIRE(context && context_depth < MAX_DEPTH, INVALID_CONTEXT);
    contexts[context_depth++] = (handle *)context;
    return CU_OK;
}

cu_result cuCtxPopCurrent_v2(cu_context *context)
{
    IN_CONTEXT();
    *context = (cu_context)contexts[--context_depth];
    return CU_OK;
}

cu_result cuCtxSynchronize(void)
{
    MAY_FAIL();
    IN_CONTEXT();
    host_waits_for(current());
    return CU_OK;
}

/* ----------------------------------------------------------------------------------- memory */

block *block_of(cu_pointer pointer, size_t bytes)
{
    for (block *at = blocks; at < blocks + MAX_BLOCKS; at++) {
        cu_pointer start = device_pointer(at->start);
        if (start && pointer >= start && pointer + bytes <= start + at->bytes)
            return at;
    }
    return NULL;
}

static cu_result reserve(cu_pointer *pointer, size_t bytes, int device)
{
    REQUIRE(bytes, CU_INVALID_VALUE);
    block *slot = blocks;
    while (slot < blocks + MAX_BLOCKS && slot->start)
        slot++;
    REQUIRE(slot < blocks + MAX_BLOCKS && bytes <= STAND_IN_MEMORY - used[device],
            CU_OUT_OF_MEMORY);
    void *memory = NULL;
    REQUIRE(posix_memalign(&memory, ALIGNMENT, bytes) == 0, CU_OUT_OF_MEMORY);
    *slot = (block){memset(memory, 0xAB, bytes), bytes, device, false};
    used[device] += bytes;
    stand_in.allocations++;
    *pointer = device_pointer(memory);
    return CU_OK;
}

cu_result cuMemAlloc_v2(cu_pointer *pointer, size_t bytes)
{
    MAY_FAIL();
    IN_CONTEXT();
    return reserve(pointer, bytes, current()->device);
}

cu_result cuMemFree_v2(cu_pointer pointer)
{
    IN_CONTEXT();
    block *found = block_of(pointer, 1);
    REQUIRE(found && device_pointer(found->start) == pointer, CU_INVALID_VALUE);
    used[found->device] -= found->bytes;
    pool_figures[found->device][CU_POOL_USED] -= found->pooled ? found->bytes : 0;
    stand_in.allocations--;
    free(found->start);
    *found = (block){0};
    return CU_OK;
}

cu_result cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    MAY_FAIL();
    IN_CONTEXT();
    REQUIRE(flags == CU_HOST_MAPPED, CU_INVALID_VALUE);
    cu_pointer pointer = 0;
    cu_result result = reserve(&pointer, bytes, current()->device);
    *memory = (void *)(uintptr_t)pointer;
    return result;
}

cu_result cuMemFreeHost(void *memory)
{
    return cuMemFree_v2(device_pointer(memory));
}

cu_result cuMemHostRegister_v2(void *memory, size_t bytes, unsigned flags)
{
    MAY_FAIL();
    IN_CONTEXT();
    REQUIRE(memory && bytes && flags == CU_REGISTER_PORTABLE, CU_INVALID_VALUE);
    return CU_OK;
}

cu_result cuMemHostUnregister(void *memory)
{
    IN_CONTEXT();
    REQUIRE(memory, CU_INVALID_VALUE);
    return CU_OK;
}

cu_result cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    MAY_FAIL();
    IN_CONTEXT();
    *total_bytes = STAND_IN_MEMORY;
    *free_bytes = *total_bytes - used[current()->device];
    return CU_OK;
}

cu_result cuMemHostGetDevicePointer_v2(cu_pointer *pointer, void *memory, unsigned flags)
{
    MAY_FAIL();
    REQUIRE(flags == 0 && block_of(device_pointer(memory), 1), CU_INVALID_VALUE);
    *pointer = device_pointer(memory);
    return CU_OK;
}

cu_result cuPointerGetAttribute(void *value, cu_enum attribute, cu_pointer pointer)
{
    MAY_FAIL();
    const block *found = block_of(pointer, 1);
    REQUIRE(found, CU_INVALID_VALUE);
    if (attribute == CU_POINTER_POOL) {
        *(cu_pool *)value = found->pooled ? (cu_pool)&handles[found->device] : NULL;
        return CU_OK;
    }
    REQUIRE(attribute == CU_POINTER_DEVICE, CU_INVALID_VALUE);
    *(int *)value = found->device;
    return CU_OK;
}

/* ------------------------------------------------------------------------------------ pools */

cu_result cuMemPoolCreate(cu_pool *pool, const struct CUmemPoolProps_st *properties)
{
    MAY_FAIL();
    cu_location location = ((const cu_pool_properties *)properties)->location;
    ON_DEVICE(location.id);
    REQUIRE(location.id != LONE_DEVICE, NOT_SUPPORTED);
    *pool = (cu_pool)&handles[location.id];
    return CU_OK;
}

cu_result cuMemPoolSetAttribute(cu_pool pool, cu_enum attribute, void *value)
{
    MAY_FAIL();
    REQUIRE(pool && attribute == CU_POOL_KEEPS && value, CU_INVALID_VALUE);
    pool_figures[device_of(pool)][attribute] = *(uint64_t *)value;
    return CU_OK;
}

cu_result cuMemPoolGetAttribute(cu_pool pool, cu_enum attribute, void *value)
{
    MAY_FAIL();
    REQUIRE(pool && attribute <= CU_POOL_PEAK, CU_INVALID_VALUE);
    *(uint64_t *)value = pool_figures[device_of(pool)][attribute];
    return CU_OK;
}

cu_result cuMemPoolTrimTo(cu_pool pool, size_t kept)
{
    MAY_FAIL();
    REQUIRE(pool && kept <= STAND_IN_MEMORY, CU_INVALID_VALUE);
    return CU_OK;
}

cu_result cuMemAllocFromPoolAsync(cu_pointer *pointer, size_t bytes, cu_pool pool, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    cu_result result = reserve(pointer, bytes, device_of(pool));
    REQUIRE(result == CU_OK, result);
    block_of(*pointer, bytes)->pooled = true;
    uint64_t *figures = pool_figures[device_of(pool)];
    figures[CU_POOL_USED] += bytes;
    if (figures[CU_POOL_USED] > figures[CU_POOL_PEAK])
        figures[CU_POOL_PEAK] = figures[CU_POOL_RESERVED] = figures[CU_POOL_USED];
    return CU_OK;
}

cu_result cuMemFreeAsync(cu_pointer pointer, cu_stream stream)
{
    ON_STREAM(stream);
    stand_in.last_free_follows = stream_of(stream)->follows;
    return cuMemFree_v2(pointer);
}

/* ------------------------------------------------------------------------------ peer access */

static bool can_access(int accessor, int owner)
{
    return accessor != owner && accessor != LONE_DEVICE && owner != LONE_DEVICE;
}

cu_result cuDeviceCanAccessPeer(int *able, cu_device accessor, cu_device owner)
{
    MAY_FAIL();
    ON_DEVICE(accessor);
    ON_DEVICE(owner);
    *able = can_access(accessor, owner);
    return CU_OK;
}

cu_result cuCtxEnablePeerAccess(cu_context owner, unsigned flags)
{
    MAY_FAIL();
    REQUIRE(current() && owner && (handle *)owner != current(), INVALID_CONTEXT);
    REQUIRE(flags == 0, CU_INVALID_VALUE);
    REQUIRE(can_access(current()->device, device_of(owner)), PEER_UNSUPPORTED);
    bool *enabled = &stand_in.peer_access[device_of(owner)][current()->device];
    REQUIRE(!*enabled, CU_PEER_ALREADY_ENABLED);
    *enabled = true;
    return CU_OK;
}

cu_result cuCtxDisablePeerAccess(cu_context owner)
{
    MAY_FAIL();
    REQUIRE(current() && owner, INVALID_CONTEXT);
    bool *enabled = &stand_in.peer_access[device_of(owner)][current()->device];
    REQUIRE(*enabled, CU_PEER_NOT_ENABLED);
    *enabled = false;
    return CU_OK;
}

cu_result cuMemPoolSetAccess(cu_pool pool, const struct CUmemAccessDesc_st *list, size_t count)
{
    MAY_FAIL();
    const cu_access *access = (const cu_access *)list;
    REQUIRE(pool && count == 1, CU_INVALID_VALUE);
    REQUIRE(can_access(access->location.id, device_of(pool)), INVALID_DEVICE);
    stand_in.pool_access[device_of(pool)][access->location.id] = access->flags == CU_READ_WRITE;
    return CU_OK;
}
