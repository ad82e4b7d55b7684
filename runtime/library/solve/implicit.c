#include "runtime/library/solve/implicit.h"

#include <inttypes.h>

#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "runtime/op/untracked.h"

enum {
    /* The caller's solve may have had a far better guess than a derivative's has. */
    STEP_ALLOWANCE = 4,
    SPARE_STEPS = 100
};

static own_kernel keep_unsolved = OWN_KERNEL("implicit.aj", "keep_unsolved");
static own_kernel add_overlaps = OWN_KERNEL("implicit.aj", "add_overlaps");
static own_kernel take_multiple = OWN_KERNEL("implicit.aj", "take_multiple");
static own_kernel compare_with_transpose = OWN_KERNEL("implicit.aj", "compare_with_transpose");
static own_kernel judge_symmetry = OWN_KERNEL("implicit.aj", "judge_symmetry");

static const implicit_op *state_of(const op *solve)
{
    return (const implicit_op *)solve->as.custom;
}

static bool is_symmetric(const implicit_op *state)
{
    return state->limits.method == AJ_CG || state->limits.method == AJ_CR;
}

static aj_status job_zeros_like(job *work, const aj_array *flat, aj_array **out)
{
    return job_array(work, flat->type, 1, &flat->layout.count, true, out);
}

krylov_problem implicit_problem(const op *solve, aj_array *const *operands, bound_trace *bound)
{
    const implicit_op *state = state_of(solve);
    bound[0] = (bound_trace){&state->function, operands};
    bound[1] = (bound_trace){&state->preconditioner, operands};
    return (krylov_problem){
        state->limits,
        {trace_apply, &bound[0]},
        {state->preconditioner.ops ? trace_apply : NULL, &bound[1]},
        .is_capturable = true,
        .batch_offsets = operands[BATCH_OFFSETS],
    };
}

/* ------------------------------------------------------------------------------------- refusing */

typedef enum {
    OF_SOLUTION,
    OF_DERIVATIVE,
    OF_SYMMETRY
} report_kind;

typedef struct {
    const aj_array *report;
    const char *name;
    report_kind kind;
} report_check;

static aj_status check_report(void *payload)
{
    const report_check *check = payload;
    aj_solve_info info = {.size = sizeof info};
    TRY(solve_describe(check->report, &info));
    if (info.converged)
        return AJ_OK;
    if (check->kind == OF_SYMMETRY)
        return fail(AJ_ERR_GRADIENT,
                    "the matrix of a solve by CG or CR is not symmetric, so its gradient would be "
                    "wrong; use BiCGSTAB or GMRES, or fix unknowns in both their rows and columns");
    if (check->kind == OF_SOLUTION)
        return fail(AJ_ERR_GRADIENT,
                    "%s did not converge, so it has no derivative: its residual is %.3g, and its "
                    "tolerance %.3g; allow more iterations or a larger tolerance",
                    check->name, info.residual, info.tolerance);
    return fail(AJ_ERR_GRADIENT,
                "the linear solve for the derivative of %s did not converge: after %" PRId64
                " iterations its residual is %.3g, and its tolerance %.3g; if the matrix is not "
                "singular, allow more iterations or a larger tolerance, or use another method",
                check->name, info.iterations, info.residual, info.tolerance);
}

/* In a graph, this is a step on the host. */
static aj_status require_convergence(const op *solve, aj_array *report, report_kind kind)
{
    report_check check = {report, solve->as.custom->name, kind};
    TRY(capture_keep(report));
    return step_submit(NULL, check_report, &check, sizeof check);
}

/* ------------------------------------------------------------------------- derivatives' solves */

/* Solves with no tangents. How large the right side is depends on the loss's units, so
 * only a relative tolerance means anything. */
