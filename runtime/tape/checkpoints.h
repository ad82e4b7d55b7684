/* Checkpointing by hand: a tape's part in op/seeds/handover.h. */
#pragma once

#include "runtime/tape/gradients.h"

/* Comes before the entry writes that operand. Samples it if it may hold a restored state. */
aj_status checkpoint_note_write(const recording *work, const entry *step, uint32_t index);

/* The same before backward, for the members that the tape only read. */
aj_status checkpoint_note_inputs(const gradient_plan *plan, const recording *work);

/* What the tape found in the array, in its latest run. */
sample checkpoint_found(const use *member);

/* Whether this tape found some result of that one replaced, as a restored checkpoint does. */
bool follows_restore(const gradient_plan *plan, uint64_t tape);

/* Adds to the plan's handovers, for a member whose gradient holds what `other` left. */
aj_status checkpoint_propose(gradient_plan *plan, const use *member, const stale_origin *other);
