/* Decides how a kernel uses the GPU, before any of it is written. */
#pragma once

#include "codegen/emit/cuda.h"
#include "codegen/ir/variance.h"

enum {
    CUDA_MAX_WIDTH = 4,
    CUDA_MAX_GROUP = 16,
    ROW_CELLS = 3
};

/* The type in which a reduction adds, so that integers wrap. */
typedef enum {
    SUM_NONE,
    SUM_F32,
    SUM_F64,
    SUM_U32,
    SUM_U64,
    SUM_GREATEST, /* an atomic maximum of u32 whose result is not used: it too starts from zero */
    SUM_GREATEST_BYTES, /* the same for each byte of a u32 */
    SUM_TYPE_COUNT
} sum_type;

/* How a store or an accumulation reaches memory. */
typedef enum {
    WRITE_DIRECT,    /* by itself, where it stands */
    WRITE_BLOCK_SUM, /* an invariant address: a register, then one atomic per block at the exit */
    WRITE_WARP_SUM,  /* an address that neighbours share: one atomic per warp */
    WRITE_ROW,       /* adjacent cells: see cuda_rows.h */
    WRITE_OFFER,     /* maxima of bytes, to any addresses, that wait for memory together */
    WRITE_SPREAD     /* the warp swaps scalars, so that each instruction covers adjacent bytes */
} write_method;

/* Warp sums or spread writes to one element form a group, and so do a row and neighbouring offers.
 * A group is written at its last member. */
typedef struct {
    write_method method;
    uint32_t place;     /* among the block sums of its type, in its row, or in its trip's batch */
    ir_value previous;  /* in the group */
    bool deferred;      /* a later member follows */
    ir_value other_end; /* see cuda_edges.h */
    bool may_be_stale;  /* a float minimum or maximum may first look at a cached copy of its cell */
    ir_value prefetched; /* of a load or a spread sum: the next sum whose cell that load fetches */
} write_plan;

/* The scalars that a group covers. */
typedef struct {
    uint32_t offset; /* of the first, in bytes */
    uint32_t span;
    uint32_t members;
} group_extent;

/* See cuda_batches.h. */
typedef struct {
    sum_type type;  /* SUM_NONE if the loop has no batch */
    uint32_t parts; /* scalars from each trip */
    uint32_t trips;
} batch_plan;

typedef struct {
    uint32_t block;
    uint32_t width;
    const ir_variance *variance;
    bool *invariant;     /* per value: the exit can compute it again */
    write_plan *writes;  /* per value */
    batch_plan *batches; /* per loop */
    uint8_t *units;      /* per root: the bytes in which its offsets are counted */
    uint8_t *alignment;  /* per root */
    bool *exclusive; /* per root: only its own pointer, in this thread, writes a thread's cells */

    LIST(ir_value) sums[SUM_TYPE_COUNT]; /* an accumulation for each block sum */
    sum_type *table_types;               /* per root; SUM_NONE if it cannot be a table */
    uint64_t possible_tables;
    uint32_t staging_bytes; /* per thread, for spread writes */

    bool waits;       /* a loop may wait for another thread's write */
    bool keeps_order; /* then, or with native code, each write stays where it is */
    bool reduces;
    bool gains_if_large;
    bool needs_all_warps; /* it is short, and mostly waits for its offers */
} cuda_plan;

cuda_plan plan_cuda(arena *memory, const ir_func *fn, uint32_t block_dim, cuda_variant variant);

group_extent group_extent_of(const ir_func *fn, const cuda_plan *plan, ir_value last);

/* Whether the access certainly misses what a group writes, up to its member `last`. */
bool misses_group(const ir_func *fn, const cuda_plan *plan, const ir_inst *access, ir_value last);

/* Whether it is a loop that does little but add products of its loads to many sums. */
bool cuda_is_register_tile(const ir_func *fn, ir_value loop);

/* Roughly how many of the GPU's instructions it takes. */
uint32_t cuda_work_of(const ir_inst *inst);

sum_type sum_type_of(const ir_inst *write);
const char *sum_type_name(sum_type type);

static inline bool is_table(cuda_variant variant, int32_t root)
{
    return root < CUDA_TABLE_ROOTS && (variant.tables >> root & 1);
}
