/* Launching a kernel. */
#include "runtime/api/uploads.h"
#include "runtime/op/held.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"

static aj_status submit(call *launch)
{
    if (call_is_empty(launch))
        return AJ_OK;
    if (launch->flags & AJ_LAUNCH_ADJOINT)
        return tape_launch_adjoint(launch);
    op work = op_of_call(launch);
    TRY(op_submit(&work));
    return launch->held_count ? held_write_back(launch) : AJ_OK;
}

aj_status aj_launch(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                    size_t count)
{
    REQUIRE(kernel);
    REQUIRE(config);
    call launch;
    scratch room;
    aj_status status = call_bind(&launch, &room, kernel, config, args, count, NULL);
    if (status == AJ_OK)
        status = submit(&launch);
    else if (launch.needs_uploads)
        status = launch_with_uploads(kernel, config, args, count, &launch, submit);
    call_unbind(&launch, &room);
    return status;
}
