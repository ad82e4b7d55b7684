/* Compiling kernels before their first launch, for the launch that is likeliest. */
#include "cache/cache.h"
#include "runtime/kernel/binary.h"
#include "runtime/op/modes.h"
#include "runtime/op/stand_ins.h"
#include "support/abi.h"
#include "support/pool.h"

typedef struct {
    aj_kernel *kernel;
    aj_device *device;
    build_queue *queue;
    arena memory;
} guess;

static void request_usual_launch(void *context)
{
    guess *job = context;
    call launch;
    call_bind_stand_ins(&launch, &job->memory, job->kernel, job->device, NULL);
    or_raise(
        function_request(&launch.prepared->primal, &launch.spec, launch.layouts, true, job->queue));
}

aj_status aj_kernels_compile(aj_kernel *const *kernels, size_t count, aj_device *device)
{
    REQUIRE(device);
    if (count)
        REQUIRE(kernels);

    build_queue queue = {.guesses = true};
    aj_status status = AJ_OK;
    for (size_t i = 0; i < count && status == AJ_OK; i++) {
        status = aj_kernel_check(kernels[i]);
        if (status != AJ_OK || kernels[i]->generic_count || kernels[i]->stored)
            continue;
        guess job = {.kernel = kernels[i], .device = device, .queue = &queue};
        status = attempt(request_usual_launch, &job);
        arena_free(&job.memory);
    }
    if (status != AJ_OK)
        build_queue_discard(&queue);
    return status == AJ_OK ? build_queue_run(&queue) : status;
}

size_t aj_spare_compilers(void)
{
    return cache_is_cold() && !any_mode_is_open() ? pool_size() - 1 : 0;
}
