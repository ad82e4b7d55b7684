/* Iterative linear solvers, with no derivatives: see builtins/kernels/krylov.aj. */
#pragma once

#include "runtime/library/algorithms/operands.h"

/* It takes contiguous 1D arrays of scalars. With no `apply` it is the identity. */
typedef struct {
    aj_vector_callback apply;
    void *context;
} linear_map;

/* What write_report in krylov.aj gives for each system. */
typedef struct {
    double steps;
    double residual_squared;
    double goal_squared;
    double converged;
} system_report;

typedef struct {
    aj_solve_method method;
    int32_t restart; /* 0 for never */
    int32_t most_steps;
    double tolerance;
    double absolute_tolerance;
} krylov_limits;

typedef struct {
    krylov_limits limits;
    linear_map matrix;
    linear_map preconditioner;
    bool is_capturable;
    aj_array *batch_offsets; /* NULL or empty for one system */

    aj_status (*monitor)(void *context, aj_array *report);
    void *context;
    int32_t monitor_every;
} krylov_problem;

/* `b` and `x` are as the maps take them, and `report` has a system_report for each system. No tape
 * or forward mode may be on. */
aj_status krylov_solve(const krylov_problem *problem, aj_array *b, aj_array *x, aj_array *report);

aj_status job_report(job *work, const aj_array *batch_offsets, aj_array **out);
