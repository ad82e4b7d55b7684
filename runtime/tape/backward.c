/* Backward. Everything that can refuse, and all compiling, comes before a gradient is touched. */
#include <inttypes.h>

#include "runtime/kernel/binary.h"
#include "runtime/memory/stamp.h"
#include "runtime/op/capture.h"
#include "runtime/op/claims.h"
#include "runtime/op/elements.h"
#include "runtime/op/fusing.h"
#include "runtime/op/modes.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/mapped.h"
#include "runtime/tape/reverse.h"
#include "runtime/tape/stale_gradients.h"
#include "runtime/tape/tape.h"
#include "runtime/tape/zeros.h"
#include "support/abi.h"
#include "support/log.h"

/* An entry is dead if all that it wrote has a gradient that nobody seeds and no live entry adds
 * to, as with a diagnostic output. It costs nothing, and cannot refuse. */
static void mark_live(entry *step)
{
    bool writes = false;
    step->live = false;
    for (uint32_t i = 0; i < step->op.count; i++) {
        const operand *used = &step->operands[i];
        if (used->differentiated && used->written) {
            writes = true;
            step->live |= used->use->group->wanted;
        }
    }
    step->live |= !writes || (op_is_custom(&step->op) && step->op.as.custom->is_collective);
    for (uint32_t i = 0; step->live && i < step->op.count; i++) {
        if (step->operands[i].differentiated)
            step->operands[i].use->group->wanted = true;
    }
}

typedef struct {
    const aj_array *used;
    int64_t words;
    const kernel_info *info;
} pool_check;

static aj_status check_pool_has_room(void *payload)
{
    const pool_check *check = payload;
    const int64_t word = sizeof(uint32_t);
    int64_t used = 0;
    TRY(elements_read(check->used, &used));
    if (used <= check->words)
        return AJ_OK;
    return fail_at(
        AJ_ERR_GRADIENT, check->info->loc,
        "the values that kernel '%s' logs for its gradient did not fit in the tape's "
        "pool of %" PRId64
        " bytes, which cannot grow in a graph; raise the option log_pool_bytes to at least %" PRId64
        ", and record again",
        check->info->name, check->words * word, used * word);
}

/* In a graph, this is a step that comes before any that touches a gradient. */
static aj_status check_pool(const recording *work, const log_pool *pool)
{
    const entry *step = work->last;
    while (step && !(step->live && entry_has_adjoint(step) && step->as.launch.pool == pool))
        step = step->earlier;
    if (!step || !pool->capture)
        return AJ_OK;
    pool_check check = {pool->used, pool->words->layout.count, step->as.launch.kernel->info};
    TRY(capture_keep(pool->used));
    TRY(capture_keep_kernel(step->as.launch.kernel));
    return step_submit(NULL, check_pool_has_room, &check, sizeof check);
}

/* A GPU reports one fault for all the work that it had queued, so any launch before the report may
 * have failed too. */
static aj_status check_no_late_fault(const entry *step)
{
    if (!entry_has_adjoint(step))
        return AJ_OK;
    const launch_entry *launch = &step->as.launch;
    const aj_device *device = launch->call->spec.device;
    if (device->late_faults == launch->late_faults)
        return AJ_OK;
    const kernel_info *info = launch->kernel->info;
    return fail_at(AJ_ERR_GRADIENT, info->loc,
                   "%s reported a fault after kernel '%s' was recorded, so that launch may have "
                   "failed part of the way; mend the fault and record again",
                   aj_device_name(device), info->name);
}

/* Work from before this forward mode gave no tangents to its results, snapshots and log. */
static aj_status check_tangents_are_known(const entry *step)
{
    if (step->tangent_serial == tangent_serial() || !tangent_current())
        return AJ_OK;
    for (uint32_t i = 0; i < step->op.count; i++) {
        if (step->operands[i].use)
            TRY(tangent_refuse(step->operands[i].use->array,
                               "a tape that was recorded before this forward mode began",
                               "record or replay the tape inside it"));
    }
    return AJ_OK;
}

