#include "runtime/library/solve/krylov.h"

#define KERNEL(name) static own_kernel name = OWN_KERNEL("krylov.aj", #name)

KERNEL(list_systems);
KERNEL(check_systems);
KERNEL(add_products);
KERNEL(add_magnitudes);
KERNEL(drop_guess);
KERNEL(take_residual);
KERNEL(judge);
KERNEL(write_report);
KERNEL(take_rho);
KERNEL(descend);
KERNEL(conjugate_step);
KERNEL(move_and_turn);
KERNEL(turn);
KERNEL(stabilise);
KERNEL(stabilised_step);
KERNEL(stabilised_turn);
KERNEL(start_basis);
KERNEL(extend_basis);
KERNEL(project);
KERNEL(remove_parts);
KERNEL(arnoldi_step);
KERNEL(find_weights);
KERNEL(combine_basis);
KERNEL(move);

enum {
    DENOMINATOR,
    SQUARES,
    RHO,
    OVERLAP,
    LENGTH,
    MAGNITUDE,
    UNUSED, /* takes the sum of a kernel that is launched for its other work */
    SUM_ROWS
};

enum {
    ROUNDS = 2,     /* of classical Gram-Schmidt, which then keeps the basis orthogonal */
    TABLE_EXTRA = 3 /* rows beside the Hessenberg matrix */
};

typedef struct {
    double tolerance;
    double absolute_tolerance;
    int32_t most_steps;
    int32_t cycle;
    bool has_whole_cycles;
    bool trusts_recurrence;
} rules;

typedef struct solver solver;

/* A cycle starts from the true residual in `r`. */
typedef struct {
    aj_status (*allocate)(solver *self);
    aj_status (*start)(solver *self);
    aj_status (*step)(solver *self);
    aj_status (*finish)(solver *self); /* may be NULL */
} method;

struct solver {
    job work;
    const krylov_problem *problem;
    const method *method;
    rules rules;
    int64_t length;
    int64_t systems;
    int64_t steps_issued;

    aj_arg batches;
    aj_array *courses;
    aj_array *sums;
    aj_array *sum[SUM_ROWS];
    aj_array *running; /* how many systems are */
    aj_array *cycling;
    aj_array *report;

    /* Without a preconditioner, a vector that it would write is the one that it would read. */
    aj_array *b, *x, *r, *z, *p, *q, *y, *t, *shadow;

    aj_array *basis;
    aj_array *tables;
    aj_array *parts;
    aj_array *round_parts[ROUNDS];
};

#define ARRAY aj_arg_array
#define RULES(self) aj_arg_value(NULL, &(self)->rules, sizeof(rules))
#define EACH_SYSTEM(self, kernel, ...) \
    job_launch(&(self)->work, &(kernel), (self)->systems, OWN_ARGS(__VA_ARGS__))
#define EACH_SCALAR(self, kernel, ...)                   \
    job_launch(&(self)->work, &(kernel), (self)->length, \
               OWN_ARGS((self)->batches, ARRAY((self)->courses), __VA_ARGS__))

static bool is_preconditioned(const solver *self)
{
    return self->problem->preconditioner.apply != NULL;
}

static aj_status multiply(const solver *self, aj_array *x, aj_array *y)
{
    return self->problem->matrix.apply(self->problem->matrix.context, x, y);
}

static aj_status precondition(const solver *self, aj_array *x, aj_array *y)
{
    const linear_map *map = &self->problem->preconditioner;
    return map->apply ? map->apply(map->context, x, y) : AJ_OK;
}

static aj_status add_dot(const solver *self, aj_array *a, aj_array *b, int row)
{
    return job_launch(&self->work, &add_products, self->length,
                      OWN_ARGS(self->batches, ARRAY(a), ARRAY(b), ARRAY(self->sum[row])));
}

static aj_status new_vector(solver *self, aj_array **out)
{
    return job_array(&self->work, self->b->type, 1, &self->length, true, out);
}

static aj_status new_preconditioned(solver *self, aj_array *source, aj_array **out)
{
    *out = source;
    return is_preconditioned(self) ? new_vector(self, out) : AJ_OK;
}

/* v -= alpha direction, and its squares go to that row. */
static aj_status go_down(solver *self, aj_array *direction, aj_array *v, int row)
{
    return EACH_SCALAR(self, descend, ARRAY(self->sum[DENOMINATOR]), ARRAY(direction), ARRAY(v),
                       ARRAY(self->sum[row]));
}

/* -------------------------------------------------------------------------- conjugate gradients */

static aj_status cg_allocate(solver *self)
{
    TRY(new_vector(self, &self->p));
    return new_preconditioned(self, self->r, &self->z);
}

static aj_status next_direction(solver *self)
{
    return EACH_SCALAR(self, move_and_turn, ARRAY(self->z), ARRAY(self->p), ARRAY(self->x));
}

