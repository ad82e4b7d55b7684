/* aj_solve(): its options and reports, and the choice between solving at once and as an op. */
#include <float.h>
#include <math.h>

#include "runtime/library/solve/implicit.h"
#include "runtime/op/elements.h"
#include "runtime/op/modes.h"
#include "support/abi.h"

enum {
    USUAL_RESTART = 31
};

static const double half_precision = 0x1p-10;
static const double usual_tolerances[] = {[IR_F16] = 1e-3, [IR_F32] = 1e-6, [IR_F64] = 1e-12};

static own_kernel publish = OWN_KERNEL("implicit.aj", "publish");

/* -------------------------------------------------------------------------------------- vectors */

double precision_of(ir_type scalar)
{
    if (scalar == IR_F16)
        return half_precision;
    return scalar == IR_F32 ? FLT_EPSILON : DBL_EPSILON;
}

aj_status job_flat_copy(job *work, aj_array *array, aj_array **flat)
{
    aj_array *shaped = NULL;
    int64_t length = array->layout.count * array->type->leaf_count;
    TRY(job_scalars(work, array->type->scalar, 1, &length, false, flat));
    TRY(aj_array_view(*flat, array->type->spelling, 0, (int)array->layout.ndim,
                      array->layout.view.shape, NULL, &shaped));
    aj_status status = elements_copy(shaped, array);
    aj_array_release(shaped);
    return status;
}

aj_status job_shaped_like(job *work, aj_array *flat, const aj_array *model, aj_array **out)
{
    return job_view(work, flat, model->type, 0, (int)model->layout.ndim, model->layout.view.shape,
                    NULL, out);
}

aj_status apply_operator(void *context, aj_array *x, aj_array *y)
{
    const aj_operator *of = context;
    if (of->apply)
        return of->apply(of->context, x, y);
    job work = {.device = x->device};
    const type *scalar = NULL;
    int64_t length = x->layout.count * x->type->leaf_count;
    aj_status status = type_scalar(x->type->scalar, &scalar);
    if (status == AJ_OK) /* in a line, so that it is never taken for several vectors */
        status = job_view(&work, y, scalar, 0, 1, &length, NULL, &y);
    if (status == AJ_OK)
        status = of->sparse ? aj_sparse_apply(y, 1, of->sparse, x, 0, 0)
                            : aj_dense_apply(y, 1, of->dense, x, 0);
    return job_finish(&work, status);
}

/* -------------------------------------------------------------------------- options and reports */

static aj_status check_output(const job *work, const char *name, const aj_array *array,
                              ir_type scalar, int64_t count)
{
    if (!array)
        return AJ_OK;
    TRY(check_operand(work, name, array, NEEDS_ONE_AXIS | NEEDS_WRITABLE));
    if (array->type->kind != TYPE_SCALAR || array->type->scalar != scalar ||
        array->layout.count != count)
        return fail(AJ_ERR_ARGUMENT, "%s needs %d elements of %s", name, (int)count,
                    ir_type_name(scalar));
    return AJ_OK;
}

static aj_status check_arrays(const job *work, const aj_solve_options *given, const aj_array *x)
{
    const aj_array *offsets = given->batch_offsets;
    TRY(check_operand(work, "the solution", x, NEEDS_WRITABLE));
    if (!ir_is_float(x->type->scalar) || x->type->scalar == IR_BF16 ||
        x->layout.count * x->type->leaf_count > INT32_MAX)
        return fail(AJ_ERR_TYPE,
                    "a solve needs fewer than 2^31 floats of f16, f32 or f64, but has %s",
                    x->type->name);
    if (offsets) {
        TRY(check_operand(work, "the array of batch offsets", offsets, NEEDS_ONE_AXIS | NEEDS_I32));
        if (offsets->layout.count < 2)
            return fail(AJ_ERR_ARGUMENT, "batch offsets need at least a start and an end");
    }
    int64_t systems = offsets ? offsets->layout.count - 1 : 1;
    const aj_solve_progress *outputs = &given->outputs;
    TRY(check_output(work, "the output of iterations", outputs->iterations, IR_I32, 1));
    TRY(check_output(work, "the output of residuals", outputs->residuals, x->type->scalar,
                     systems));
    return check_output(work, "the output of tolerances", outputs->tolerances, x->type->scalar,
                        systems);
}

