/* Which options a bundle keeps with a kernel, and which values its binaries serve. */
#pragma once

#include "runtime/kernel/bundle/contents.h"
#include "runtime/kernel/module.h"

/* Fills in the options of `held`. Raises. */
void stored_options_save(arena *memory, const aj_kernel *kernel, const settings *in_effect,
                         stored_kernel *held);

/* Sets them on a kernel that comes from a bundle. */
aj_status stored_options_restore(aj_kernel *kernel);

/* The first option whose value the binaries do not serve, or OPTION_COUNT. */
option stored_options_misfit(const stored_kernel *held, const settings *in_effect);
