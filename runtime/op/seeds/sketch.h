/* A sketch sums an array's finite floats in groups of 128, each with a sign and a weight between 1
 * and 2 that depend on its place. So the distance between two sketches is near to that between
 * their arrays, and the same values give the same bits. */
#pragma once

#include "runtime/memory/array.h"

/* From a dense array, into an f64 array of that length on its device. */
int64_t sketch_length(const aj_array *array);
aj_status sketch_take(const aj_array *array, const aj_array *sums);
