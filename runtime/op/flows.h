/* Where the values go that a launch loads. Both follow data only, and not branches or indices. */
#pragma once

#include "runtime/op/op.h"

/* Whether what it leaves in the array depends on what was there, as with `a[i] = 2 * a[i]`. */
aj_status call_updates(const call *launch, const aj_array *array, bool *out);

/* Whether it makes a float of the bits of the array's integers. */
aj_status call_reinterprets(const call *launch, const aj_array *array, bool *out);
