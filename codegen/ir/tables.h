/* Tables: arrays of integers that a function takes indices from. */
#pragma once

#include "codegen/ir/ir.h"

/* The load from a table that an index is, but for checks and for casts that keep any value below
 * 2^31; else 0. */
ir_value ir_table_load(const ir_func *fn, ir_value index);

/* If an index is `k` in `for k in starts[i]..starts[i + 1]`: the add that gives it, and the load of
 * `starts[i]`. Else zeros. */
typedef struct {
    ir_value add;
    ir_value start;
} ir_segment;

ir_segment ir_find_segment(const ir_func *fn, ir_value index);

/* By the flags alone: the load from a table whose own indices an index tells; else 0. */
ir_value ir_load_told_by(const ir_func *fn, ir_value index);

/* Whether threads that store to one cell of the root surely make the same stores to it, because all
 * that decides those follows from the cell.
 *
 * With `tables`, any table that the function only reads is taken to be one-to-one, and each that
 * picks the cell is marked there. */
bool ir_stores_agree(arena *memory, const ir_func *fn, int32_t root, bool *tables);