static aj_status solve_for_derivative(job *work, const op *solve, krylov_problem problem,
                                      aj_array *right_side, aj_array *guess)
{
    krylov_limits *limits = &problem.limits;
    int64_t steps = (int64_t)limits->most_steps * STEP_ALLOWANCE + SPARE_STEPS;
    limits->most_steps = steps < INT32_MAX ? (int32_t)steps : INT32_MAX;
    limits->absolute_tolerance = 0;
    if (limits->tolerance == 0) {
        krylov_limits usual;
        TRY(solve_read_options(work, NULL, right_side, &(aj_solve_options){0}, &usual));
        limits->tolerance = usual.tolerance;
    }
    aj_array *report = NULL;
    TRY(job_report(work, problem.batch_offsets, &report));
    TRY(krylov_solve(&problem, right_side, guess, report));
    return require_convergence(solve, report, OF_DERIVATIVE);
}

static aj_status add_tangent_along(job *work, const op *solve, const krylov_problem *problem,
                                   uint32_t direction, aj_array *residual, aj_array *x)
{
    aj_array *tangents[2] = {NULL};
    aj_array *correction = NULL;
    TRY(job_zeros_like(work, x, &correction));
    aj_status status = tangent_current()->claim(residual, direction, &tangents[0]);
    if (status == AJ_OK)
        status = tangent_current()->claim(x, direction, &tangents[1]);
    tangent_mode *scope = tangent_pause();
    if (status == AJ_OK)
        status = solve_for_derivative(work, solve, *problem, tangents[0], correction);
    if (status == AJ_OK)
        status = elements_subtract(tangents[1], correction);
    tangent_resume(scope);
    aj_array_release(tangents[0]);
    aj_array_release(tangents[1]);
    return status;
}

/* `x` solves f(x) = `right_side`, and has no tangent where it was solved for. `value` is f(x), with
 * its tangent. */
static aj_status add_tangent(job *work, const op *solve, const krylov_problem *problem,
                             aj_array *right_side, aj_array *value, aj_array *x)
{
    if (right_side)
        TRY(elements_subtract(value, right_side));
    for (uint32_t direction = 0; direction < tangent_current()->directions; direction++)
        TRY(add_tangent_along(work, solve, problem, direction, value, x));
    return AJ_OK;
}

/* ------------------------------------------------------------------------ the primal and tangent
 */

static aj_status reads_tangent(const op *solve, bool *out)
{
    const trace *function = &state_of(solve)->function;
    const tangent_mode *scope = tangent_current();
    *out = false;
    for (uint32_t i = 0; scope && i < function->operand_end && !*out; i++) {
        bool is_batched = solve->arrays[BATCH_OFFSETS]->layout.count;
        if (i == RIGHT_SIDE || i >= function->first_operand || (i == SOLUTION && is_batched))
            TRY(scope->has_tangent(solve->arrays[i], out));
    }
    return AJ_OK;
}

static aj_status find_tangent(job *work, const op *solve, aj_array *x, aj_array *report)
{
    const implicit_op *state = state_of(solve);
    aj_array *offsets = solve->arrays[BATCH_OFFSETS];
    aj_array *given = NULL;
    aj_array *value = NULL;
    TRY(require_convergence(solve, report, OF_SOLUTION));
    if (!state->is_linear && state->function.is_cut)
        return fail(AJ_ERR_GRADIENT, "%s", state->custom.refusal);
    if (offsets->layout.count) {
        TRY(job_flat_copy(work, solve->arrays[SOLUTION], &given));
        TRY(job_launch(work, &keep_unsolved, x->layout.count,
                       OWN_ARGS(aj_arg_array(offsets), aj_arg_array(given), aj_arg_array(x))));
    }
    bound_trace bound[2];
    krylov_problem problem = implicit_problem(solve, solve->arrays, bound);
    jacobian slope = {.call = bound[0], .point = x};
    if (!state->is_linear)
        problem.matrix = (linear_map){jacobian_apply, &slope};
    TRY(job_zeros_like(work, x, &value));
    TRY(trace_apply(&bound[0], x, value));
    if (state->is_linear)
        TRY(job_flat_copy(work, solve->arrays[RIGHT_SIDE], &given));
    return add_tangent(work, solve, &problem, state->is_linear ? given : NULL, value, x);
}