aj_status solve_read_options(const job *work, const aj_solve_options *options, const aj_array *x,
                             aj_solve_options *given, krylov_limits *limits)
{
    *given = (aj_solve_options){0};
    if (options)
        TRY(abi_read(given, sizeof *given, options, "aj_solve_options"));
    TRY(abi_check_flags(given->flags, AJ_SOLVE_CAPTURABLE, "aj_solve_options"));
    TRY(check_arrays(work, given, x));
    if (given->method > AJ_GMRES)
        return fail(AJ_ERR_ARGUMENT, "%u is no aj_solve_method", given->method);
    if (given->restart < 0 || given->max_iterations < 0 || given->monitor_every < 0)
        return fail(AJ_ERR_ARGUMENT, "a solve cannot take a negative count of iterations");
    if (!isfinite(given->tolerance) || !isfinite(given->absolute_tolerance))
        return fail(AJ_ERR_ARGUMENT, "the tolerances of a solve must be finite");

    given->monitor_every = given->monitor_every ? given->monitor_every : 1;
    int32_t unknowns = (int32_t)(x->layout.count * x->type->leaf_count);
    *limits = (krylov_limits){
        .method = given->method,
        .restart = given->method == AJ_GMRES && !given->restart ? USUAL_RESTART : given->restart,
        .most_steps = given->max_iterations ? given->max_iterations : unknowns,
        .tolerance =
            given->tolerance == 0 ? usual_tolerances[x->type->scalar] : fmax(given->tolerance, 0),
        .absolute_tolerance = fmax(given->absolute_tolerance, 0),
    };
    return AJ_OK;
}

aj_status solve_publish(const job *work, aj_array *report, const aj_solve_progress *outputs)
{
    if (!outputs->iterations && !outputs->residuals && !outputs->tolerances)
        return AJ_OK;
    aj_array *either = outputs->residuals ? outputs->residuals : outputs->tolerances;
    aj_array *none = NULL; /* gives the kernel its type */
    if (outputs->iterations)
        TRY(aj_array_fill(outputs->iterations, NULL, 0));
    TRY(array_of_scalars(work->device, either ? either->type->scalar : IR_F64, 1, &(int64_t){0},
                         false, &none));
    aj_status status =
        own_launch(&publish, work->device, report->layout.count, AJ_LAUNCH_UNRECORDED,
                   OWN_ARGS(aj_arg_array(report), aj_arg_array(outputs->iterations),
                            aj_arg_array(outputs->residuals ? outputs->residuals : none),
                            aj_arg_array(outputs->tolerances ? outputs->tolerances : none)));
    aj_array_release(none);
    return status;
}

static bool is_further(const system_report *a, const system_report *b)
{
    if (a->converged != b->converged)
        return b->converged != 0;
    return a->residual_squared * b->goal_squared > b->residual_squared * a->goal_squared;
}

aj_status solve_describe(const aj_array *report, aj_solve_info *info)
{
    system_report *systems = mem_alloc(layout_bytes(&report->layout));
    aj_status status = systems ? elements_read(report, systems) : AJ_ERR_MEMORY;
    if (status == AJ_OK) {
        const system_report *worst = systems;
        double steps = 0;
        for (int64_t i = 0; i < report->layout.count; i++) {
            worst = is_further(&systems[i], worst) ? &systems[i] : worst;
            steps = fmax(steps, systems[i].steps);
        }
        aj_solve_info ours = {sizeof ours, worst->converged != 0, (int64_t)steps,
                              sqrt(worst->residual_squared), sqrt(worst->goal_squared)};
        status = abi_write(info, &ours, sizeof ours, "aj_solve_info");
    }
    mem_free(systems);
    return status;
}

/* -------------------------------------------------------------------------------------- solving */

typedef struct {
    const aj_solve_options *options;
    ir_type scalar;
} monitor_call;

static aj_status show_progress(job *work, const monitor_call *bound, aj_array *report)
{
    aj_solve_progress progress = {0};
    TRY(job_scalars(work, IR_I32, 1, &(int64_t){1}, false, &progress.iterations));
    TRY(job_scalars(work, bound->scalar, 1, &report->layout.count, false, &progress.residuals));
    TRY(job_scalars(work, bound->scalar, 1, &report->layout.count, false, &progress.tolerances));
    TRY(solve_publish(work, report, &progress));
    return bound->options->monitor(bound->options->context, &progress);
}

static aj_status call_monitor(void *context, aj_array *report)
{
    job work = {.device = report->device};
    return job_finish(&work, show_progress(&work, context, report));
}

/* `options` may be NULL. */
static aj_status iterate(job *work, krylov_problem problem, const aj_solve_options *options,
                         aj_array *b, aj_array *x, aj_array *report)
{
    monitor_call monitor = {options, b->type->scalar};
    if (options && options->monitor) {
        problem.monitor = call_monitor;
        problem.context = &monitor;
        problem.monitor_every = options->monitor_every;
    }
    TRY(job_flat_copy(work, b, &b));
    return krylov_solve(&problem, b, x, report);
}

