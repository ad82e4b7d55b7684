/* Launching a kernel. */
#include "runtime/op/held.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"

aj_status aj_launch(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                    size_t count)
{
    REQUIRE(kernel);
    REQUIRE(config);
    call launch;
    scratch room;
    aj_status status = call_bind(&launch, &room, kernel, config, args, count, NULL);
    if (status == AJ_OK && !call_is_empty(&launch)) {
        op work = op_of_call(&launch);
        status = launch.flags & AJ_LAUNCH_ADJOINT ? tape_launch_adjoint(&launch) : op_submit(&work);
        if (status == AJ_OK && launch.held_count && !(launch.flags & AJ_LAUNCH_ADJOINT))
            status = held_write_back(&launch);
    }
    call_unbind(&launch, &room);
    return status;
}
