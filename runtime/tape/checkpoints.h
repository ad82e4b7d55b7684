/* Checkpointing by hand: a tape's part in op/handover.h. */
#pragma once

#include "runtime/tape/gradients.h"

/* Comes before the entry writes that operand. Samples it if it may hold a restored state. */
aj_status checkpoint_note_write(const recording *work, const entry *step, uint32_t index);

/* The same during backward, for a member that the tape only read. */
aj_status checkpoint_note_input(const gradient_plan *plan, use *member);

/* Whether this tape found some result of that one replaced, as a restored checkpoint does. */
bool follows_restore(const gradient_plan *plan, uint64_t tape);

/* For a member whose gradient holds what `other` left. Release it even after a failure. */
aj_status checkpoint_compare(const use *member, const stale_origin *other, handover *out);

/* The elements at `where` as the tape left them. Gives none if they have changed since. */
aj_status checkpoint_sample_end(const use *member, const layout *where, sample *out);