static aj_status count_conjugate_step(solver *self, int rho_row)
{
    return EACH_SYSTEM(self, conjugate_step, RULES(self), aj_arg_int(rho_row), ARRAY(self->sums),
                       ARRAY(self->courses), ARRAY(self->cycling));
}

static aj_status cg_start(solver *self)
{
    if (is_preconditioned(self)) {
        TRY(precondition(self, self->r, self->z));
        TRY(add_dot(self, self->r, self->z, RHO));
        TRY(EACH_SYSTEM(self, take_rho, ARRAY(self->sums), ARRAY(self->courses)));
    }
    return next_direction(self);
}

static aj_status cg_step(solver *self)
{
    TRY(multiply(self, self->p, self->q));
    TRY(add_dot(self, self->p, self->q, DENOMINATOR));
    TRY(go_down(self, self->q, self->r, SQUARES));
    if (is_preconditioned(self)) {
        TRY(precondition(self, self->r, self->z));
        TRY(add_dot(self, self->r, self->z, RHO));
    }
    TRY(count_conjugate_step(self, is_preconditioned(self) ? RHO : SQUARES));
    return next_direction(self);
}

/* ---------------------------------------------------- conjugate residuals: t is A z, and q is A p
 */

static aj_status cr_allocate(solver *self)
{
    TRY(cg_allocate(self));
    TRY(new_vector(self, &self->t));
    return new_preconditioned(self, self->q, &self->y);
}

static aj_status cr_start(solver *self)
{
    TRY(precondition(self, self->r, self->z));
    TRY(multiply(self, self->z, self->t));
    TRY(add_dot(self, self->z, self->t, RHO));
    TRY(EACH_SYSTEM(self, take_rho, ARRAY(self->sums), ARRAY(self->courses)));
    TRY(next_direction(self));
    return EACH_SCALAR(self, turn, ARRAY(self->t), ARRAY(self->q));
}

static aj_status cr_step(solver *self)
{
    TRY(precondition(self, self->q, self->y));
    TRY(add_dot(self, self->q, self->y, DENOMINATOR));
    TRY(go_down(self, self->q, self->r, SQUARES));
    if (is_preconditioned(self))
        TRY(go_down(self, self->y, self->z, UNUSED));
    TRY(multiply(self, self->z, self->t));
    TRY(add_dot(self, self->z, self->t, RHO));
    TRY(count_conjugate_step(self, RHO));
    TRY(next_direction(self));
    return EACH_SCALAR(self, turn, ARRAY(self->t), ARRAY(self->q));
}

/* ------------------------------------------------------------------------------------- BiCGSTAB */

static aj_status bicgstab_allocate(solver *self)
{
    TRY(cg_allocate(self));
    TRY(new_vector(self, &self->t));
    TRY(new_vector(self, &self->shadow));
    return new_preconditioned(self, self->p, &self->y);
}

static aj_status bicgstab_start(solver *self)
{
    TRY(aj_array_copy(self->shadow, self->r));
    return EACH_SCALAR(self, turn, ARRAY(self->r), ARRAY(self->p));
}

static aj_status bicgstab_step(solver *self)
{
    aj_array *const *sum = self->sum;
    TRY(precondition(self, self->p, self->y));
    TRY(multiply(self, self->y, self->q));
    TRY(add_dot(self, self->shadow, self->q, DENOMINATOR));
    TRY(go_down(self, self->q, self->r, UNUSED));
    TRY(precondition(self, self->r, self->z));
    TRY(multiply(self, self->z, self->t));
    TRY(add_dot(self, self->t, self->r, OVERLAP));
    TRY(add_dot(self, self->t, self->t, LENGTH));
    TRY(EACH_SCALAR(self, stabilise, ARRAY(sum[DENOMINATOR]), ARRAY(sum[OVERLAP]),
                    ARRAY(sum[LENGTH]), ARRAY(self->shadow), ARRAY(self->y), ARRAY(self->z),
                    ARRAY(self->t), ARRAY(self->r), ARRAY(self->x), ARRAY(sum[SQUARES]),
                    ARRAY(sum[RHO])));
    TRY(EACH_SYSTEM(self, stabilised_step, RULES(self), ARRAY(self->sums), ARRAY(self->courses),
                    ARRAY(self->cycling)));
    return EACH_SCALAR(self, stabilised_turn, ARRAY(self->r), ARRAY(self->q), ARRAY(self->p));
}

/* ------------------------------------------------- GMRES: p is the newest vector of the basis */

