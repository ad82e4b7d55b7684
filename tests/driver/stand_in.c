#include "tests/driver/stand_in.h"

#include <stdlib.h>
#include <string.h>

enum {
    NOT_INITIALIZED = 3,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    PEER_UNSUPPORTED = 217,
    INVALID_HANDLE = 400,
    NOT_SUPPORTED = 801,

    LONE_DEVICE = 2,
    MAX_DEPTH = 8,
    MAX_BLOCKS = 4096,
    MAX_THREADS = 1024,
    ALIGNMENT = 256
};

/* A context, stream, event or pool: each device has one of each. */
typedef struct {
    int device;
} handle;

typedef struct {
    char *start;
    size_t bytes;
    int device;
} block;

stand_in_state stand_in;

static bool initialized;
static handle handles[STAND_IN_DEVICES] = {{0}, {1}, {2}};
static _Thread_local handle *contexts[MAX_DEPTH];
static _Thread_local int context_depth;
static block blocks[MAX_BLOCKS];
static size_t used[STAND_IN_DEVICES];

int stand_in_context_depth(void)
{
    return context_depth;
}

static handle *current(void)
{
    return context_depth ? contexts[context_depth - 1] : NULL;
}

static int device_of(const void *object)
{
    return ((const handle *)object)->device;
}

static bool is_chosen_to_fail(const char *function)
{
    if (++stand_in.calls != stand_in.failing_call)
        return false;
    stand_in.failed = function;
    return true;
}

#define REQUIRE(condition, error) \
    do {                          \
        if (!(condition))         \
            return (error);       \
    } while (0)

/* Calls that give things back never fail, since nothing could then be expected of the caller. */
#define MAY_FAIL() REQUIRE(!is_chosen_to_fail(__func__), stand_in.failure)
#define ON_DEVICE(device) REQUIRE((device) >= 0 && (device) < STAND_IN_DEVICES, INVALID_DEVICE)
#define IN_CONTEXT() REQUIRE(current(), INVALID_CONTEXT)
#define ON_STREAM(stream) REQUIRE((handle *)(stream) == current() && current(), INVALID_HANDLE)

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

/* --------------------------------------------------------------------- contexts and streams */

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
    return CU_OK;
}

cu_result cuStreamCreate(cu_stream *stream, unsigned flags)
{
    MAY_FAIL();
    IN_CONTEXT();
    REQUIRE(flags == CU_BLOCKING_STREAM, CU_INVALID_VALUE);
    *stream = (cu_stream)current();
    return CU_OK;
}

cu_result cuStreamSynchronize(cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    return CU_OK;
}

cu_result cuEventCreate(cu_event *event, unsigned flags)
{
    MAY_FAIL();
    IN_CONTEXT();
    REQUIRE(flags == CU_UNTIMED_EVENT, CU_INVALID_VALUE);
    *event = (cu_event)current();
    return CU_OK;
}

cu_result cuEventRecord(cu_event event, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(device_of(event) == device_of(stream), INVALID_HANDLE);
    return CU_OK;
}

cu_result cuStreamWaitEvent(cu_stream stream, cu_event event, unsigned flags)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(flags == 0, CU_INVALID_VALUE);
    stand_in.waits[device_of(stream)][device_of(event)]++;
    return CU_OK;
}

/* ----------------------------------------------------------------------------------- memory */

static block *block_of(cu_pointer pointer, size_t bytes)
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
    *slot = (block){memset(memory, 0xAB, bytes), bytes, device};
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
    REQUIRE(attribute == CU_POINTER_DEVICE && found, CU_INVALID_VALUE);
    *(int *)value = found->device;
    return CU_OK;
}

cu_result cuMemsetD8Async(cu_pointer to, unsigned char value, size_t bytes, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(block_of(to, bytes), CU_INVALID_VALUE);
    memset((void *)(uintptr_t)to, value, bytes);
    return CU_OK;
}

cu_result cuMemcpyHtoDAsync_v2(cu_pointer to, const void *from, size_t bytes, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(block_of(to, bytes), CU_INVALID_VALUE);
    memcpy((void *)(uintptr_t)to, from, bytes);
    return CU_OK;
}

cu_result cuMemcpyDtoHAsync_v2(void *to, cu_pointer from, size_t bytes, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(block_of(from, bytes), CU_INVALID_VALUE);
    memcpy(to, (const void *)(uintptr_t)from, bytes);
    return CU_OK;
}

cu_result cuMemcpyDtoDAsync_v2(cu_pointer to, cu_pointer from, size_t bytes, cu_stream stream)
{
    MAY_FAIL();
    ON_STREAM(stream);
    REQUIRE(block_of(to, bytes) && block_of(from, bytes), CU_INVALID_VALUE);
    memcpy((void *)(uintptr_t)to, (const void *)(uintptr_t)from, bytes);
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
    return reserve(pointer, bytes, device_of(pool));
}

cu_result cuMemFreeAsync(cu_pointer pointer, cu_stream stream)
{
    ON_STREAM(stream);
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

/* ---------------------------------------------------------------------------------- kernels */

cu_result cuModuleLoadData(cu_module *module, const void *image)
{
    MAY_FAIL();
    IN_CONTEXT();
    REQUIRE(memcmp(image, "\177ELF", 4) == 0, INVALID_IMAGE);
    *module = (cu_module)current();
    stand_in.modules++;
    return CU_OK;
}

cu_result cuModuleUnload(cu_module module)
{
    REQUIRE(current() && (handle *)module == current(), INVALID_CONTEXT);
    stand_in.modules--;
    return CU_OK;
}

cu_result cuModuleGetFunction(cu_function *function, cu_module module, const char *name)
{
    MAY_FAIL();
    REQUIRE(module && name, CU_INVALID_VALUE);
    *function = (cu_function)module;
    return CU_OK;
}

cu_result cuOccupancyMaxActiveBlocksPerMultiprocessor(int *count, cu_function function, int threads,
                                                      size_t shared_bytes)
{
    MAY_FAIL();
    (void)shared_bytes;
    REQUIRE(function && threads > 0, CU_INVALID_VALUE);
    *count = MAX_THREADS / threads;
    return CU_OK;
}

cu_result cuLaunchKernel(cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z,
                         unsigned shared_bytes, cu_stream stream, void **parameters, void **extra)
{
    MAY_FAIL();
    (void)shared_bytes;
    ON_STREAM(stream);
    REQUIRE((handle *)function == current(), INVALID_HANDLE);
    unsigned threads = block_x * block_y * block_z;
    REQUIRE(grid_x && grid_x <= INT32_MAX && grid_y && grid_z, CU_INVALID_VALUE);
    REQUIRE(threads && threads <= MAX_THREADS && !(parameters && extra), CU_INVALID_VALUE);
    stand_in.launches++;
    return CU_OK;
}
