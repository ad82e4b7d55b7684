/* Element-wise work on two arrays of one device, type and shape that do not overlap. The host's
 * memory is walked directly, so it needs no compiler; other devices run small kernels. */
#pragma once

#include "runtime/memory/array.h"

typedef enum {
    STRIDED_COPY,
    STRIDED_ADD, /* the floats only */
    STRIDED_SUBTRACT,
    STRIDED_HASH
} strided_op;

/* Only the host can do without `by_kernel`. */
aj_status strided_apply(strided_op kind, const aj_array *to, const aj_array *from, bool by_kernel);

/* Adds a hash of the bytes that the array spans to a u64 on its device, or subtracts it. */
aj_status strided_hash(const aj_array *array, aj_array *total, bool subtracts);

/* Gives the kernel, with a typed kernel for each type that it is launched with. Do not release it.
 */
aj_status strided_instantiate(strided_op kind, aj_kernel **out);
