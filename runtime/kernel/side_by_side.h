/* Compiling on every core. */
#pragma once

#include <stdbool.h>

#include "support/error.h"

/* Runs `task` for each index below `count`, on the pool's workers unless `alone`. What the tasks
 * log reaches the caller's thread afterwards, in their order. Fails as the first task that failed
 * did. */
aj_status run_side_by_side(uint32_t count, bool alone,
                           aj_status (*task)(void *context, uint32_t index), void *context);
