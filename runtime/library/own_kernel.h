/* The library's own kernels: kernel IR in builtins/kernels/, loaded on first use.
 *
 * They are launched as a user's are, so tapes, watches and graphs all hear of them. But of the
 * process's options, those that would break or slow them do not apply. */
#pragma once

#include <stdatomic.h>

#include "runtime/kernel/options.h"
#include "support/arena.h"
#include "support/error.h"

/* Lives in a static variable, and starts as OWN_KERNEL(). */
typedef struct {
    const char *file; /* relative to builtins/ */
    const char *name;
    aj_kernel *_Atomic found;
} own_kernel;

#define OWN_KERNEL(file, name)        \
    {                                 \
        "kernels/" file, (name), NULL \
    }

/* The last two arguments of a launch. */
#define OWN_ARGS(...) (const aj_arg[]){__VA_ARGS__}, COUNT_OF(((const aj_arg[]){__VA_ARGS__}))

/* The kernel lives as long as the process: do not release it. */
aj_status own_kernel_get(own_kernel *kernel, aj_kernel **out);

/* `flags` are a launch's: 0, or AJ_LAUNCH_UNRECORDED. */
aj_status own_launch_over(own_kernel *kernel, aj_device *device, int ndim, const int64_t *dim,
                          uint32_t flags, const aj_arg *args, size_t count);

static inline aj_status own_launch(own_kernel *kernel, aj_device *device, int64_t threads,
                                   uint32_t flags, const aj_arg *args, size_t count)
{
    return own_launch_over(kernel, device, 1, &threads, flags, args, count);
}

/* They stand between the options of these kernels' modules and the process's. */
extern option_level own_options;
