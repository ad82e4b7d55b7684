/* Element-wise work on two arrays of one device, type and shape that do not overlap. The host's
 * memory is walked directly, so it needs no compiler; other devices run small kernels. */
#pragma once

#include "runtime/memory/array.h"

typedef enum {
    STRIDED_COPY,
    STRIDED_ADD, /* the floats only */
    STRIDED_SUBTRACT
} strided_op;

aj_status strided_apply(strided_op op, const aj_array *to, const aj_array *from);

/* The same through the kernels, whatever the device. */
aj_status strided_apply_by_kernel(strided_op op, const aj_array *to, const aj_array *from);

/* Gives the kernel, with a typed kernel for each type that it is launched with. Do not release it.
 */
aj_status strided_instantiate(strided_op op, aj_kernel **out);