static aj_status check_and_request(const recording *work, build_queue *queue)
{
    if (work->faulted)
        return fail(AJ_ERR_GRADIENT,
                    "a recorded launch failed part of the way, so mend it and record again: %s",
                    work->refusal ? work->refusal : "");
    if (work->refusal)
        return fail(AJ_ERR_GRADIENT, "%s", work->refusal);
    if (work->graph && !work->graph->has_run && !capture_current())
        return fail(
            AJ_ERR_GRADIENT,
            "the tape was recorded in a graph that has not run; launch the graph before backward");
    bool is_of_earlier_round = false;
    for (entry *step = work->last; step; step = step->earlier) {
        is_of_earlier_round |= step == work->last_reversed && step != work->last;
        if (step->op.kind == OP_LAUNCH)
            step->as.launch.is_of_earlier_round = is_of_earlier_round;
        mark_live(step);
        if (!step->live)
            continue;
        TRY(check_no_late_fault(step));
        TRY(check_tangents_are_known(step));
        TRY(entry_check(step));
        TRY(entry_request(step, queue));
    }
    for (const log_pool *pool = work->pools; pool; pool = pool->next)
        TRY(check_pool(work, pool));
    return check_mapped_hashes(work);
}

static aj_status check_and_compile(const recording *work)
{
    build_queue queue = {0};
    aj_status status = check_and_request(work, &queue);
    if (status == AJ_OK)
        return build_queue_run(&queue);
    build_queue_discard(&queue);
    return status;
}

static void warn_disabled(const launch_entry *launch)
{
    const char *name = launch->kernel->info->name;
    const char *effect = "so no gradient flows through it and the gradients may be wrong";
    if (launch->disabled == DISABLED_BY_KERNEL)
        log_message(AJ_LOG_WARNING, "kernel '%s' has its own option enable_backward=False, %s",
                    name, effect);
    else if (launch->disabled == DISABLED_BY_MODULE)
        log_message(AJ_LOG_WARNING,
                    "kernel '%s' is in module '%s', which has the option enable_backward=False, %s",
                    name, launch->kernel->module->name, effect);
    else
        log_message(AJ_LOG_WARNING,
                    "kernel '%s' ran with the process-wide option enable_backward=False, %s", name,
                    effect);
}

/* Once for each kernel. */
static void warn_of_disabled_kernels(const recording *work)
{
    launch_entry *warned = NULL;
    for (entry *step = work->first; step; step = step->later) {
        launch_entry *launch = &step->as.launch;
        if (step->op.kind != OP_LAUNCH || !launch->disabled || launch->adopted)
            continue;
        const launch_entry *earlier = warned;
        while (earlier && earlier->kernel != launch->kernel)
            earlier = earlier->warned_before;
        if (earlier)
            continue;
        launch->warned_before = warned;
        warned = launch;
        warn_disabled(launch);
    }
}

/* Programs may seed some arrays that the tape never saw, but to seed only those is a mistake. */
static bool seeds_reach_nothing(const gradient_plan *plan)
{
    bool has_seed = false;
    for (size_t i = 0; i < plan->seed_count; i++) {
        if (plan->seeded[i]->group->recorded)
            return false;
        has_seed |= plan->seeded[i]->array->layout.count > 0;
    }
    return has_seed;
}

static aj_status reverse_entries(const recording *work)
{
    launch_group *group = mem_alloc(sizeof *group);
    aj_status status = group ? AJ_OK : AJ_ERR_MEMORY;
    for (const entry *step = work->last; step && status == AJ_OK; step = step->earlier) {
        if (!step->live)
            continue;
        if (entry_only_launches(step) && !tangent_current())
            fusing_begin(group);
        else
            status = fusing_end();
        zeros_before(step);
        if (status == AJ_OK)
            status = entry_reverse(step);
        zeros_after(step);
    }
    aj_status last = fusing_end();
    mem_free(group);
    return status == AJ_OK ? last : status;
}

static aj_status sweep(aj_tape *tape, gradient_plan *plan)
{
    zeros_begin(plan, tape);
    TRY(plan_start(plan, tape));
    zeros_started(plan);

    thread_modes.sweeps++;
    aj_status status =
        tape->work->history ? budget_reverse(tape->work) : reverse_entries(tape->work);
    thread_modes.sweeps--;
    TRY(status);
    TRY(plan_finish(plan));
    if (!thread_modes.sweeps)
        zeros_remember(plan);
    return AJ_OK;
}

static aj_status run_adjoints(aj_tape *tape, gradient_plan *plan)
{
    aj_status status = sweep(tape, plan);
    aj_status noted = stale_gradients_note(plan, tape);
    return status == AJ_OK ? noted : status;
}

/* Only the sweep can tell whether a gradient arrives at untracked values. If it refuses, every
 * gradient gets its old values back. */
