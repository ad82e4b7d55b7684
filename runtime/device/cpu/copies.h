/* Zeroed memory that stands in, for one share of a launch, for arrays that a launch only adds to.
 */
#pragma once

#include "runtime/device/cpu/schedule.h"

/* What all of one share's copies take; a multiple of CPU_ALIGNMENT. */
size_t copies_size(const schedule *plan, const simd_kernel *kernel, const ir_arguments *arguments);

/* Fills `roots` with the launch's own, but for those that now lie in `memory`. */
void copies_bind(const schedule *plan, const simd_kernel *kernel, const ir_arguments *arguments,
                 char *memory, ir_array *roots);

/* Adds the copies, which follow one another in `memory`, to the arrays, and leaves
 * them zero. */
void copies_merge(const schedule *plan, const simd_kernel *kernel, const ir_arguments *arguments,
                  char *memory, uint32_t workers);

/* Brings a share's copies, which must still be zero, into the calling worker's cache if they fit.
 * Scattered adds would fetch their lines one by one, from whichever worker merged them last. */
void copies_warm(char *memory, size_t bytes);
