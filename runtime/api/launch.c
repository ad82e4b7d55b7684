#include "runtime/api/launch.h"

#include "runtime/graph/capture.h"
#include "runtime/memory/watch.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"

aj_status call_run(const call *launch)
{
    for (uint32_t i = 0; i < launch->prepared->primal.fn->roots.count; i++) {
        if (call_writes(launch, i))
            TRY(before_write(launch->arrays[i]));
    }
    return function_run(&launch->prepared->primal, &launch->spec, launch->layouts);
}

aj_status launch_unobserved(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                            size_t count)
{
    call launch;
    scratch room;
    aj_status status = call_bind(&launch, &room, kernel, config, args, count, NULL);
    if (status == AJ_OK && !call_is_empty(&launch))
        status = function_run(&launch.prepared->primal, &launch.spec, launch.layouts);
    call_unbind(&launch, &room);
    return status;
}

static aj_status dispatch(call *launch)
{
    for (uint32_t i = 0; capture_current() && i < launch->prepared->primal.fn->roots.count; i++)
        TRY(capture_keep(launch->arrays[i]));
    if (launch->flags & AJ_LAUNCH_ADJOINT)
        return tape_launch_adjoint(launch);
    aj_tape *tape = tape_current();
    return tape ? tape_launch(tape, launch) : call_run(launch);
}

aj_status aj_launch(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                    size_t count)
{
    REQUIRE(kernel);
    REQUIRE(config);
    call launch;
    scratch room;
    aj_status status = call_bind(&launch, &room, kernel, config, args, count, NULL);
    if (status == AJ_OK && !call_is_empty(&launch))
        status = dispatch(&launch);
    call_unbind(&launch, &room);
    return status;
}
