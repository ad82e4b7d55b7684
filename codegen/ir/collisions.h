/* Which threads of a launch can reach one cell, as far as a function's own code tells. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    IR_TRIP_AXIS = 1 << AJ_MAX_DIMS /* in a set of axes: the trips of a parallel loop */
};

/* A kernel that has a lock orders its threads itself, and one with native code may. */
bool ir_orders_itself(const ir_func *fn);

/* What each value tells of the thread that has it. */
typedef struct ir_collisions ir_collisions;

const ir_collisions *ir_analyse_collisions(arena *memory, const ir_func *fn);

/* The same among the threads of one block, before fission. They lie along axis 0, unless the launch
 * is flat. */
const ir_collisions *ir_analyse_lanes(arena *memory, const ir_func *fn);

unsigned ir_varying_axes(const ir_collisions *a, ir_value v);

/* The axes along which several threads make a store, to an array or a tile, in one cell. */
unsigned ir_shared_axes(const ir_collisions *a, ir_value store);

/* The axes along which `value` may differ between threads that agree on `index`. */
unsigned ir_axes_that_differ(const ir_collisions *a, ir_value value, ir_value index);

/* The axes along which a store races with a load of its cell through that root. */
unsigned ir_axes_of_update(const ir_collisions *a, ir_value store, int32_t read_root);

/* The axes along which threads read a cell and plainly store it, and would do so to each other's
 * loss if they ran at once. */
unsigned ir_racing_axes(arena *memory, const ir_func *fn);

/* For each root: whether it is only stored to, and threads may store different values in one of its
 * cells. With `repeatable`, only if a second run would surely make the same stores. */
const bool *ir_contested_roots(arena *memory, const ir_func *fn, bool repeatable);

/* For each root: whether floats are only stored to it, and it is neither contested nor plain that
 * each thread has cells of its own. Slots from a counter are taken to be a thread's own. */
bool *ir_doubtful_roots(arena *memory, const ir_func *fn);

/* For each root that is its own alias: whether the accumulations into it may wait until the launch
 * ends, because no thread touches it in another way after one. An accumulation with any of the
 * `other_flags` counts as another way. */
const bool *ir_find_late_sums(arena *memory, const ir_func *fn, uint32_t other_flags);

/* Whether `v` is an atomic whose result is used, and tells a thread which came before it. */
bool ir_gives_turn(const ir_func *fn, ir_value v, const uint32_t *uses);
