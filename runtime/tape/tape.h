/* What the rest of the runtime asks of tapes. Each tape_ call for some work does that work as well
 * as recording it; its arguments are checked, and its arrays are not empty. */
#pragma once

#include "runtime/op/arguments.h"
#include "runtime/op/dependency.h"

/* The tape that is recording on this thread, or NULL. */
aj_tape *tape_current(void);

/* Differs between any two recordings, and is never 0. */
uint64_t tape_serial(const aj_tape *tape);

bool tape_has_budget(const aj_tape *tape);

dependency_set *tape_dependencies(aj_tape *tape);

/* Whether the array was made while the tape recorded, and is not yet used by it. Writing it then
 * only gives it its first values, so it is still an input, and its gradient is of those values. */
bool tape_initialises(const aj_tape *tape, const aj_array *array);

/* Has a new tape differentiate by `source`, into `gradient`. A tape that has sources reads and
 * writes no array's own gradient. */
aj_status tape_add_source(aj_tape *tape, aj_array *source, aj_array *gradient);

/* Whether the array holds a source, or something that recorded work made from one. */
bool tape_reaches(const aj_tape *tape, const aj_array *array);

aj_status tape_launch(aj_tape *tape, const call *launch);
aj_status tape_copy(aj_tape *tape, aj_array *to, aj_array *from);
aj_status tape_fill(aj_tape *tape, aj_array *array, const void *element);
aj_status tape_write(aj_tape *tape, aj_array *array, const void *host);

/* Runs only the adjoint, through a tape of its own that skips the forward work. */
aj_status tape_launch_adjoint(call *launch);

/* A graph that uses the array is about to run, unrecorded. */
aj_status tape_note_graph(aj_tape *tape, const aj_array *array);

/* Outside code may now write the array. */
aj_status tape_note_map(aj_tape *tape, const aj_array *array);