static aj_status find_by_trace(job *work, const op *solve, aj_array *x, aj_array *report)
{
    bound_trace bound[2];
    return iterate(work, implicit_problem(solve, solve->arrays, bound),
                   ((implicit_op *)solve->as.custom)->first_call, solve->arrays[RIGHT_SIDE], x,
                   report);
}

typedef struct {
    job work;
    const aj_operator *matrix;
    aj_solve_options options;
    krylov_limits limits;
    aj_array *b;
    aj_array *x;
    aj_array *report;
} request;

static aj_status solve_as_op(request *asked)
{
    aj_array *offsets = asked->options.batch_offsets;
    if (!offsets)
        TRY(job_scalars(&asked->work, IR_I32, 1, &(int64_t){0}, false, &offsets));
    implicit_op *state = implicit_new("a linear solve");
    if (!state)
        return AJ_ERR_MEMORY;
    state->limits = asked->limits;
    state->is_linear = true;
    state->find = find_by_trace;
    state->first_call = &asked->options;

    aj_array *const fixed[FIRST_INPUT] = {asked->x, asked->report, asked->b, offsets};
    operand_list operands = {0};
    aj_status status = AJ_OK;
    for (int i = 0; i < FIRST_INPUT && status == AJ_OK; i++)
        status = operands_add(&operands, fixed[i]);
    if (status == AJ_OK)
        status = implicit_submit(state, (linear_map){apply_operator, (void *)asked->matrix},
                                 &asked->options.preconditioner, &operands);
    state->first_call = NULL;
    operands_free(&operands);
    custom_release(&state->custom);
    return status;
}

typedef struct {
    const aj_operator *of;
    const aj_array *model;
} shaped_operator;

static aj_status apply_shaped(void *context, aj_array *x, aj_array *y)
{
    const shaped_operator *bound = context;
    job work = {.device = x->device};
    aj_status status = job_shaped_like(&work, x, bound->model, &x);
    if (status == AJ_OK)
        status = job_shaped_like(&work, y, bound->model, &y);
    return job_finish(&work, status == AJ_OK ? apply_operator((void *)bound->of, x, y) : status);
}

static aj_status solve_at_once(request *asked)
{
    const aj_solve_options *options = &asked->options;
    shaped_operator matrix = {asked->matrix, asked->b};
    shaped_operator preconditioner = {&options->preconditioner, asked->b};
    bool has_callback = matrix.of->apply || preconditioner.of->apply;
    krylov_problem problem = {
        asked->limits,
        {apply_shaped, &matrix},
        {operator_is_given(preconditioner.of) ? apply_shaped : NULL, &preconditioner},
        .is_capturable = !has_callback || (options->flags & AJ_SOLVE_CAPTURABLE),
        .batch_offsets = options->batch_offsets,
    };
    aj_array *x = NULL;
    TRY(job_flat_copy(&asked->work, asked->x, &x));
    TRY(iterate(&asked->work, problem, options, asked->b, x, asked->report));
    TRY(job_shaped_like(&asked->work, x, asked->x, &x));
    return aj_array_copy(asked->x, x);
}

static aj_status solve(request *asked, aj_solve_info *info)
{
    TRY(job_report(&asked->work, asked->options.batch_offsets, &asked->report));
    TRY(modes_name() ? solve_as_op(asked) : solve_at_once(asked));
    TRY(solve_publish(&asked->work, asked->report, &asked->options.outputs));
    return info ? solve_describe(asked->report, info) : AJ_OK;
}

aj_status aj_solve(const aj_operator *matrix, aj_array *b, aj_array *x,
                   const aj_solve_options *options, aj_solve_info *info)
{
    REQUIRE(matrix);
    REQUIRE(b);
    REQUIRE(x);
    request asked = {.work.device = x->device, .matrix = matrix, .b = b, .x = x};
    if (!operator_is_given(matrix))
        return fail(AJ_ERR_ARGUMENT, "the operator of a solve needs a matrix or a callback");
    TRY(solve_read_options(&asked.work, options, x, &asked.options, &asked.limits));
    TRY(check_operand(&asked.work, "the right-hand side", b, 0));
    TRY(array_check_like(x, b, "the solution"));
    if (info && aj_is_capturing())
        return fail(AJ_ERR_ARGUMENT,
                    "a solve in a graph, or in the function of another solve, cannot wait for its "
                    "outcome; take it as arrays (check_every=0 in Python)");
    return job_finish(&asked.work, solve(&asked, info));
}
