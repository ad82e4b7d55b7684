/* Where a block's locals live. */
#pragma once

#include "codegen/block/block.h"

/* For each local: whether a product uses it, or the trips of a parallel loop share it. */
const bool *block_find_shared(arena *memory, const ir_func *fn);

/* Leaves: each such local declared just before its first use, and zeroed by stores. */
ir_func *pass_sink_locals(arena *memory, const ir_func *fn);

typedef struct {
    uint64_t *start; /* for each local, in bytes */
    uint64_t bytes;
    ir_value highest; /* the local that ends there */
} block_storage;

/* Places each local that has `bytes`. Two share memory only if their lives do not overlap. */
block_storage block_place(arena *memory, const ir_func *fn, const uint64_t *bytes,
                          uint32_t alignment);
