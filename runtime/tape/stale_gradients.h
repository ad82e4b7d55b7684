/* A backward pass's part in op/seeds/stale.h: which origins are of the next segment of the work,
 * and so are seeds. */
#pragma once

#include "runtime/tape/gradients.h"

/* Comes after all else that can refuse, and before the gradients' writes are announced. Fails if it
 * cannot tell what the seeds are. */
aj_status stale_gradients_check(gradient_plan *plan, const aj_tape *tape);

/* These come before and after the adjoints. */
aj_status stale_gradients_clear(gradient_plan *plan, aj_tape *tape);
aj_status stale_gradients_note(gradient_plan *plan, aj_tape *tape);
