/* The gradient of an array that a tape wrote is a seed, but what an earlier backward left there is
 * not, unless that was of the work that comes after this tape's. This tells the two apart.
 *
 * Usually the notes of op/stale.h do. A graph runs again and again with no bookkeeping in between,
 * so the seeds of a captured backward are only those given to the call and those written or left in
 * the same capture. The rest is cleared, and a launch refuses if that would lose a seed. */
#pragma once

#include "runtime/tape/gradients.h"

/* Sets the plan's `has_seeds`. Fails if backward is given none, and cannot tell what they are. */
aj_status stale_gradients_check_seeds(gradient_plan *plan, const aj_tape *tape);

/* Tells the capture, if any, of the gradients. It comes before their writes are announced. */
aj_status stale_gradients_capture(gradient_plan *plan, const aj_tape *tape);

/* These come before and after the adjoints. */
aj_status stale_gradients_clear(gradient_plan *plan, aj_tape *tape);
aj_status stale_gradients_note(gradient_plan *plan, aj_tape *tape);
