/* Sums at both ends of an edge, such as a spring.
 *
 * In a grid, a rod or a strip, one thread's edge often starts where the previous thread's ends. The
 * two lanes then make one atomic for that element. Both ends are written at the later one. */
#pragma once

#include "codegen/emit/cuda_plan.h"

/* Ends are in arrays of one axis. */
static inline ir_value end_index(const ir_func *fn, ir_value write)
{
    return ir_at(fn, ir_at(fn, write)->arg[0])->arg[0];
}

/* Pairs spread sums, and offers, to the same cells of elements that a table names. It sets the
 * `other_end` of each to the last member of the other. */
void plan_edges(const ir_func *fn, cuda_plan *plan);
