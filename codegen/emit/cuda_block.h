/* A block on a GPU. Every thread runs the block's own code, with equal values, and the first alone
 * has its effects. Thread t of T takes trips t, t + T and so on of a parallel loop. */
#pragma once

#include "codegen/block/storage.h"
#include "codegen/emit/cuda_plan.h"

typedef enum {
    HOME_THREAD,    /* each thread has all of it */
    HOME_REGISTERS, /* thread t has cells t, t + T and so on, and no other thread touches them */
    HOME_SHARED
} cuda_home;

typedef struct {
    cuda_home home;
    uint32_t row; /* if not 0, each so many cells are followed by `gap` unused ones */
    uint32_t gap;
} cuda_local;

typedef struct {
    uint32_t threads;   /* whole warps */
    cuda_local *locals; /* this and the other arrays are per value */
    block_storage storage;
    bool *waits_before;
    ir_value *holder;      /* of a product: itself, or the loop that keeps its sums in registers */
    bool *waits_to_finish; /* of a product: before its sums go to the result */
    const bool *steers;    /* the block's control flow depends on it */
    bool copies_in_bulk;
} cuda_block_plan;

/* The part of a product's result that one thread, or for tensor cores one warp, sums. */
typedef struct {
    bool on_tensor_cores;
    int32_t rows;
    int32_t columns;
    int32_t passes; /* how many such parts each has */
} cuda_product_shape;

cuda_block_plan plan_cuda_block(arena *memory, const ir_func *fn);
bool cuda_loop_can_fault(const ir_func *fn, ir_value loop);
cuda_product_shape cuda_shape_product(const ir_func *fn, const cuda_block_plan *plan,
                                      const ir_inst *product);

/* If `v` is a loop that only copies rows of an array into shared memory, and could move 16 bytes at
 * a time: the length of those rows. Else 0. */
uint32_t cuda_copied_row(const ir_func *fn, const cuda_block_plan *plan, ir_value v);

/* Where a cell lies, or how far a step of whole rows goes. */
static inline uint64_t cuda_padded(cuda_local local, int64_t cell)
{
    return (uint64_t)(cell + (local.row ? cell / local.row * local.gap : 0));
}
