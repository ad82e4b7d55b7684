/* Launches whose threads form blocks. */
#pragma once

#include "runtime/op/arguments.h"

/* Settles the size of the blocks, gives an AJ_LAUNCH_TILED launch its last axis, and replaces a
 * typed kernel that depends on its blocks. */
aj_status blocks_choose(call *launch, typed_kernel **of, const aj_arg *args, size_t count);

/* Once the arguments are read: if one thread of `fn` is a block, makes the dim count blocks. */
aj_status blocks_arrange(call *launch, const ir_func *fn);