static aj_status gmres_allocate(solver *self)
{
    job *work = &self->work;
    int64_t cycle = self->rules.cycle;
    int64_t courses = self->courses->layout.count;
    TRY(new_vector(self, &self->p));
    TRY(new_preconditioned(self, self->p, &self->z));
    TRY(job_array(work, self->b->type, 2, (int64_t[]){cycle, self->length}, false, &self->basis));
    TRY(job_scalars(work, IR_F64, 3, (int64_t[]){courses, cycle + TABLE_EXTRA, cycle + 1}, true,
                    &self->tables));
    TRY(job_scalars(work, IR_F64, 3, (int64_t[]){ROUNDS, cycle, courses}, true, &self->parts));
    const ir_array *parts = &self->parts->layout.view;
    for (int round = 0; round < ROUNDS; round++)
        TRY(job_view(work, self->parts, self->parts->type, round * parts->strides[0], 2,
                     parts->shape + 1, NULL, &self->round_parts[round]));
    return AJ_OK;
}

static aj_status gmres_start(solver *self)
{
    TRY(EACH_SYSTEM(self, start_basis, ARRAY(self->courses), ARRAY(self->tables)));
    return EACH_SCALAR(self, extend_basis, ARRAY(self->r), ARRAY(self->basis), ARRAY(self->p));
}

static aj_status gmres_step(solver *self)
{
    TRY(precondition(self, self->p, self->z));
    TRY(multiply(self, self->z, self->q));
    for (int round = 0; round < ROUNDS; round++) {
        aj_arg parts = ARRAY(self->round_parts[round]);
        TRY(own_launch_over(&project, self->work.device, 2, self->basis->layout.view.shape, 0,
                            OWN_ARGS(self->batches, ARRAY(self->courses), ARRAY(self->basis),
                                     ARRAY(self->q), parts)));
        TRY(EACH_SCALAR(self, remove_parts, ARRAY(self->basis), parts, ARRAY(self->q),
                        ARRAY(self->sum[round == ROUNDS - 1 ? SQUARES : UNUSED])));
    }
    TRY(EACH_SYSTEM(self, arnoldi_step, RULES(self), ARRAY(self->parts), ARRAY(self->sums),
                    ARRAY(self->tables), ARRAY(self->courses), ARRAY(self->cycling)));
    return EACH_SCALAR(self, extend_basis, ARRAY(self->q), ARRAY(self->basis), ARRAY(self->p));
}

static aj_status gmres_finish(solver *self)
{
    TRY(EACH_SYSTEM(self, find_weights, ARRAY(self->courses), ARRAY(self->tables)));
    TRY(EACH_SCALAR(self, combine_basis, ARRAY(self->basis), ARRAY(self->tables), ARRAY(self->p)));
    TRY(precondition(self, self->p, self->z));
    return EACH_SCALAR(self, move, ARRAY(self->z), ARRAY(self->x));
}

static const method methods[] = {
    [AJ_CG] = {cg_allocate, cg_start, cg_step, NULL},
    [AJ_CR] = {cr_allocate, cr_start, cr_step, NULL},
    [AJ_BICGSTAB] = {bicgstab_allocate, bicgstab_start, bicgstab_step, NULL},
    [AJ_GMRES] = {gmres_allocate, gmres_start, gmres_step, gmres_finish},
};

/* ------------------------------------------------------------------------------------- the loop */

static aj_status measure(solver *self, bool is_first)
{
    TRY(multiply(self, self->x, self->q));
    TRY(job_launch(&self->work, &take_residual, self->length,
                   OWN_ARGS(self->batches, aj_arg_int(self->systems), ARRAY(self->b),
                            ARRAY(self->q), ARRAY(self->r), ARRAY(self->sum[SQUARES]),
                            ARRAY(self->sum[LENGTH]))));
    return EACH_SYSTEM(self, judge, RULES(self), aj_arg_int(is_first), ARRAY(self->sums),
                       ARRAY(self->courses), ARRAY(self->running), ARRAY(self->cycling));
}

static aj_status report(solver *self)
{
    return EACH_SYSTEM(self, write_report, ARRAY(self->courses), ARRAY(self->report));
}

static aj_status tell_monitor(solver *self)
{
    const krylov_problem *problem = self->problem;
    if (!problem->monitor || (!aj_is_capturing() && self->steps_issued % problem->monitor_every))
        return AJ_OK;
    TRY(report(self));
    return problem->monitor(problem->context, self->report);
}

static aj_status issue_step(void *context)
{
    solver *self = context;
    TRY(self->method->step(self));
    self->steps_issued++;
    return tell_monitor(self);
}

static aj_status issue_cycle(void *context)
{
    solver *self = context;
    TRY(self->method->start(self));
    TRY(aj_while(self->cycling, issue_step, self));
    if (self->method->finish)
        TRY(self->method->finish(self));
    return self->rules.cycle ? measure(self, false) : AJ_OK;
}

static aj_status issue_loop(solver *self)
{
    return self->rules.cycle ? aj_while(self->running, issue_cycle, self) : issue_cycle(self);
}

