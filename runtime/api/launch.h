/* Launching a kernel. */
#pragma once

#include "runtime/op/arguments.h"

static inline bool call_writes(const call *launch, uint32_t root)
{
    return launch->arrays[root] &&
           (launch->prepared->primal.fn->roots.items[root].usage & IR_WRITES);
}

/* Announces the writes and runs the primal function, with no tape. */
aj_status call_run(const call *launch);

/* aj_launch() for the runtime's own kernels: no tape or watch hears of it. */
aj_status launch_unobserved(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                            size_t count);
