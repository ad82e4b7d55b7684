/* The part of DLPack's ABI, version 1, that we use. A test holds it against PyTorch's dlpack.h. */
#pragma once

#include <stdint.h>

enum {
    DL_MAJOR_VERSION = 1,
    DL_FLAG_READ_ONLY = 1 << 0
};

enum {
    DL_CPU = 1,
    DL_CUDA = 2,
    DL_CUDA_HOST = 3,
    DL_CUDA_MANAGED = 13
};

enum {
    DL_INT = 0,
    DL_UINT = 1,
    DL_FLOAT = 2,
    DL_BFLOAT = 4,
    DL_COMPLEX = 5,
    DL_BOOL = 6
};

typedef struct {
    int32_t device_type;
    int32_t device_id;
} dl_device;

typedef struct {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} dl_dtype;

typedef struct {
    void *data;
    dl_device device;
    int32_t ndim;
    dl_dtype dtype;
    int64_t *shape;
    int64_t *strides; /* in scalars; NULL means row-major */
    uint64_t byte_offset;
} dl_tensor;

typedef struct DLManagedTensor dl_legacy;
typedef struct DLManagedTensorVersioned dl_versioned;

struct DLManagedTensor {
    dl_tensor dl_tensor;
    void *manager_ctx;
    void (*deleter)(dl_legacy *self); /* may be NULL */
};

struct DLManagedTensorVersioned {
    struct {
        uint32_t major;
        uint32_t minor;
    } version;
    void *manager_ctx;
    void (*deleter)(
        dl_versioned *self); /* may be NULL; no field after it outlives a major version */
    uint64_t flags;
    dl_tensor dl_tensor;
};
