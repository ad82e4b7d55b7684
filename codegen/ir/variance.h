/* How each value differs between the threads of a launch. */
#pragma once

#include "codegen/ir/ir.h"

typedef struct {
    /* Bit d is set if two threads that reach the instruction on the same trip of each loop around
     * it may see different values when their indices differ on axis d. So a loop's counter has no
     * bits, even if threads leave the loop at different times; its results then have. For an IF
     * or ELSE these are the condition's, for the END of a loop its exit's, and for a local its
     * cells'. Atomics, and loads from arrays that are not constant, differ on every axis. */
    uint8_t axes;

    /* The same for whether a thread reaches the instruction at all. */
    uint8_t control;

    /* The value is the same in every thread and on every trip, and is computed by arithmetic,
     * casts and elements from constants, parameters, dims and shapes alone. */
    bool invariant;

    /* An integer that grows by `step` from one thread to the next along the last axis, in its
     * type's wrapping arithmetic. A value that is the same along that axis has step 0. */
    bool linear;
    int64_t step;
} ir_variance;

/* One entry per value. `fn` must be specialised. IR_LANE_MAX drops the last axis only if
 * `lockstep`, that is if the backend runs neighbours on that axis as the lanes of a vector. */
ir_variance *ir_analyse_variance(arena *memory, const ir_func *fn, bool lockstep);