static aj_status run_loop(solver *self)
{
    if (!self->problem->is_capturable || self->problem->monitor || aj_is_capturing())
        return issue_loop(self);
    aj_graph *graph = NULL;
    TRY(aj_capture_begin());
    aj_status status = issue_loop(self);
    aj_status ended = aj_capture_end(status == AJ_OK ? &graph : NULL);
    if (status == AJ_OK)
        status = ended == AJ_OK ? aj_graph_launch(graph) : ended;
    aj_graph_release(graph);
    return status;
}

/* -------------------------------------------------------------------------------------- setting up
 */

static int64_t count_systems(const aj_array *batch_offsets)
{
    return batch_offsets && batch_offsets->layout.count ? batch_offsets->layout.count - 1 : 1;
}

aj_status job_report(job *work, const aj_array *batch_offsets, aj_array **out)
{
    const type *element = NULL;
    TRY(type_of_vector(IR_F64, sizeof(system_report) / sizeof(double), &element));
    return job_array(work, element, 1, &(int64_t){count_systems(batch_offsets)}, true, out);
}

static rules rules_for(const krylov_limits *limits, int64_t length)
{
    rules made = {limits->tolerance, limits->absolute_tolerance, limits->most_steps,
                  .cycle = limits->restart};
    if (limits->method == AJ_BICGSTAB) { /* restarts only after a breakdown */
        made.cycle = INT32_MAX;
        made.trusts_recurrence = true;
    } else if (limits->method == AJ_GMRES) {
        made.cycle = length && length < made.cycle ? (int32_t)length : made.cycle;
    } else {
        made.has_whole_cycles = made.cycle > 0;
    }
    return made;
}

static aj_status find_systems(solver *self, int64_t *courses)
{
    static const bool none = false;
    aj_array *offsets = self->problem->batch_offsets;
    aj_array *batches = NULL;
    *courses = self->systems = count_systems(offsets);
    self->batches = aj_arg_value("bool", &none, sizeof none);
    if (!offsets || !offsets->layout.count)
        return AJ_OK;
    ++*courses;
    TRY(job_scalars(&self->work, IR_I32, 1, &self->length, false, &batches));
    self->batches = ARRAY(batches);
    TRY(EACH_SYSTEM(self, check_systems, ARRAY(offsets), aj_arg_int(self->length)));
    return job_launch(&self->work, &list_systems, self->length,
                      OWN_ARGS(ARRAY(offsets), ARRAY(batches)));
}

static aj_status allocate(solver *self)
{
    job *work = &self->work;
    int64_t courses = 0;
    TRY(find_systems(self, &courses));

    aj_kernel *kernel = NULL;
    const char *spelling = NULL;
    const type *array_of_courses = NULL;
    TRY(own_kernel_get(&write_report, &kernel));
    (void)aj_kernel_param_at(kernel, 0, &spelling);
    TRY(type_parse(spelling, &array_of_courses));
    TRY(job_array(work, array_of_courses->element, 1, &courses, true, &self->courses));

    TRY(job_scalars(work, IR_F64, 2, (int64_t[]){SUM_ROWS, courses}, true, &self->sums));
    for (int row = 0; row < SUM_ROWS; row++)
        TRY(job_view(work, self->sums, self->sums->type, row * self->sums->layout.view.strides[0],
                     1, &courses, NULL, &self->sum[row]));
    TRY(job_scalars(work, IR_I32, 1, &(int64_t){1}, true, &self->running));
    TRY(job_scalars(work, IR_I32, 1, &(int64_t){1}, true, &self->cycling));
    TRY(new_vector(self, &self->r));
    TRY(new_vector(self, &self->q));
    return self->method->allocate(self);
}

static aj_status solve(solver *self)
{
    TRY(allocate(self));
    aj_arg magnitudes = ARRAY(self->sum[MAGNITUDE]);
    TRY(job_launch(&self->work, &add_magnitudes, self->length,
                   OWN_ARGS(self->batches, ARRAY(self->b), magnitudes)));
    TRY(job_launch(&self->work, &drop_guess, self->length,
                   OWN_ARGS(self->batches, aj_arg_int(self->systems), magnitudes, ARRAY(self->x))));
    TRY(measure(self, true));
    TRY(tell_monitor(self));
    TRY(run_loop(self));
    return report(self);
}

aj_status krylov_solve(const krylov_problem *problem, aj_array *b, aj_array *x, aj_array *report)
{
    solver self = {.work.device = b->device,
                   .problem = problem,
                   .method = &methods[problem->limits.method],
                   .rules = rules_for(&problem->limits, b->layout.count),
                   .length = b->layout.count,
                   .report = report,
                   .b = b,
                   .x = x};
    return job_finish(&self.work, solve(&self));
}
