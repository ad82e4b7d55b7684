/* The CUDA emitter: from a specialised function to source for NVRTC that includes no header.
 *
 * A kernel runs `count` logical threads, fewer than 2^31, in row-major order from an origin. None
 * of its threads exits early: the tail and a fault skip to one exit, where blocks reduce. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    CUDA_WARP = 32,
    CUDA_MAX_BLOCK = 1024,
    CUDA_MAX_PARAMETER_BYTES = 32764,
    CUDA_TABLE_BYTES = 16 << 10, /* of shared memory, for all of a kernel's tables */
    CUDA_TABLE_ROOTS = 64        /* later roots are never tables */
};

/* What a launch chooses. {0} suits any launch whose arrays have the alignment below. */
typedef struct {
    bool misaligned; /* assume no more than that scalars are aligned */
    bool large;      /* there are threads to spare, and memory traffic is what counts */
    uint64_t tables; /* these roots are summed in each block's shared memory */
} cuda_variant;

typedef enum {
    CUDA_COUNT,
    CUDA_ORIGIN,     /* of `axis`; that of the last is 0 */
    CUDA_DIM,        /* of `axis` */
    CUDA_MULTIPLIER, /* this and the next divide by the dim of `axis`: see cuda_divider() */
    CUDA_SHIFT,
    CUDA_FAULTS,   /* the device's cuda_fault_channel */
    CUDA_FUNCTION, /* for the fault's record */
    CUDA_SCALAR,   /* the parameter `index` */
    CUDA_DATA,     /* this and the rest are of the root `index` */
    CUDA_SHAPE,
    CUDA_STRIDE,
    CUDA_TABLE_START, /* in bytes, within dynamic shared memory; a multiple of 8 */
    CUDA_TABLE_SIZE   /* in bytes, from the root's first element to the end of its last */
} cuda_parameter_kind;

typedef struct {
    cuda_parameter_kind kind;
    uint32_t index;
    uint32_t axis;
    uint32_t unit; /* of a stride, in bytes: a power of two */
    uint32_t size;
    uint32_t offset;
} cuda_parameter;

typedef struct {
    const char *source;
    const char *entry;
    LIST(cuda_parameter) parameters;
    uint32_t parameter_bytes;

    uint32_t block; /* threads in a block: whole warps */
    uint32_t width; /* logical threads that each runs side by side */
    bool reduces;   /* threads loop over the launch: give it only the blocks that run at once */
    bool prints;
    bool may_shrink_blocks; /* any smaller number of warps will do */
    bool runs_blocks;       /* each logical thread is a whole block */
    uint32_t tile_bytes;    /* of dynamic shared memory */
    ir_value highest_tile;  /* the local that ends there */

    /* What other variants would offer. */
    const uint8_t *alignment; /* per root: of its data and strides, unless `misaligned` */
    bool gains_if_large;
    uint64_t possible_tables;
} cuda_kernel;

/* `block_dim` is rounded up to whole warps; 0 picks a default. Does not raise. */
aj_status emit_cuda(arena *memory, const ir_func *fn, uint32_t block_dim, cuda_variant variant,
                    cuda_kernel *out);

/* For n below 2^31, n / divisor is (n + the high word of n * multiplier) >> shift. */
typedef struct {
    uint32_t multiplier;
    uint32_t shift;
} cuda_division;

cuda_division cuda_divider(uint32_t divisor);

/* These two are also declared in builtins/cuda/faults.inc. */
typedef struct {
    uint32_t site; /* 0 if there is no fault */
    int32_t thread[AJ_MAX_DIMS];
    int64_t index;
    int64_t extent;
    int64_t shape[AJ_MAX_DIMS]; /* of the site's root */
    const ir_func *function;
} cuda_fault_record;

typedef struct {
    uint64_t record; /* the device's address of a cuda_fault_record */
    uint32_t claimed;
    uint32_t unused;
} cuda_fault_channel;
