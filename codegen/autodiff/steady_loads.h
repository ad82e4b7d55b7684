/* Loads of one cell of a local array on every trip of a loop that does not store to the array.
 * Their cotangents are summed in a register, so that no trip waits for the store of the one before.
 */
#pragma once

#include "codegen/autodiff/reverser.h"

typedef struct steady_load {
    ir_value sum; /* this and the next are variables of the adjoint */
    ir_value index;
} steady_load;

/* Whether a short expression, `depth` operations into another, gives `v` from before the loop. */
bool is_same_on_each_trip(const ir_func *fn, ir_value loop, ir_value v, int depth);

/* These stand before and after the trips of the loop's adjoint. */
void steady_loads_begin(reverser *rv, ir_value loop);
void steady_loads_finish(reverser *rv, ir_value loop);

/* The adjoint of a load in a trip. False if the load is not steady. */
bool steady_load_reverse(reverser *rv, ir_value load, ir_value index);
