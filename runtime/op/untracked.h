/* The ways by which an op can take a derivative out of a tape's sight. Each stamps what the op
 * writes (memory/stamp.h), and a tape refuses if a gradient ever arrives there. */
#pragma once

#include "runtime/op/modes.h"

/* Whether it is a launch that the caller gave no derivative. `tape` may be NULL. */
bool is_cut_launch(const op *work, const recorder *tape);

/* Comes before the op. `tape` is the thread's, or NULL. */
aj_status untracked_spread(const op *work, const recorder *tape);

/* For values that the caller says are untracked. Forward mode refuses them at once. */
aj_status untracked_declare(const aj_array *array, const char *cause);

/* Whether this thread has no mode on, and so may be doing work for another that has. */
bool may_work_for_others(void);

/* Whether another thread's tape may take gradients through the array. */
bool others_may_differentiate(const aj_array *array);
