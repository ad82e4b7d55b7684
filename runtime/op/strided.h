/* Element-wise work on two arrays of one device, type and shape that do not overlap. The host's
 * memory is walked directly, so it needs no compiler; other devices run small kernels. */
#pragma once

#include "runtime/memory/array.h"

typedef enum {
    STRIDED_COPY,
    STRIDED_ADD, /* the floats only */
    STRIDED_SUBTRACT,
    STRIDED_SKETCH,
    STRIDED_HASH,
    STRIDED_MARK
} strided_op;

/* Only the host can do without `by_kernel`. */
aj_status strided_apply(strided_op kind, const aj_array *to, const aj_array *from, bool by_kernel);

/* The kernel of seeds/sketch.h, for one axis of floats. */
aj_status strided_sketch(const aj_array *values, const aj_array *sums);

/* Adds a hash of the bytes that the array spans to a u64 on its device, or subtracts it. */
aj_status strided_hash(const aj_array *array, aj_array *total, bool subtracts);

/* Sets the bit in the u32 array `seen` that each element of a dense table numbers. Makes its last
 * word nonzero if a bit was set already, or an element is not below `bound`. */
aj_status strided_mark(const aj_array *table, int64_t bound, aj_array *seen);

/* Gives the kernel, with a typed kernel for each type that it is launched with. Do not release it.
 */
aj_status strided_instantiate(strided_op kind, aj_kernel **out);
