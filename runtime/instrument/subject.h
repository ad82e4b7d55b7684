/* The launch that ops are counted in, or faults injected into. */
#pragma once

#include "runtime/kernel/instrumented.h"
#include "runtime/op/op.h"

/* call_bind(), for a prepared kernel of the kernel that is the same on every device: it has all its
 * bounds checks and branches, and no fused multiply-add. Fails under a tape, a capture or forward
 * mode; `action` is for that message. Waits for the device, so that any later fault is this
 * launch's. */
aj_status subject_bind(call *out, scratch *room, aj_kernel *kernel, const aj_launch_config *config,
                       const aj_arg *args, size_t count, const char *action);

static inline int64_t thread_count(const launch_spec *spec)
{
    return (int64_t)spec->dim[0] * spec->dim[1] * spec->dim[2] * spec->dim[3];
}

/* How the public API names an instruction. Raises. */
aj_op_site describe_site(arena *memory, const ir_func *fn, ir_value v);

/* A copy of each array that a launch writes. Start from {0}. */
typedef struct {
    const call *launch;
    aj_array **copies; /* one per root, or NULL */
} saved_arrays;

aj_status saved_take(saved_arrays *saved, const call *launch);

/* No tape or watch hears of it. */
aj_status saved_restore(const saved_arrays *saved);
void saved_free(saved_arrays *saved);

/* function_run(), with the tool's parameters and arrays after the launch's own. */
aj_status instrumented_run(instrumented_function *made, const launch_spec *spec,
                           const layout *const *roots, const ir_bits *params,
                           aj_array *const *arrays);
