/* What callers give to the array algorithms: checks, and the views that the kernels want. */
#pragma once

#include "runtime/library/algorithms/job.h"

/* What an operand needs to be. */
enum {
    NEEDS_NUMBERS = 1 << 0, /* scalars, vectors, matrices and the like, but no bools */
    NEEDS_ONE_AXIS = 1 << 1,
    NEEDS_I32 = 1 << 2,
    NEEDS_WRITABLE = 1 << 3
};

/* Also checks that it is on the job's device, and that an i32 can count its elements. `name` starts
 * the message: "the output of a scan". */
aj_status check_operand(const job *work, const char *name, const aj_array *array, unsigned needs);

/* As arrays_overlap() for 1D arrays, but false for two that interleave, as a table's columns do. */
bool share_bytes(const aj_array *a, const aj_array *b);

/* What the kernels take elements of numbers for: the scalar itself, or else a vector. */
aj_status type_of_numbers(ir_type scalar, uint32_t count, const type **out);

/* Whether the axes [first, end) can be walked as one, and if so how. */
bool merge_axes(const layout *where, uint32_t first, uint32_t end, int64_t *extent,
                int64_t *stride);

/* Whether any view of the array can also view its gradient, if it has one. */
bool gradient_is_congruent(const aj_array *array);

/* The elements in row-major order on one axis, as type_of_numbers(). That takes a copy, unless the
 * axes merge. */
aj_status job_flatten(job *work, aj_array *array, aj_array **out);

/* The array, or a copy of it if it overlaps `written`. */
aj_status job_apart_from(job *work, aj_array *array, const aj_array *written, aj_array **out);

/* aj_array_cast(), unchecked. */
aj_status job_cast(job *work, aj_array *out, aj_array *values);
