/* Under the option verify_fp, a fault says which launch it came from. */
#pragma once

#include "runtime/kernel/specialise.h"

/* Takes the status of a function that was just launched. Waits for it, so that a GPU's fault comes
 * from this launch, and adds the launch's number and scalar arguments to a fault's message. */
aj_status verified_launch_finish(const kernel_function *code, const launch_spec *spec,
                                 aj_status status);
