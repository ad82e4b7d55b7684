/* The tree of totals, from which each thread of a scan learns the sum of those before it: see
 * builtins/kernels/scan.aj. */
#pragma once

#include "runtime/library/algorithms/job.h"

/* Has room for a total from each thread. */
aj_status totals_create(job *work, const type *element, int64_t threads, aj_array **tree);

/* Between the launch that stores the totals and the one that asks for their sums. */
aj_status totals_scan(const job *work, aj_array *tree, int64_t threads);
