/* aj_root(): the caller's own iteration, with the derivative of the root that it finds. */
#include <math.h>

#include "runtime/library/solve/implicit.h"
#include "runtime/op/custom.h"
#include "support/abi.h"

/* Where the residual is taken: see implicit.aj. */
enum {
    AT_END,
    AT_START,
    TOWARD_START,
    TOWARD_ZERO,
    ROUNDED,
    POINTS
};

static own_kernel place_probe = OWN_KERNEL("implicit.aj", "place_probe");
static own_kernel add_squares = OWN_KERNEL("implicit.aj", "add_squares");
static own_kernel judge_root = OWN_KERNEL("implicit.aj", "judge_root");

static const aj_root_problem *problem_of(const op *solve)
{
    return &((const implicit_op *)solve->as.custom)->root;
}

static aj_status call_iterate(const op *solve, aj_array *const *values, aj_array *const *unused)
{
    (void)unused;
    const aj_root_problem *problem = problem_of(solve);
    set_error(NULL, "its callback gave no reason");
    aj_status status = problem->iterate(problem->context, values[SOLUTION], values + FIRST_INPUT);
    return status == AJ_OK ? AJ_OK
                           : fail(status, "the iteration of a root failed: %s", aj_last_error());
}

static aj_status iterate(job *work, const op *solve, aj_array *x)
{
    scratch room;
    TRY(job_shaped_like(work, x, solve->arrays[SOLUTION], &x));
    aj_array **values = (aj_array **)scratch_get(&room, solve->count * sizeof *values);
    if (!values)
        return AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < solve->count; i++)
        values[i] = i == SOLUTION ? x : solve->arrays[i];
    bool is_capturable = problem_of(solve)->flags & AJ_SOLVE_CAPTURABLE;
    aj_status status =
        (is_capturable ? custom_call : custom_call_on_host)(call_iterate, solve, values, values);
    scratch_free(&room);
    return status;
}

static aj_status find_root(job *work, const op *solve, aj_array *x, aj_array *report)
{
    const aj_root_problem *problem = problem_of(solve);
    bound_trace residual = {&((const implicit_op *)solve->as.custom)->function, solve->arrays};
    int64_t length = x->layout.count;
    aj_array *start = NULL;
    aj_array *near = NULL;
    aj_array *at_end = NULL;
    aj_array *squares = NULL;
    TRY(job_copy(work, x, &start));
    TRY(job_array(work, x->type, 1, &length, false, &near));
    TRY(job_scalars(work, IR_F64, 1, &(int64_t){POINTS}, true, &squares));
    TRY(iterate(work, solve, x));

    /* An absolute tolerance that is given takes the place of the last two. */
    int points = problem->absolute_tolerance == 0 ? POINTS : TOWARD_ZERO;
    aj_array *const places[POINTS] = {x, start, near, near, near};
    for (int point = 0; point < points; point++) {
        aj_array *value = NULL;
        if (places[point] == near)
            TRY(job_launch(work, &place_probe, length,
                           OWN_ARGS(aj_arg_int(point), aj_arg_float(problem->tolerance),
                                    aj_arg_float(precision_of(x->type->scalar)),
                                    aj_arg_array(start), aj_arg_array(x), aj_arg_array(near))));
        TRY(job_array(work, x->type, 1, &length, true, &value));
        TRY(trace_apply(&residual, places[point], value));
        at_end = point == AT_END ? value : at_end;
        TRY(job_launch(work, &add_squares, length,
                       OWN_ARGS(aj_arg_int(point), aj_arg_array(value), aj_arg_array(at_end),
                                aj_arg_array(squares))));
    }
    return job_launch(work, &judge_root, 1,
                      OWN_ARGS(aj_arg_array(squares), aj_arg_float(problem->tolerance),
                               aj_arg_float(fmax(problem->absolute_tolerance, 0)),
                               aj_arg_array(report)));
}

static aj_status read_problem(const aj_root_problem *problem, const aj_array *x,
                              aj_root_problem *given)
{
    TRY(abi_read(given, sizeof *given, problem, "aj_root_problem"));
    TRY(abi_check_flags(given->flags, AJ_SOLVE_CAPTURABLE, "aj_root_problem"));
    REQUIRE(given->residual);
    REQUIRE(given->iterate);
    for (size_t i = 0; i < given->input_count; i++)
        REQUIRE(given->inputs && given->inputs[i]);
    if (!isfinite(given->tolerance) || !isfinite(given->absolute_tolerance))
        return fail(AJ_ERR_ARGUMENT, "the tolerances of a root must be finite");
    given->tolerance =
        given->tolerance == 0 ? sqrt(precision_of(x->type->scalar)) : fmax(given->tolerance, 0);
    return AJ_OK;
}

static aj_status submit(job *work, implicit_op *state, aj_array *x, const aj_solve_options *options,
                        operand_list *operands, aj_solve_info *info)
{
    const aj_root_problem *problem = &state->root;
    aj_array *report = NULL;
    aj_array *none = NULL;
    TRY(job_report(work, NULL, &report));
    TRY(job_scalars(work, IR_I32, 1, &(int64_t){0}, false, &none));
    aj_array *const fixed[FIRST_INPUT] = {x, report, none, none};
    for (size_t i = 0; i < FIRST_INPUT + problem->input_count; i++)
        TRY(operands_add(operands, i < FIRST_INPUT ? fixed[i] : problem->inputs[i - FIRST_INPUT]));
    TRY(implicit_submit(state, (linear_map){problem->residual, problem->context},
                        &options->preconditioner, operands));
    TRY(solve_publish(work, report, &options->outputs));
    return info ? solve_describe(report, info) : AJ_OK;
}

aj_status aj_root(const aj_root_problem *problem, aj_array *x, const aj_solve_options *options,
                  aj_solve_info *info)
{
    REQUIRE(problem);
    REQUIRE(x);
    job work = {.device = x->device};
    aj_solve_options given;
    krylov_limits limits;
    aj_root_problem ours;
    TRY(solve_read_options(&work, options, x, &given, &limits));
    TRY(read_problem(problem, x, &ours));
    if (given.batch_offsets || given.monitor)
        return fail(AJ_ERR_ARGUMENT, "a root takes neither batch offsets nor a monitor");
    if (info && aj_is_capturing())
        return fail(AJ_ERR_STATE, "a graph cannot wait for the outcome of a root");

    implicit_op *state = implicit_new("a root");
    if (!state)
        return AJ_ERR_MEMORY;
    state->limits = limits;
    state->root = ours;
    state->find = find_root;
    operand_list operands = {0};
    aj_status status = submit(&work, state, x, &given, &operands, info);
    operands_free(&operands);
    if (status != AJ_OK)
        state->root.release = NULL;
    custom_release(&state->custom);
    return job_finish(&work, status);
}
