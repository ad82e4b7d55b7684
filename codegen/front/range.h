/* Ranges of integers, kept as a first value, a step and a count of trips. */
#pragma once

#include "codegen/front/value.h"

const value *range_new(lowering *l, const value *start, const value *stop, const value *step);
const value *range_reversed(lowering *l, const value *range);

/* The value on trip number `trip`. */
const value *range_at(lowering *l, const value *range, ir_value trip);
