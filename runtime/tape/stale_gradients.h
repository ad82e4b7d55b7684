/* The gradient of an array that a tape wrote is a seed, but what the same tape's last backward left
 * there is not. This tells the two apart.
 *
 * Usually watches do, by noting what the caller has written since. A graph runs again and again
 * with no bookkeeping in between, so once a tape's backward is captured its seeds are only those
 * given to the call and those written in the same capture. The rest is cleared. */
#pragma once

#include "runtime/tape/gradients.h"

/* Fails if backward is given no seeds, and cannot tell what they are. */
aj_status stale_gradients_check_seeds(const gradient_plan *plan, const aj_tape *tape);

/* These come before and after the adjoints. */
aj_status stale_gradients_clear(gradient_plan *plan, aj_tape *tape);
aj_status stale_gradients_note(gradient_plan *plan, aj_tape *tape);

void stale_gradients_forget(aj_tape *tape);
