/* The CUDA driver, opened at run time, so that one build serves machines with and without it.
 * These declarations stand in for cuda.h; a test holds them against it. */
#pragma once

#include "support/error.h"

typedef unsigned cu_enum;
typedef cu_enum cu_result;
typedef int cu_device;
typedef unsigned long long cu_pointer;
typedef struct CUctx_st *cu_context;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;
typedef struct CUgraph_st *cu_graph;
typedef struct CUgraphExec_st *cu_graph_exec;
typedef struct CUmod_st *cu_module;
typedef struct CUfunc_st *cu_function;
typedef struct CUmemPoolHandle_st *cu_pool;

/* CONSTANT(our name, the name in cuda.h, value) */
#define DRIVER_CONSTANTS(CONSTANT)                                                       \
    CONSTANT(CU_OK, CUDA_SUCCESS, 0)                                                     \
    CONSTANT(CU_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE, 1)                              \
    CONSTANT(CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                              \
    CONSTANT(CU_NOT_READY, CUDA_ERROR_NOT_READY, 600)                                    \
    CONSTANT(CU_PEER_ALREADY_ENABLED, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)       \
    CONSTANT(CU_PEER_NOT_ENABLED, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, 705)               \
    CONSTANT(CU_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)           \
    CONSTANT(CU_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                 \
    CONSTANT(CU_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                 \
    CONSTANT(CU_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
    CONSTANT(CU_HAS_POOLS, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)              \
    CONSTANT(CU_BLOCKING_STREAM, CU_STREAM_DEFAULT, 0)                                   \
    CONSTANT(CU_FREE_STREAM, CU_STREAM_NON_BLOCKING, 1)                                  \
    CONSTANT(CU_RELAXED_CAPTURE, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                      \
    CONSTANT(CU_REGISTER_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE, 1)                       \
    CONSTANT(CU_HOST_MAPPED, CU_MEMHOSTALLOC_DEVICEMAP, 2)                               \
    CONSTANT(CU_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                \
    CONSTANT(CU_ON_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE, 1)                               \
    CONSTANT(CU_POOL_KEEPS, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                        \
    CONSTANT(CU_POOL_RESERVED, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 5)                  \
    CONSTANT(CU_POOL_USED, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 7)                          \
    CONSTANT(CU_POOL_PEAK, CU_MEMPOOL_ATTR_USED_MEM_HIGH, 8)                             \
    CONSTANT(CU_NO_ACCESS, CU_MEM_ACCESS_FLAGS_PROT_NONE, 0)                             \
    CONSTANT(CU_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                       \
    CONSTANT(CU_POINTER_DEVICE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                  \
    CONSTANT(CU_POINTER_POOL, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, 17)                   \
    CONSTANT(CU_UNTIMED_EVENT, CU_EVENT_DISABLE_TIMING, 2)                               \
    CONSTANT(CU_EXTRA_END, CU_LAUNCH_PARAM_END_AS_INT, 0)                                \
    CONSTANT(CU_EXTRA_BUFFER, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1)                  \
    CONSTANT(CU_EXTRA_SIZE, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2)

enum {
#define DECLARE_CONSTANT(name, original, value) name = (value),
    DRIVER_CONSTANTS(DECLARE_CONSTANT)
#undef DECLARE_CONSTANT
};

typedef struct {
    cu_enum type;
    int id;
} cu_location;

struct CUmemAccessDesc_st;
typedef struct {
    cu_location location;
    cu_enum flags;
} cu_access;

struct CUmemPoolProps_st;
typedef struct {
    cu_enum allocation_type;
    cu_enum handle_types;
    cu_location location;
    void *security_attributes;
    unsigned char reserved[64];
} cu_pool_properties;

typedef struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FUNCTION(name, suffix, parameters) cu_result(*name) parameters;
#include "runtime/device/cuda/driver.def"
#undef FUNCTION
    void *library;
    int version; /* 1000 * major + 10 * minor, of CUDA */
    int device_count;
} cuda_driver;

/* Valid once driver_open() has succeeded. */
extern cuda_driver driver;

/* Loads and starts the driver, once. AJ_ERR_NOT_FOUND says why there is none. */
aj_status driver_open(void);

/* This process is a fork of one that had started the driver, and must not call it. */
bool driver_is_inherited(void);

/* Sets the message for a failed call, and returns the status for it. */
aj_status driver_failure(cu_result result, const char *function);

static inline aj_status driver_status(cu_result result, const char *function)
{
    return result == CU_OK ? AJ_OK : driver_failure(result, function);
}

/* For a call that asks whether work is done. */
static inline aj_status driver_answer(cu_result result, const char *function, bool *done)
{
    *done = result == CU_OK;
    return result == CU_NOT_READY ? AJ_OK : driver_status(result, function);
}

#define DRIVER(function, ...) driver_status(driver.function(__VA_ARGS__), #function)

static inline cu_pointer device_pointer(const void *memory)
{
    return (cu_pointer)(uintptr_t)memory;
}
