/* Bringing back the values that an adjoint needs.
 *
 * A run repeats some of the entries between the nearest values at hand and that adjoint. What it
 * keeps on the way follows the binomial schedule of Griewank's Revolve. Each pass over the traces
 * takes a number from the history's clock, and marks values and traces with it. */
#pragma once

#include "runtime/tape/budget/history.h"

/* Walks the inputs of some frames. Start from {frames, count}. */
typedef struct {
    const frame *frames;
    uint32_t count;
    uint32_t input;
} input_walk;

static inline value *next_input(input_walk *walk)
{
    for (; walk->count; walk->frames++, walk->count--, walk->input = 0) {
        if (walk->input < walk->frames->input_count)
            return walk->frames->inputs[walk->input++];
    }
    return NULL;
}

static inline input_walk inputs_of(const trace *of)
{
    return (input_walk){of->frames, of->step->op.count, 0};
}

static inline input_walk needs_of(const trace *of)
{
    return (input_walk){of->needs, of->need_count, 0};
}

/* A trace has one more output than operands: its log. Any may be NULL. */
static inline value *output_at(const trace *of, uint32_t index)
{
    return index < of->step->op.count ? of->frames[index].output : of->log;
}

/* Fails because a value that `user` takes is missing for good. */
aj_status fail_stale(const trace *user);

/* Needs `wanted`, `first_wanted`, `last_wanted` and `first_needed` as budget_check() leaves them.
 * The values that it does not keep as spare are left working. */
aj_status restore_needs(history *past, trace *target);
