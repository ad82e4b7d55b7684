/* Compiling on every core. */
#pragma once

#include <stdbool.h>

#include "codegen/ir/ir.h"
#include "support/error.h"

typedef struct {
    aj_status (*compile)(void *context, uint32_t index);
    const ir_func *(*function)(void *context, uint32_t index); /* that it compiles */
} compile_tasks;

/* Runs the task for each index below `count`, on the pool's workers unless `alone`. The longest
 * functions start first, so that none is left to finish by itself. What the tasks log reaches the
 * caller's thread afterwards, in the order of their indices. Fails as the first that failed did. */
aj_status run_side_by_side(uint32_t count, bool alone, compile_tasks tasks, void *context);
