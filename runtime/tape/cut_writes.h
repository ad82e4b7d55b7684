/* What the latest launches without a derivative wrote, in arrays that have a gradient.
 *
 * record_func does not say which of its arrays are outputs, and such launches may leave no entry.
 * But what an earlier backward left in an output's gradient must not reach the callback. */
#pragma once

#include "runtime/tape/recording.h"

/* For each launch under the tape. One with a derivative clears the notes. */
aj_status cut_writes_note(aj_tape *tape, const op *launch);

/* Whether they wrote the array, or a part of it. */
bool cut_writes_include(const recording *work, const aj_array *array);

void cut_writes_clear(recording *work);
