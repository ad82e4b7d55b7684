/* Running an entry again, or its adjoint, on values in the store. No array of the caller's changes.
 *
 * A frame that is only read lies in its buffer if all its inputs are resident, or in its one
 * input's block. Any other gets a block, into which its inputs are copied. */
#pragma once

#include "runtime/tape/budget/history.h"

/* Whether the value can be used without running anything. */
bool value_is_at_hand(const value *of);

/* The bytes that binding the frame takes, at most. */
size_t frame_cost(const frame *of);

bool fills_frame(const value *filling, const frame *of);

/* The inputs are at hand. Outputs whose `mark` is `run` are held: as spare if their `to_keep` is
 * too. Working inputs are dropped if their `last_in_run` is this trace. */
aj_status rerun(history *past, trace *of, uint64_t run);

/* What the adjoint needs is at hand. */
aj_status reverse_on_values(history *past, trace *of);
