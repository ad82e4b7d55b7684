/* From a launch's arguments to a kernel's scalar parameters and roots. Every mistake is found here,
 * before anything runs. */
#pragma once

#include "runtime/kernel/specialise.h"
#include "runtime/memory/array.h"
#include "support/scratch.h"

/* A number as that scalar type, or the scalar `offset` bytes into a value. */
ir_bits argument_scalar(const aj_arg *arg, ir_type scalar, uint32_t offset);

/* A launch whose arguments are checked. It borrows all that it points to. */
typedef struct {
    launch_spec spec;
    prepared_kernel *prepared;
    uint32_t flags;
    const char *untracked;        /* as in aj_launch_config */
    int32_t block_dim;            /* as the caller gave it */
    aj_array *const *arrays;      /* one per root; NULL for an array that was not given */
    const layout *const *layouts; /* likewise, but never NULL */
    aj_array *const *value_grads; /* one per parameter of the kernel, or NULL if none has one */

    /* The arrays that ids led to. They are retained until call_unbind(). */
    aj_array *const *held;
    uint32_t held_count;
    bool needs_uploads; /* binding failed for an array that is_borrowed_from_host() */
} call;

/* A copy back would count as using up all of a gradient that is retained. */
static inline bool is_borrowed_from_host(const aj_array *array)
{
    return array && array->buffer->wrapped && !array->retain_grad && device_is_host(array->device);
}

/* Call call_unbind() afterwards, whether this succeeds or not. A NULL target means the
 * device's. */
aj_status call_bind(call *out, scratch *room, aj_kernel *kernel, const aj_launch_config *config,
                    const aj_arg *args, size_t count, const codegen_target *target);

static inline void call_unbind(call *launch, scratch *room)
{
    for (uint32_t i = 0; i < launch->held_count; i++)
        aj_array_release(launch->held[i]);
    scratch_free(room);
}

/* Takes the options that are now in effect, and the prepared kernel for them. */
aj_status call_settle(call *launch, typed_kernel *of, const codegen_target *target);

/* Where the launch's dim and arrays make its threads race, takes the prepared kernel that runs them
 * in order. call_settle() does so. */
aj_status call_order_threads(call *launch);

static inline bool call_is_empty(const call *launch)
{
    const int32_t *dim = launch->spec.dim;
    return !dim[0] || !dim[1] || !dim[2] || !dim[3];
}

/* The array's layout, or that of an empty array for NULL. */
const layout *layout_of(const aj_array *array);
