/* Indexed arrays. One is a struct named indexedarray, with the fields `data` and `shape`, and then
 * an array of indices for each axis, which is empty if the axis is taken whole. */
#pragma once

#include "codegen/front/place.h"

bool type_is_indexed(const type *of);

/* An element of its data, or with fewer indices than axes, an indexed array with the others. */
place indexed_subscript(lowering *l, const value *indexed, const value *const *subscripts,
                        uint32_t count);
