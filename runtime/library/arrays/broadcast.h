/* NumPy's broadcasting. */
#pragma once

#include "runtime/library/algorithms/operands.h"

/* Start from zero. */
typedef struct {
    int ndim;
    int64_t shape[AJ_MAX_DIMS];
} broadcast;

/* Widens the shape to take in another. */
aj_status broadcast_with(broadcast *common, const int64_t *shape, int ndim);

/* A view with that shape, which repeats elements. It may be the array itself. */
aj_status broadcast_view(aj_array *array, const broadcast *common, aj_array **out);

/* The flags of a new array that is computed from `source`, which may be NULL. */
static inline uint32_t flags_following(const aj_array *source, const type *element)
{
    return source && source->grad && type_has_floats(element) ? AJ_REQUIRES_GRAD : 0;
}
