/* What the loop transformations share. Everything here may raise. */
#pragma once

#include "codegen/ir/rewrite.h"
#include "codegen/loops/nest.h"
#include "codegen/loops/plan.h"

typedef struct {
    arena *memory; /* for the time of planning */
    const loop_target *target;
    const ir_arguments *arguments;
    loop_plan *plan;
    LIST(ir_bits) values; /* of the plan's sizes, so far */
    ir_func *lists;       /* has all the roots and parameters, so far */
    uint32_t own_params;
} planner;

static inline bool is_for_gpu(const planner *p)
{
    return !p->target->register_bytes;
}

static inline bool ignores_cost(const planner *p)
{
    return p->target->ignores_cost;
}

/* ------------------------------------------------------------------------------------ planner.c */

plan_size size_constant(planner *p, double value);
plan_size size_add(planner *p, plan_size a, plan_size b);
plan_size size_multiply(planner *p, plan_size a, plan_size b);
plan_size size_scale(planner *p, plan_size a, double factor);
plan_size size_divide_up(planner *p, plan_size a, plan_size b);
plan_size size_clamp(planner *p, plan_size a, double least, double most);

/* An invariant value of a step; and the other way, as an i32. */
plan_size size_of(planner *p, const ir_func *fn, ir_value invariant);
ir_value size_in(planner *p, ir_func *fn, plan_size size);

/* Each adds a guard. */
bool size_is_below(planner *p, plan_size a, plan_size b);
bool size_reaches(planner *p, plan_size a, double least);
bool size_is_multiple(planner *p, plan_size a, uint32_t factor);

plan_size threads_of(planner *p, const plan_step *step);

/* Exact if they are invariant, and else a guess. */
plan_size trips_of(planner *p, const plan_step *step, const nest *n, ir_value loop);

/* Adds a root to `fn`, and to every step that is begun later. */
int32_t temporary_new(planner *p, ir_func *fn, uint32_t element_size, uint32_t ndim,
                      const plan_size *shape);

/* Starts a step of `rank` axes, to be built from `from`. */
rewriter step_begin(planner *p, const ir_func *from, uint32_t rank);

/* A function that was built, with its variables promoted and its own cells found. */
const ir_func *step_finish(planner *p, arena *memory, const ir_func *fn);

/* Splits a row-major number into an index for each extent. */
void unflatten(planner *p, ir_func *fn, ir_value number, const plan_size *extents, uint32_t count,
               ir_value *indices);

/* ----------------------------------------------------------------------- the transformations */

typedef LIST(plan_step) step_list;

/* A step that sums a scatter, and whose loops do nothing else. */
typedef struct {
    plan_step step;
    bool is_sum;
    bool is_chunked; /* its first axis picks a chunk of the terms */
} gathered_step;

typedef LIST(gathered_step) gathered_steps;

/* Gives the step itself, or what is left of it and then the steps that were taken out. */
gathered_steps gather_sums(planner *p, plan_step step);

/* These return whether they changed the step, and may add others around it. */
bool gather_stencils(planner *p, plan_step *step, step_list *before);
bool interleave_blocks(planner *p, plan_step *step, step_list *before, step_list *after);
bool tile_threads(planner *p, plan_step *step, bool is_chunked, step_list *before);
bool form_teams(planner *p, plan_step *step);

/* For a step that `is_sum`. */
const ir_func *drop_masks(planner *p, const ir_func *fn);
