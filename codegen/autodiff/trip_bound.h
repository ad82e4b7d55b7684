/* Upper bounds on the trips of a loop that hold in every thread of a launch. */
#pragma once

#include "codegen/ir/build.h"

/* The bound as a constant, or 0 if there is none. Besides the trip count, it goes by the checks of
 * indices that grow with the counter, and so holds only if the kernel does not fault. */
int64_t constant_trip_bound(ir_func *to, const ir_func *from, ir_value loop);

/* Emits into `to` the bound as an i64 made of the launch's dim, shapes and parameters, or gives 0.
 * It holds if the bool `*holds` does, which this narrows. */
ir_value launch_trip_bound(ir_func *to, const ir_func *from, ir_value loop, ir_value *holds);

/* Emits whether the launch's test of bounds shows an i64 that is not negative to be below `limit`.
 * Specialisation makes that a constant. */
ir_value is_proven_below(ir_func *fn, ir_value value, int64_t limit);