static aj_status find_solution(job *work, const op *solve)
{
    aj_array *x = NULL;
    aj_array *report = NULL;
    bool moves = false;
    TRY(reads_tangent(solve, &moves));
    tangent_mode *scope = tangent_pause();
    aj_status status = job_flat_copy(work, solve->arrays[SOLUTION], &x);
    if (status == AJ_OK)
        status = job_report(work, solve->arrays[BATCH_OFFSETS], &report);
    if (status == AJ_OK)
        status = state_of(solve)->find(work, solve, x, report);
    tangent_resume(scope);
    TRY(status);
    if (moves && x->layout.count)
        TRY(find_tangent(work, solve, x, report));
    TRY(job_shaped_like(work, x, solve->arrays[SOLUTION], &x));
    TRY(elements_copy(solve->arrays[SOLUTION], x));
    return elements_copy(solve->arrays[REPORT], report);
}

static aj_status run(const op *solve)
{
    job work = {.device = solve->arrays[SOLUTION]->device};
    recorder *tape = recorder_pause();
    aj_status status = job_finish(&work, find_solution(&work, solve));
    recorder_resume(tape);
    return status;
}

/* --------------------------------------------------------------------------------- the gradient */

typedef struct {
    job work;
    const op *solve;
    aj_array **operands; /* with their saved values */
    aj_array *const *gradients;
    aj_array *x;
    aj_array *g;

    /* Each may get a tape. */
    jacobian matrix;
    jacobian preconditioner;
    jacobian moving; /* the matrix again, with tangents */
    jacobian pullback;
} reversal;

/* Where the loss is the work that the load does, as a structure's compliance is, the gradient of x
 * is a multiple of b, and no iteration is left to do. */
static aj_status guess_from_solution(reversal *self, aj_array *y)
{
    job *work = &self->work;
    const type *pair = NULL;
    aj_array *product = NULL;
    aj_array *sums = NULL;
    TRY(type_of_vector(IR_F64, 2, &pair));
    TRY(job_array(work, pair, 1, &(int64_t){1}, true, &sums));
    TRY(job_zeros_like(work, y, &product));
    TRY(trace_apply(&self->matrix.call, self->x, product));
    TRY(job_launch(work, &add_overlaps, y->layout.count,
                   OWN_ARGS(aj_arg_array(self->x), aj_arg_array(self->g), aj_arg_array(product),
                            aj_arg_array(sums))));
    return job_launch(work, &take_multiple, y->layout.count,
                      OWN_ARGS(aj_arg_array(sums), aj_arg_array(self->x), aj_arg_array(y)));
}

/* A symmetric matrix stands for its transpose, which takes less time. */
static aj_status transpose_problem(reversal *self, krylov_problem *problem, aj_array *guess)
{
    const implicit_op *state = state_of(self->solve);
    bool is_one_system = !problem->batch_offsets->layout.count;
    if (state->is_linear && is_symmetric(state))
        return state->limits.method == AJ_CG && is_one_system ? guess_from_solution(self, guess)
                                                              : AJ_OK;
    TRY(jacobian_record(&self->work, &self->matrix, NULL));
    problem->matrix = (linear_map){jacobian_apply_transposed, &self->matrix};
    if (is_symmetric(state) || !problem->preconditioner.apply || state->preconditioner.is_cut)
        return AJ_OK;
    TRY(jacobian_record(&self->work, &self->preconditioner, NULL));
    problem->preconditioner = (linear_map){jacobian_apply_transposed, &self->preconditioner};
    return AJ_OK;
}

