/* Loop transformations: they turn a long launch into steps that do the same work sooner.
 *
 *   gather.c      a sum that threads scatter from a loop gets a step with a thread for each cell
 *   stencil.c     so does a sum into a thread's neighbours, where its order must be fixed
 *   interleave.c  blocks that threads work on alone are copied side by side, and back
 *   tile.c        threads that share loads run as one; tabulate.c lays out what they load
 *   team.c        a team of threads shares the trips of a loop that only maps and reduces
 *
 * Which of them pay depends on sizes. So a plan is made for one launch, and notes each test of
 * sizes that it made as a guard. It serves every launch that passes those. */
#pragma once

#include "codegen/codegen.h"

typedef struct {
    uint32_t register_bytes; /* of a CPU's vectors; 0 for a GPU */
    bool order_free;         /* as for codegen_stage_sums() */
    bool ignores_cost;       /* transform wherever it is legal, as tests do */
} loop_target;

/* An f64 of a plan's `sizes`. */
typedef ir_value plan_size;

typedef struct {
    ir_value condition;
    bool holds;
} plan_guard;

typedef struct {
    const ir_func *fn;
    plan_size dim[AJ_MAX_DIMS];
} plan_step;

/* An array that lasts for the launch, and starts with arbitrary values. */
typedef struct {
    plan_size shape[AJ_MAX_DIMS];
} plan_temporary;

/* The steps are specialised. They have the function's roots and parameters, and then these. */
typedef struct {
    ir_func *sizes; /* arithmetic on the launch's dim, shapes and parameters */
    LIST(plan_guard) guards;
    LIST(plan_step) steps; /* none if the function is best left as it is */
    LIST(plan_temporary) temporaries;
    LIST(plan_size) params; /* each is passed as an i32 */
} loop_plan;

/* Whether any launch of a specialised function could get steps. */
bool loop_plan_is_possible(const ir_func *fn, const loop_target *target);

/* Does not raise. */
aj_status loop_plan_new(arena *memory, const ir_func *fn, const loop_target *target,
                        const ir_arguments *arguments, loop_plan *out);

/* Fills `values`, which has room for each value of `sizes`, and says if the guards are passed. */
bool loop_plan_fits(const loop_plan *plan, const ir_arguments *arguments, ir_bits *values);
