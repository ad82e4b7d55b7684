/* Where a cell's sum and the magnitude of its largest term lie, beside its array. */
#pragma once

#include "codegen/ir/build.h"

/* The sums of one type in one root. */
typedef struct {
    int32_t root;
    ir_type type;
    int32_t sums;       /* the root that holds them */
    int32_t magnitudes; /* IR_NO_ROOT unless they are in fixed point */

    /* Each magnitude is cut to its exponent, a byte, so that one atomic offers up to four.
     * Otherwise it is a u32. */
    bool is_packed;
} staged_sum;

typedef struct {
    ir_value address;
    uint32_t offset;
} cell;

static inline cell cell_of(const ir_inst *access)
{
    return (cell){access->arg[0], (uint32_t)access->bits};
}

/* Adds the roots for the accumulations that have the root and type of `add`. */
staged_sum staging_add(arena *names, ir_func *fn, const ir_inst *add, bool is_fixed);

/* What stands for a cell in the root of the sums. */
cell staged_sum_cell(ir_func *fn, const staged_sum *sum, cell original);

/* The u32 that holds the cell's magnitude. */
cell staged_magnitude_cell(ir_func *fn, const staged_sum *sum, cell original);

/* That word as the term would leave it, with zeros for any other cells. */
ir_value staged_offer(ir_func *fn, const staged_sum *sum, cell original, ir_value term);

ir_value staged_magnitude(ir_func *fn, const staged_sum *sum, cell original);

/* For each accumulation, an earlier one whose offer goes into other bytes of the same word, and can
 * wait for it. Marks those in `waits`. */
void staged_pair_offers(arena *scratch, const ir_func *fn, const staged_sum *sum, ir_value *earlier,
                        bool *waits);
