/* What the layers above ask of tapes. */
#pragma once

#include "runtime/op/modes.h"

/* Keeps what the op's derivative will need, and performs it. */
aj_status tape_record(aj_tape *tape, const op *work);

/* Has a new tape differentiate by `source`, into `gradient`. A tape that has sources reads and
 * writes no array's own gradient. */
aj_status tape_add_source(aj_tape *tape, aj_array *source, aj_array *gradient);

/* Whether the array holds a source, or something that recorded work made from one. */
bool tape_reaches(const aj_tape *tape, const aj_array *array);

/* A tape whose seeds are whatever its gradients hold. */
aj_status tape_create_by_hand(aj_tape **out);

/* Runs only the adjoint, through a tape of its own that skips the primal work. */
aj_status tape_launch_adjoint(call *launch);

/* Records an op whose work the caller has just done, with launches that no gradient flows through
 * or with outside code. */
aj_status tape_record_after(aj_tape *tape, const op *work);

/* Whether its last entry was recorded during the graph's capture. */
bool tape_ends_in(const aj_tape *tape, const aj_graph *graph);

/* The latest writes to the array are recorded work. */
void tape_accept_writes(const aj_tape *tape, const aj_array *array);
