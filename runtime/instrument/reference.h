/* The results of a launch without a fault, and whether those of a later one equal them. */
#pragma once

#include "runtime/op/op.h"

typedef struct reference reference;

/* Reads what the arrays that the launch writes now hold. A float equals its reference if it is
 * within `tolerance` times its size, or within the noise of a sum that several threads add to.
 * Both raise. */
reference *reference_take(arena *memory, const call *launch, double tolerance);
bool reference_holds(const reference *expected);
