/* aj_inject_fault(): one fault, or a campaign. Every run, with a fault or without, is of one binary
 * and on the caller's arrays, which are put back from copies in between. */
#include <inttypes.h>
#include <math.h>

#include "runtime/instrument/reference.h"
#include "runtime/instrument/subject.h"
#include "runtime/kernel/instrumented.h"
#include "runtime/op/barrier.h"
#include "runtime/op/elements.h"
#include "support/abi.h"
#include "support/log.h"

enum {
    BUDGET_FACTOR = 10, /* the default budget, by the most ops that a thread needs */
    BUDGET_MARGIN = 10000,
    WIDEST_RESULT = 64,
    NO_THREAD = -1
};

typedef struct {
    aj_fault_config config;
    aj_fault_visitor visit;
    void *context;
    call launch;
    arena memory;
    arena trial_memory;
    saved_arrays saved;
    bool must_restore; /* the arrays hold the results of a run that is not to be kept */

    instrumented_function *code;
    aj_array *tool_arrays[FLIP_ROOTS];
    int64_t threads;
    uint64_t *ops_before; /* each thread, and one past the last: the ops of the threads before it */
    uint64_t budget;
    const reference *expected;
} experiment;

/* What one run left. */
typedef struct {
    int64_t status[STATUS_CELLS];
    const char *fault; /* its message, or NULL */
} run_result;

static const char *kernel_name(const experiment *x)
{
    return x->launch.prepared->typed->kernel->info->name;
}

/* ----------------------------------------------------------------------------------------- runs */

static aj_status restore(experiment *x)
{
    if (x->must_restore)
        TRY(saved_restore(&x->saved));
    x->must_restore = false;
    return AJ_OK;
}

/* A GPU reports a fault late, and its tapes then distrust all that was queued before. But here
 * nothing else was. */
static aj_status launch_and_wait(experiment *x, const ir_bits *params)
{
    aj_device *device = x->launch.spec.device;
    TRY(instrumented_run(x->code, &x->launch.spec, x->launch.layouts, params, x->tool_arrays));
    aj_status status = aj_device_synchronize(device);
    if (status == AJ_ERR_FAULT)
        device->late_faults--;
    return status;
}

static run_result run(experiment *x, const aj_fault_trial *site, bool armed)
{
    const ir_bits params[FLIP_PARAMS] = {
        [FLIP_THREAD] = (ir_bits)site->thread,
        [FLIP_OP] = site->op,
        [FLIP_BIT] = site->bit,
        [FLIP_ARMED] = armed,
        [FLIP_BUDGET] = x->budget,
    };
    run_result result = {.fault = NULL};
    arena_free(&x->trial_memory);
    or_raise(restore(x));
    or_raise(elements_fill(x->tool_arrays[FLIP_STATUS], NULL));
    x->must_restore = true;
    aj_status status = launch_and_wait(x, params);
    if (status == AJ_ERR_FAULT)
        result.fault = arena_printf(&x->trial_memory, "%s", aj_last_error());
    else
        or_raise(status);
    or_raise(elements_read(x->tool_arrays[FLIP_STATUS], result.status));
    return result;
}

static run_result run_without_fault(experiment *x, const aj_fault_trial *site)
{
    run_result result = run(x, site, false);
    if (result.status[STATUS_HUNG])
        raise_error(AJ_ERR_ARGUMENT,
                    "kernel '%s' spends the op budget of %" PRIu64 " with no bit flipped; raise it",
                    kernel_name(x), x->budget);
    if (result.fault)
        raise_error(AJ_ERR_FAULT, "%s", result.fault);
    return result;
}

/* The instruction that the run reached as its site, or 0. */
static ir_value site_reached(const experiment *x, const run_result *result)
{
    int64_t site = result->status[STATUS_SITE];
    return site ? x->code->result.sites.items[site - 1].value : 0;
}

static uint32_t width_of(const experiment *x, ir_value site)
{
    ir_type scalar = ir_type_of(x->code->result.subject, site);
    return scalar == IR_BOOL ? 1 : (uint32_t)(8 * ir_type_size(scalar));
}