static aj_status solve_transposed(reversal *self, aj_array **y)
{
    job *work = &self->work;
    bound_trace bound[2];
    krylov_problem problem = implicit_problem(self->solve, self->operands, bound);
    self->matrix = self->moving = self->pullback = (jacobian){.call = bound[0], .point = self->x};
    self->preconditioner = (jacobian){.call = bound[1], .point = self->x};

    TRY(job_zeros_like(work, self->g, y));
    tangent_mode *scope = tangent_pause();
    aj_status status = transpose_problem(self, &problem, *y);
    if (status == AJ_OK)
        status = solve_for_derivative(work, self->solve, problem, self->g, *y);
    tangent_resume(scope);
    if (status != AJ_OK || !scope)
        return status;

    /* The tangent of a symmetric matrix need not be symmetric, so it takes the true transpose. A
     * function that is cut has none, and passes no tangent of its matrix. */
    aj_array *value = NULL;
    TRY(job_zeros_like(work, *y, &value));
    if (!state_of(self->solve)->function.is_cut) {
        TRY(jacobian_record(work, &self->moving, NULL));
        TRY(jacobian_apply_transposed(&self->moving, *y, value));
    } else {
        TRY(trace_apply(&bound[0], *y, value));
    }
    return add_tangent(work, self->solve, &problem, self->g, value, *y);
}

/* CG can converge on a matrix that is not symmetric, as when only the rows of fixed unknowns are
 * replaced. `pulled` is -A' y. */
static aj_status require_symmetry(reversal *self, aj_array *y, aj_array *pulled)
{
    job *work = &self->work;
    const type *three = NULL;
    aj_array *product = NULL;
    aj_array *sums = NULL;
    aj_array *report = NULL;
    TRY(type_of_vector(IR_F64, 3, &three));
    TRY(job_array(work, three, 1, &(int64_t){1}, true, &sums));
    TRY(job_report(work, NULL, &report));
    TRY(job_zeros_like(work, y, &product));
    TRY(trace_apply(&self->pullback.call, y, product));
    TRY(job_launch(work, &compare_with_transpose, y->layout.count,
                   OWN_ARGS(aj_arg_array(self->operands[BATCH_OFFSETS]), aj_arg_array(self->g),
                            aj_arg_array(product), aj_arg_array(pulled), aj_arg_array(sums))));
    TRY(job_launch(work, &judge_symmetry, 1,
                   OWN_ARGS(aj_arg_array(sums), aj_arg_float(precision_of(y->type->scalar)),
                            aj_arg_array(report))));
    return require_convergence(self->solve, report, OF_SYMMETRY);
}

static aj_status add_to_gradient(reversal *self, uint32_t operand, aj_array *flat)
{
    aj_array *gradient = self->gradients[operand];
    if (!gradient || !gradient->layout.count)
        return AJ_OK;
    TRY(job_shaped_like(&self->work, flat, gradient, &flat));
    return elements_add(gradient, flat);
}

static aj_status pull_back(reversal *self, aj_array *y)
{
    job *work = &self->work;
    const implicit_op *state = state_of(self->solve);
    jacobian *pullback = &self->pullback;
    TRY(jacobian_record(work, pullback, self->gradients));
    TRY(elements_subtract(pullback->seed, y));
    TRY(aj_tape_backward(pullback->tape, NULL, 0));
    if (state->is_linear && is_symmetric(state) && !state->function.is_cut) {
        tangent_mode *scope = tangent_pause();
        aj_status status = require_symmetry(self, y, pullback->pulled);
        tangent_resume(scope);
        TRY(status);
    }
    TRY(add_to_gradient(self, RIGHT_SIDE, y));
    if (!self->operands[BATCH_OFFSETS]->layout.count)
        return AJ_OK;

    aj_array *of_guess = NULL;
    TRY(job_zeros_like(work, y, &of_guess));
    TRY(elements_add(self->g, pullback->pulled));
    TRY(job_launch(work, &keep_unsolved, y->layout.count,
                   OWN_ARGS(aj_arg_array(self->operands[BATCH_OFFSETS]), aj_arg_array(self->g),
                            aj_arg_array(of_guess))));
    return add_to_gradient(self, SOLUTION, of_guess);
}

