/* Launches that reach arrays through the elements of others (memory/members.h). Such a kernel has
 * a lookup of the struct _Held for each type of array, in which handles serve as ids. The launch
 * joins copies of its arguments' members, and copies them back if it writes any. */
#pragma once

#include "runtime/op/arguments.h"

bool lookup_is_held(const ir_lookup *lookup);

/* As id_directory_make(). */
aj_status held_directory_make(const call *launch, const ir_lookup *lookup, bool is_used,
                              aj_array **out);

bool held_are_written(const call *launch);

/* Comes after the launch. */
aj_status held_write_back(const call *launch);
