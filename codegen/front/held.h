/* Reading the arrays that an array's elements hold: see runtime/op/held.h. */
#pragma once

#include "codegen/front/place.h"

/* The value of an element, or of a field of one, whose type holds arrays. */
const value *held_read(lowering *l, const place *from);
