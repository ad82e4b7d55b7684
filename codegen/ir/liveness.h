/* What some chosen instructions depend on: their operands, the regions around them, and the stores
 * to the locals that they read, and so on from those. */
#pragma once

#include "codegen/ir/ir.h"

typedef struct {
    const ir_func *fn;
    bool *kept;
    bool *used; /* as an operand of something kept, since liveness_begin() */

    /* Optional: values that come from elsewhere, so that their operands are not kept for them. */
    const bool *given;

    ir_value first;
    ir_value last;
    ir_value *next_store; /* see ir_chain_stores() */
    ir_value *found;      /* each kept value */
    uint32_t found_count;
} liveness;

/* For each local its last write, and for each write the one before; 0 ends a chain. */
ir_value *ir_chain_stores(arena *memory, const ir_func *fn);

liveness liveness_begin(arena *memory, const ir_func *fn);

/* Forgets what was kept. From now on only the instructions from `first` up to `last` are kept, and
 * the earlier locals that they read. */
void liveness_restart(liveness *live, ir_value first, ir_value last);

void liveness_keep(liveness *live, ir_value value);

/* In a specialised function: whether what is kept may read a cell that its thread has written. The
 * accumulations that are kept do not count. */
bool liveness_reads_own_writes(arena *memory, const liveness *live);