static aj_status find_gradients(reversal *self)
{
    const op *solve = self->solve;
    const trace *function = &state_of(solve)->function;
    aj_array *const *gradients = self->gradients;
    if (gradients[REPORT])
        TRY(elements_fill(gradients[REPORT], NULL));
    if (!gradients[SOLUTION] || !gradients[SOLUTION]->layout.count)
        return AJ_OK;
    TRY(job_flat_copy(&self->work, gradients[SOLUTION], &self->g));
    TRY(elements_fill(gradients[SOLUTION], NULL));

    bool is_wanted = gradients[RIGHT_SIDE] || solve->arrays[BATCH_OFFSETS]->layout.count;
    for (uint32_t i = function->first_operand; i < function->operand_end; i++)
        is_wanted |= gradients[i] != NULL;
    if (!is_wanted)
        return AJ_OK;
    aj_array *y = NULL;
    TRY(require_convergence(solve, self->operands[REPORT], OF_SOLUTION));
    TRY(job_flat_copy(&self->work, self->operands[SOLUTION], &self->x));
    TRY(solve_transposed(self, &y));
    return pull_back(self, y);
}

static aj_status reverse(const op *solve, aj_array *const *saved, aj_array *const *gradients)
{
    reversal self = {
        .work.device = solve->arrays[SOLUTION]->device, .solve = solve, .gradients = gradients};
    self.operands = (aj_array **)mem_alloc(solve->count * sizeof *self.operands);
    if (!self.operands)
        return AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < solve->count; i++)
        self.operands[i] = saved[i] ? saved[i] : solve->arrays[i];
    recorder *tape = recorder_pause();
    aj_status status = find_gradients(&self);
    aj_tape_release(self.matrix.tape);
    aj_tape_release(self.preconditioner.tape);
    aj_tape_release(self.moving.tape);
    aj_tape_release(self.pullback.tape);
    recorder_resume(tape);
    mem_free((void *)self.operands);
    return job_finish(&self.work, status);
}

/* ----------------------------------------------------------------------------------------- the op
 */

static void destroy(custom *self)
{
    implicit_op *state = (implicit_op *)self;
    if (state->root.release)
        state->root.release(state->root.context);
    trace_free(&state->function);
    trace_free(&state->preconditioner);
    mem_free(state->usage);
    mem_free(state);
}

implicit_op *implicit_new(const char *name)
{
    implicit_op *state = mem_alloc(sizeof *state);
    if (state)
        state->custom = (custom){1, name, .run = run, .destroy = destroy, .is_solve = true};
    return state;
}

static const char *refusal_of(const implicit_op *state)
{
    if (state->function.has_parameter)
        return "a launch in the function of a solve has a value with a gradient, such as a "
               "Parameter; pass it in an array";
    if (state->function.is_cut && !(state->is_linear && is_symmetric(state)))
        return "the gradient of a solve needs the adjoint of its function, but a launch there has "
               "record_tape=False or enable_backward=False";
    return NULL;
}

aj_status implicit_submit(implicit_op *state, linear_map function,
                          const aj_operator *preconditioner, operand_list *operands)
{
    const aj_array *x = operands->arrays[SOLUTION];
    TRY(trace_make(function.apply, function.context, x, operands, &state->function));
    if (operator_is_given(preconditioner))
        TRY(trace_make(apply_operator, (void *)preconditioner, x, operands,
                       &state->preconditioner));

    state->custom.usage = state->usage = mem_alloc(operands->count);
    if (!state->usage)
        return AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < operands->count; i++) {
        bool is_saved = i == BATCH_OFFSETS || i >= state->function.first_operand;
        state->usage[i] = USE_READ | (is_saved ? USE_SAVED_BEFORE : 0);
    }
    state->usage[SOLUTION] = USE_READ | USE_WRITE | USE_SAVED_AFTER;
    state->usage[REPORT] = USE_WRITE | USE_SAVED_AFTER;
    state->custom.refusal = refusal_of(state);
    state->custom.reverse = state->custom.refusal ? NULL : reverse;
    TRY(op_submit(&(op){OP_CUSTOM, operands->count, operands->arrays, {.custom = &state->custom}}));
    return state->function.untracked ? untracked_declare(x, state->function.untracked) : AJ_OK;
}
