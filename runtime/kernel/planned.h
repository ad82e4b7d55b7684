/* The binaries that stand in for another in a long launch: see codegen/loops/plan.h. */
#pragma once

#include "codegen/loops/plan.h"
#include "runtime/kernel/binary.h"
#include "support/scratch.h"

typedef struct planned_launch {
    memo_entry entry; /* by what its guards found */
    arena memory;
    loop_plan plan;
    kernel_binary *parts; /* one for each of the plan's steps */
} planned_launch;

/* Whether planned_launch_get() could ever give anything. */
bool binary_can_plan(const kernel_binary *of);

/* The plan for these arguments, which is made if need be; or NULL if the binary should run itself.
 * `*sizes` gets the plan's, in `room`, which the caller frees. With `defers`, nothing is compiled.
 */
aj_status planned_launch_get(const kernel_binary *of, const ir_arguments *arguments, bool defers,
                             scratch *room, const ir_bits **sizes, const planned_launch **out);

/* A memo_cleanup. */
void planned_launch_clean(void *entry);
