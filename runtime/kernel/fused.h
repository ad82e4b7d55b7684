/* Neighbouring launches of a graph or a backward pass that can run as one: see codegen/fusion/. */
#pragma once

#include "codegen/fusion/fuse.h"
#include "runtime/kernel/binary.h"

enum {
    GROUP_MOST_MEMBERS = 12,
    GROUP_MOST_PARAMS = 128,
    GROUP_MOST_ZEROS = 8
};

/* An array of the group. */
typedef struct {
    const ir_root *info;
    unsigned usage;
    bool is_pointwise;
    bool starts_zero;
} group_root;

/* Start from {0}. It borrows the binaries, and the memory of the arrays. */
typedef struct {
    uint32_t count;
    const kernel_binary *binaries[GROUP_MOST_MEMBERS];
    fusion_member members[GROUP_MOST_MEMBERS];
    int32_t dim[AJ_MAX_DIMS];

    uint32_t root_count;
    group_root roots[FUSED_MOST_ROOTS];
    ir_array views[FUSED_MOST_ROOTS];
    uint32_t param_count;
    ir_bits params[GROUP_MOST_PARAMS];

    ir_array first_views[FUSED_MOST_ROOTS];

    /* The arrays that will be all zero when the next launch to be added starts. */
    uint32_t zero_count;
    const void *zeros[GROUP_MOST_ZEROS];
} launch_group;

/* Whether any launch of it could join a group. */
bool binary_can_fuse(const kernel_binary *of);

/* False, with the group as it was, if the launch cannot join or would gain nothing. */
bool group_add(launch_group *group, const kernel_binary *found, const ir_arguments *arguments);

/* The one launch that does a group's work; its arguments point into the group. It is compiled when
 * it first runs, and lasts as long as the first member's kernel. */
aj_status group_launch(const launch_group *group, const kernel_binary **out,
                       ir_arguments *arguments);