static aj_status try_adjoints(aj_tape *tape, gradient_plan *plan)
{
    aj_array **before = (aj_array **)mem_alloc(plan->count * sizeof *before);
    aj_status status = before ? AJ_OK : AJ_ERR_MEMORY;
    for (size_t i = 0; i < plan->count && status == AJ_OK; i++) {
        const aj_array *own = plan->members[i]->own;
        if (own)
            status = elements_clone(own, own->device, &before[i]);
    }
    if (status == AJ_OK)
        status = sweep(tape, plan);
    for (size_t i = 0; before && i < plan->count; i++) {
        if (status != AJ_OK && before[i])
            (void)elements_copy(plan->members[i]->own, before[i]);
        aj_array_release(before[i]);
    }
    mem_free((void *)before);
    return status == AJ_OK ? stale_gradients_note(plan, tape) : status;
}

static aj_status run_plan(aj_tape *tape, gradient_plan *plan)
{
    recording *work = tape->work;
    TRY(check_and_compile(work));
    if (work->history)
        TRY(budget_check(work));
    TRY(stale_gradients_check(plan, tape));
    if (work->has_disabled)
        warn_of_disabled_kernels(work);
    else if (seeds_reach_nothing(plan))
        log_message(AJ_LOG_WARNING,
                    "the tape did not record the work that made the array to differentiate, so no "
                    "gradient flows from it; launch that work while the tape records, on the same "
                    "thread");

    TRY(work->has_untracked && !capture_current() ? try_adjoints(tape, plan)
                                                  : run_adjoints(tape, plan));
    /* Work that is only captured has not used the values up, unless they are captured with it. */
    if (!tape->is_recording && (!capture_current() || capture_current() == work->graph))
        set_needs_disposable(work, true);
    work->last_reversed = work->last;
    return AJ_OK;
}

static aj_status run_in_turn(aj_tape *tape, gradient_plan *plan)
{
    scratch room;
    turn own = {scratch_get(&room, plan->count * sizeof(claim)), plan->count, NULL};
    if (!own.claims)
        return AJ_ERR_MEMORY;
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        own.claims[i] = (claim){.memory = member->own ? member->own->buffer : NULL,
                                .only_adds = !member->group->written};
    }
    aj_status status = turn_begin(&own);
    if (status == AJ_OK) {
        status = run_plan(tape, plan);
        turn_end(&own);
    }
    scratch_free(&room);
    return status;
}

/* A tape that records on another thread may have written the array, and go on to use its gradient.
 */
static bool may_be_for_others(const use *member)
{
    return open_recordings && member->buffer && !member->buffer->active &&
           member->array->buffer->active_in;
}

static aj_status stamp_gradients(const gradient_plan *plan, bool is_recorded)
{
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->members[i]->own && (is_recorded || may_be_for_others(plan->members[i])))
            TRY(stamp_untracked(
                plan->members[i]->own,
                "a tape used a gradient that backward or an adjoint launch computed "
                "while it recorded, and no gradient flows through those; use hvp(), "
                "or grad() in a kernel, or stop_gradient() that gradient"));
    }
    return AJ_OK;
}

static aj_status backward(aj_tape *tape, const aj_seed *seeds, size_t count, bool is_recorded)
{
    TRY(settle_all_mapped_copies(tape->work));
    for (size_t i = 0; i < count; i++) {
        if (!seeds[i].array)
            return fail(AJ_ERR_ARGUMENT, "aj_tape_backward: a seed's array is NULL");
        TRY(admit_untracked(tape->work, seeds[i].array));
    }
    if (tape->work->history)
        TRY(budget_poll(tape->work, true));
    gradient_plan plan;
    aj_status status = plan_make(&plan, tape->work, seeds, count);
    if (status == AJ_OK)
        status = run_in_turn(tape, &plan);
    if (status == AJ_OK)
        status = stamp_gradients(&plan, is_recorded);
    plan_free(&plan);
    return status;
}

aj_status aj_tape_backward(aj_tape *tape, const aj_seed *seeds, size_t count)
{
    REQUIRE(tape);
    if (count)
        REQUIRE(seeds);
    TRY(tape_check_idle(tape));
    const aj_tape *outer = (aj_tape *)recorder_current();
    if (outer && outer->work->has_sources)
        return fail(AJ_ERR_GRADIENT,
                    "the function of a Hessian product cannot run a backward pass or an adjoint, "
                    "as no gradient flows through those; take the gradient in a kernel, by grad()");
    recorder *paused = tape_enter(tape);
    aj_status status = backward(tape, seeds, count, outer != NULL);
    tape_leave(tape, paused);
    return status;
}
