/* What some chosen instructions depend on: their operands, the regions around them, and the stores
 * to the locals that they read, and so on from those. */
#pragma once

#include "codegen/ir/ir.h"

typedef struct {
    const ir_func *fn;
    bool *kept;
    bool *used; /* as an operand of something kept */

    /* Optional: values that come from elsewhere, so that nothing they depend on is kept for them.
     */
    const bool *given;

    ir_value *next_store; /* from each local through its stores */
    ir_value *pending;
    uint32_t pending_count;
} liveness;

liveness liveness_begin(arena *memory, const ir_func *fn);

void liveness_keep(liveness *live, ir_value value);
