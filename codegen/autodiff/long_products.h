/* Long products of f32, whose derivatives are held as f64.
 *
 * The cotangent of x * y in x * y * z * w is z * w, which need not fit though every value does. It
 * is the same with a tangent. A product counts as long from four factors on, or if a loop carries
 * it. A part of it that has other uses starts another, as its cotangent is a sum. */
#pragma once

#include "codegen/autodiff/activity.h"

/* The activity of a function with the same values and roots; `a` itself if none is long. */
activity widen_long_products(const activity *a);