static aj_fault_outcome outcome_of(const experiment *x, const run_result *result)
{
    if (!site_reached(x, result))
        return AJ_OUTCOME_MISSED;
    if (result->fault)
        return result->status[STATUS_HUNG] ? AJ_OUTCOME_HUNG : AJ_OUTCOME_TRAPPED;
    return reference_holds(x->expected) ? AJ_OUTCOME_MASKED : AJ_OUTCOME_CORRUPTED;
}

static void run_trial(experiment *x, aj_fault_trial trial)
{
    run_result result = run(x, &trial, true);
    ir_value site = site_reached(x, &result);
    trial.size = sizeof trial;
    trial.outcome = outcome_of(x, &result);
    trial.message = result.fault ? result.fault : "";
    trial.site = (aj_op_site){.file = "", .source = "", .op = "", .type = ""};
    if (site) {
        trial.site = describe_site(&x->trial_memory, x->code->result.subject, site);
        trial.bit %= width_of(x, site);
    }
    x->visit(&trial, x->context);
}

/* ---------------------------------------------------------------------------------- preparation */

static void make_tools(experiment *x)
{
    const launch_spec *spec = &x->launch.spec;
    const int64_t cells = STATUS_CELLS;
    aj_array **arrays = x->tool_arrays;
    x->threads = thread_count(spec);
    or_raise(function_instrument(&x->launch.prepared->primal, TOOL_FLIP, &x->code));
    or_raise(array_of_scalars(spec->device, IR_I64, 1, &cells, false, &arrays[FLIP_STATUS]));
    or_raise(array_of_scalars(spec->device, IR_I64, 1, &x->threads, false, &arrays[FLIP_TOTALS]));
    or_raise(saved_take(&x->saved, &x->launch));
}

/* Runs without a fault, for the right results and each thread's count of ops. */
static void prepare(experiment *x)
{
    make_tools(x);
    x->budget = x->config.op_budget;
    if (!x->budget || x->budget > INT64_MAX)
        x->budget = INT64_MAX;
    run_without_fault(x, &(aj_fault_trial){.thread = NO_THREAD});
    x->expected = reference_take(&x->memory, &x->launch, x->config.tolerance);

    x->ops_before = NEW_ARRAY(&x->memory, uint64_t, (size_t)x->threads + 1);
    or_raise(elements_read(x->tool_arrays[FLIP_TOTALS], x->ops_before + 1));
    uint64_t most = 0;
    for (int64_t i = 1; i <= x->threads; i++) {
        most = x->ops_before[i] > most ? x->ops_before[i] : most;
        x->ops_before[i] += x->ops_before[i - 1];
    }
    if (!x->config.op_budget)
        x->budget = BUDGET_FACTOR * most + BUDGET_MARGIN;
}

/* Runs without a fault again, and gives the instruction at the site, or 0. */
static ir_value rehearse(experiment *x, const aj_fault_trial *site)
{
    run_result result = run_without_fault(x, site);
    if (!reference_holds(x->expected))
        log_message(
            AJ_LOG_WARNING,
            "the results of kernel '%s' differ from run to run with no bit flipped, so a "
            "harmless flip may count as a corruption; if that is rounding, give a tolerance",
            kernel_name(x));
    return site_reached(x, &result);
}

/* ------------------------------------------------------------------------------------ one fault */

static void check_site(experiment *x, const aj_fault_trial *site)
{
    if (site->thread < 0 || site->thread >= x->threads)
        raise_error(AJ_ERR_ARGUMENT, "there is no thread %" PRId64 " in a launch of %" PRId64,
                    site->thread, x->threads);
    uint64_t ops = x->ops_before[site->thread + 1] - x->ops_before[site->thread];
    if (site->op >= ops)
        raise_error(AJ_ERR_ARGUMENT,
                    "thread %" PRId64 " of kernel '%s' runs %" PRIu64
                    " ops with a result, numbered from 0, so it has no op %" PRIu64,
                    site->thread, kernel_name(x), ops, site->op);

    ir_value reached = rehearse(x, site);
    const ir_inst *inst = ir_at(x->code->result.subject, reached);
    if (reached && site->bit >= width_of(x, reached))
        raise_at(AJ_ERR_ARGUMENT, inst->loc,
                 "op %" PRIu64 " of thread %" PRId64 " is '%s', whose %s result has no bit %u",
                 site->op, site->thread, ir_ops[inst->op].name, ir_type_name(inst->type),
                 site->bit);
}

