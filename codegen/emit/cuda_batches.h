/* Batches: a warp that runs a loop as one keeps the sums of several trips, and then adds them all
 * up at once. That takes a third of the shuffles and a fraction of the atomics, and with nothing
 * between them that waits for the other lanes, the trips overlap. */
#pragma once

#include "codegen/emit/cuda_plan.h"

/* Needs the groups of warp sums. Sets `batches`, and the `place` of each group that is in one. */
void plan_batches(const ir_func *fn, cuda_plan *plan);

/* Whether the write belongs to the batch of the loop around it, if that has one. */
bool is_batched(const ir_func *fn, const cuda_plan *plan, ir_value write);
