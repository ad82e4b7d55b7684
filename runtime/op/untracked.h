/* The ways by which an op can take a derivative out of sight. Each stamps what the op writes
 * (memory/stamp.h). A tape refuses if a gradient ever arrives there, and forward mode if it is
 * used.
 */
#pragma once

#include "runtime/op/modes.h"

/* Whether it is a launch that the caller gave no derivative. `tape` may be NULL. */
bool is_cut_launch(const op *work, const recorder *tape);

/* These come before the op, and after it has succeeded. `tape` is the thread's, or NULL. */
aj_status untracked_check(const op *work, const recorder *tape);
aj_status untracked_spread(const op *work, const recorder *tape);

/* For values that the caller says are untracked. Forward mode refuses floats at once. */
aj_status untracked_declare(const aj_array *array, const char *cause);

/* In forward mode: fails if the array has lost its tangent. */
aj_status untracked_check_tangent(const aj_array *array);

/* Whether what the caller computes from the array is out of some derivative's sight, and this
 * thread's own modes cannot say so: it has none, or is in a callback. */
bool is_differentiated_elsewhere(const aj_array *array);
