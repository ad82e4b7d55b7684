/* Holding launches back, so that neighbours can run as one. */
#pragma once

#include "runtime/kernel/fused.h"

/* Until fusing_end(), the thread may do no work but function_run(), and the memory that it passes
 * must last. `group` starts from {0}, and may be used again. */
void fusing_begin(launch_group *group);

/* The array at `data` will be all zero when the next launch starts. Does nothing unless the thread
 * is fusing. */
void fusing_expect_zeros(const void *data);

/* Launches what was held back. Does nothing unless the thread is fusing. */
aj_status fusing_end(void);
