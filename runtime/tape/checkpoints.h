/* Checkpointing by hand: a tape's part in op/seeds/handover.h. */
#pragma once

#include "runtime/tape/gradients.h"

/* Comes before the entry writes that operand. Samples it if it may hold a restored state. */
aj_status checkpoint_note_write(const recording *work, const entry *step, uint32_t index);

/* The same before backward, for the members that the tape only read. */
aj_status checkpoint_note_inputs(const gradient_plan *plan, const recording *work);

/* What the tape found in the array, in its latest run. */
sample checkpoint_found(const use *member);

/* These are for a member whose gradient holds what `other` left. The first says whether the tape
 * does not go on from the other's results: it finds one replaced, as by a checkpoint, or uses none,
 * as a first segment may. The second adds to the plan's handovers. */
bool follows_restore(const gradient_plan *plan, const use *member, const stale_origin *other);
aj_status checkpoint_propose(gradient_plan *plan, const recording *work, const use *member,
                             const stale_origin *other);
