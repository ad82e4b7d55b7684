/* How a launch is cut into tasks, so that it ends soon and no two workers add to one cell. */
#pragma once

#include "codegen/emit/simd.h"
#include "codegen/ir/span.h"

enum {
    NO_BAND_AXIS = -1
};

typedef struct {
    uint32_t workers;
    uint32_t
        shares; /* runs of tasks that workers take at a time; all but the first get any copies */
    bool defers_sums; /* run the kernel as compiled with that option */

    /* Tasks are boxes of this size. */
    int32_t size[AJ_MAX_DIMS];

    /* If there is a band axis, no other is cut. The threads before `lead` on it run first. Then,
     * with two phases, the even bands run, and then the odd. */
    int band_axis;
    int32_t lead;
    uint32_t phases;
} schedule;

/* Whether the launch has too few threads to be cut at all. */
bool schedule_is_needless(const simd_kernel *kernel, const ir_arguments *arguments);

/* Without `may_compile`, it never has `defers_sums`. */
schedule schedule_launch(const simd_kernel *kernel, const ir_arguments *arguments,
                         uint32_t most_workers, bool is_swapped, bool may_compile);

/* The `swap` of simd_options that this launch should run with: not 0 if its last axis is so short
 * that another would fill the lanes much better. */
uint32_t schedule_swap(const simd_kernel *kernel, const ir_arguments *arguments);

/* Whether the launch suits a kernel that simd_choose_swap() swapped. */
bool schedule_is_batch(const simd_kernel *swapped, const ir_arguments *arguments);

/* Whether every share but the first needs a copy of its own of this root and its aliases. */
bool schedule_needs_copy(const schedule *plan, const simd_kernel *kernel, uint32_t root);