static void inject_one(void *context)
{
    experiment *x = context;
    aj_fault_trial site = {.thread = x->config.thread, .op = x->config.op, .bit = x->config.bit};
    prepare(x);
    check_site(x, &site);

    or_raise(restore(x));
    for (uint32_t i = 0; i < x->launch.prepared->primal.fn->roots.count; i++) {
        if (call_writes(&x->launch, i))
            or_raise(before_write(x->launch.arrays[i]));
    }
    run_trial(x, site);
    x->must_restore = false;
}

/* ----------------------------------------------------------------------------------- a campaign */

/* SplitMix64. Seeds are stored in users' scripts, so the sequence must not change. */
static uint64_t next_random(uint64_t *state)
{
    *state += 0x9E3779B97F4A7C15U;
    uint64_t mixed = (*state ^ (*state >> 30)) * 0xBF58476D1CE4E5B9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EBU;
    return mixed ^ (mixed >> 31);
}

/* Every op that the launch ran is as likely as any other. So is every bit of its result, since
 * each width divides the widest. */
static aj_fault_trial draw_site(const experiment *x, uint64_t *random)
{
    uint64_t drawn = next_random(random) % x->ops_before[x->threads];
    int64_t low = 0;
    int64_t high = x->threads;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (x->ops_before[middle] <= drawn)
            low = middle;
        else
            high = middle;
    }
    uint32_t bit = (uint32_t)(next_random(random) % WIDEST_RESULT);
    return (aj_fault_trial){.thread = low, .op = drawn - x->ops_before[low], .bit = bit};
}

static void run_campaign(void *context)
{
    experiment *x = context;
    prepare(x);
    if (!x->ops_before[x->threads])
        raise_error(AJ_ERR_ARGUMENT, "kernel '%s' runs no op with a result, so none can be flipped",
                    kernel_name(x));
    rehearse(x, &(aj_fault_trial){.thread = NO_THREAD});

    uint64_t random = x->config.seed;
    for (uint64_t i = 0; i < x->config.trials; i++) {
        aj_status status = x->config.proceed ? x->config.proceed(x->context) : AJ_OK;
        if (status != AJ_OK)
            raise_error(status, "the campaign was stopped after %" PRIu64 " of %" PRIu64 " trials",
                        i, x->config.trials);
        run_trial(x, draw_site(x, &random));
    }
}

/* -------------------------------------------------------------------------------------- the API */

static aj_status check_request(const experiment *x)
{
    if (x->launch.flags & AJ_LAUNCH_ADJOINT)
        return fail(AJ_ERR_UNSUPPORTED, "faults are injected into a kernel, not into its adjoint");
    if (call_is_empty(&x->launch))
        return fail(AJ_ERR_ARGUMENT, "a launch with no threads has no op to flip");
    if (!isfinite(x->config.tolerance) || x->config.tolerance < 0)
        return fail(AJ_ERR_ARGUMENT, "the tolerance must be finite, and not negative");
    return AJ_OK;
}

static aj_status conduct(experiment *x, void (*work)(void *), aj_kernel *kernel,
                         const aj_launch_config *config, const aj_arg *args, size_t count)
{
    scratch room;
    aj_status status =
        subject_bind(&x->launch, &room, kernel, config, args, count, "inject a fault");
    if (status == AJ_OK)
        status = check_request(x);
    if (status == AJ_OK)
        status = attempt(work, x);
    aj_status restored = restore(x);

    for (int i = 0; i < FLIP_ROOTS; i++)
        aj_array_release(x->tool_arrays[i]);
    saved_free(&x->saved);
    arena_free(&x->trial_memory);
    arena_free(&x->memory);
    call_unbind(&x->launch, &room);
    return restored == AJ_OK ? status : restored;
}

aj_status aj_inject_fault(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                          size_t count, const aj_fault_config *fault, aj_fault_visitor visit,
                          void *context)
{
    REQUIRE(kernel);
    REQUIRE(config);
    REQUIRE(fault);
    REQUIRE(visit);
    experiment x = {.visit = visit, .context = context};
    TRY(abi_read(&x.config, sizeof x.config, fault, "aj_fault_config"));
    return conduct(&x, x.config.trials ? run_campaign : inject_one, kernel, config, args, count);
}
