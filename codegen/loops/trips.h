/* Whether a loop's trips may run in any order. */
#pragma once

#include "codegen/loops/nest.h"

/* NULL if they may not. Else, for each carry by its distance from the loop, the operation that
 * combines what different trips make of it: IR_ADD, IR_MIN or IR_MAX.
 *
 * A sum of floats rounds by its order. It counts only if no choice depends on it, so that a kernel
 * and its adjoint still take the same branches when only one of them is reordered. */
ir_op *find_reductions(arena *memory, const nest *n, ir_value loop);

/* Whether value `a` of one loop is value `b` of a later one, wherever their positions are equal. */
bool trips_agree(const nest *n, ir_value earlier, ir_value a, ir_value later, ir_value b);

/* Whether sharing the loop's trips among lanes would turn a gather of the threads into a run. */
bool walks_own_row(const nest *n, ir_value loop);
