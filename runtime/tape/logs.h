/* Memory for the logs that a launch's recording function writes, on a tape without a budget. */
#pragma once

#include "runtime/tape/recording.h"

/* Binds them in `roots`. */
aj_status make_logs(recording *work, entry *step, const layout **roots);

/* Runs a recording function that has a pool. If that overflows, the launch is undone and runs again
 * with a larger one, except in a graph. `written` has the rows that it may write of each root,
 * or is NULL if they need no undoing. */
aj_status run_into_pool(recording *work, entry *step, const layout **roots,
                        const row_span *written);

void pool_free(log_pool *pool);
