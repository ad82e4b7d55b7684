/* The array algorithms that the rest of the runtime builds on.
 *
 * Each is a series of launches of the library's own kernels, and waits for nothing, so tapes and
 * graphs can hold it. `flags` are those launches': 0, or AJ_LAUNCH_UNRECORDED. The arrays are 1D,
 * of one length and on one device. They may be views, or empty. */
#pragma once

#include "runtime/memory/array.h"

/* Gives the stable order of keys of i32, u32, i64, u64, f32 or f64, so that sorted[j] is
 * keys[order[j]]. Unless `key_bits` is 0, the keys are from 0 to 2^key_bits - 1, which saves
 * passes. `sorted` may be NULL, and `order` is of i32. Neither overlaps `keys`. */
aj_status sort_indices(aj_array *keys, uint32_t key_bits, aj_array *sorted, aj_array *order,
                       uint32_t flags);

/* Prefix sums of numbers, or of vectors of them. `out` is `in`, or does not overlap it. */
aj_status scan_array(aj_array *in, aj_array *out, bool inclusive, uint32_t flags);

/* A view of `count` elements from `start`. */
aj_status array_part(aj_array *array, int64_t start, int64_t count, aj_array **view);

/* The CPU shares out the work as a GPU does. */
extern _Atomic bool many_threads_on_host;

/* As aj_array_sum(), for scalars of any shape and an `out` whose type may be wider. */
aj_status sum_widely(aj_array *out, aj_array *values);
