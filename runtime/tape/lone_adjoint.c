#include "runtime/tape/lone_adjoint.h"

#include "runtime/op/adjoint.h"
#include "runtime/op/rehearsal.h"
#include "runtime/tape/logs.h"

/* With no primal work, nothing saves what the launch overwrites. */
static aj_status check_needs_no_tape(const launch_entry *launch)
{
    const derivation *derived = launch->derivation;
    const ir_func *primal = launch->call->prepared->primal.fn;
    const ir_root *roots = derived->signature->roots.items;
    bool needs_tape = derived->result.recording != NULL;
    for (uint32_t i = 0; i < derived->signature->roots.count; i++) {
        if (!derivation_usage(derived, i))
            continue;
        needs_tape |= roots[i].role == IR_ROOT_AFTER;
        for (uint32_t j = 0; roots[i].role == IR_ROOT_ARGUMENT && j < primal->roots.count; j++)
            needs_tape |= call_writes(launch->call, j) &&
                          derived->activity.facts[i].alias == derived->activity.facts[j].alias;
    }
    if (!needs_tape)
        return AJ_OK;
    const kernel_info *info = launch->kernel->info;
    return fail_at(AJ_ERR_GRADIENT, info->loc,
                   "the adjoint of kernel '%s' needs values that the kernel overwrites, so it "
                   "cannot be launched alone; record the launch on a tape",
                   info->name);
}

static bool compares(const derivation *derived, uint32_t root_count)
{
    for (uint32_t i = 0; i < root_count; i++) {
        if (derived->activity.facts[i].stores_meet)
            return true;
    }
    return false;
}

/* Takes the derivation that a recorded launch would have, if that compares stores. */
static aj_status derive_for_meetings(entry *step)
{
    launch_entry *launch = &step->as.launch;
    call recorded = *launch->call;
    recorded.flags = 0;
    scratch room;
    bool *differentiated = scratch_get(&room, step->op.count);
    if (!differentiated)
        return AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < step->op.count; i++)
        differentiated[i] = step->operands[i].differentiated;
    derivation *derived = NULL;
    aj_status status =
        call_differentiate(&recorded, differentiated, launch->derivation->activity.cut, &derived);
    scratch_free(&room);
    TRY(status);
    if (compares(derived, step->op.count))
        launch->derivation = derived;
    return AJ_OK;
}

static aj_status rehearse_into(recording *work, entry *step, const layout **roots, binding *copies)
{
    launch_entry *launch = &step->as.launch;
    derivation *derived = launch->derivation;
    const call *made = launch->call;
    kernel_function *primal = &made->prepared->primal;
    TRY(bind_for_rehearsal(primal->fn, made->spec.device, made->layouts, derived->activity.facts,
                           copies));
    for (uint32_t i = 0; i < step->op.count; i++)
        roots[i] = &copies[i].layout;
    if (derived->result.recording)
        TRY(make_logs(work, step, roots));
    TRY(launch->pool ? run_into_pool(work, step, roots, NULL)
                     : function_run(derived->result.recording ? &derived->recording : primal,
                                    &made->spec, roots));

    for (uint32_t i = 0; i < derived->signature->roots.count && !work->launches; i++) {
        const ir_root *root = &derived->signature->roots.items[i];
        if (root->role != IR_ROOT_AFTER || !copies[root->source].temporary)
            continue;
        const binding *copy = &copies[root->source];
        aj_array *after = NULL;
        TRY(array_in(copy->temporary->buffer, root->element, &copy->layout, &after));
        aj_status status =
            watch_add(&work->needs, after, &after->layout, WATCH_KEEP, &step->kept[i].values);
        aj_array_release(after);
        TRY(status);
    }
    return AJ_OK;
}

static aj_status rehearse(recording *work, entry *step)
{
    expected_roots expected;
    TRY(expect_roots(&expected, step->as.launch.call, step->as.launch.derivation));
    binding *copies = mem_alloc(step->op.count * sizeof *copies);
    aj_status status = copies ? rehearse_into(work, step, expected.roots, copies) : AJ_ERR_MEMORY;
    for (uint32_t i = 0; copies && i < step->op.count; i++)
        aj_array_release(copies[i].temporary);
    mem_free(copies);
    scratch_free(&expected.room);
    return status;
}

aj_status lone_adjoint_prepare(recording *work, entry *step)
{
    const launch_entry *launch = &step->as.launch;
    TRY(check_needs_no_tape(launch));
    const ownership_test *ownership = NULL;
    TRY(ownership_test_get(launch->call->prepared, &ownership));
    if (ownership->doubtful)
        TRY(derive_for_meetings(step));
    const derivation *derived = launch->derivation;
    step->kept = mem_alloc(derived->signature->roots.count * sizeof *step->kept);
    if (!step->kept)
        return AJ_ERR_MEMORY;
    bool is_first = !work->launches;
    bool rehearses = compares(derived, step->op.count) && (is_first || derived->result.recording);
    return rehearses && !derived->result.refusal ? rehearse(work, step) : AJ_OK;
}

/* Only the adjoint of a plain store leaves no gradient for a second run to take again. */
bool lone_adjoint_repeats(const recording *work, const entry *step)
{
    const launch_entry *launch = &step->as.launch;
    if (work->launches != 1 || !launch->derivation || !compares(launch->derivation, step->op.count))
        return false;
    const ir_root *roots = launch->call->prepared->primal.fn->roots.items;
    const ir_facts *facts = launch->derivation->activity.facts;
    for (uint32_t i = 0; i < step->op.count; i++) {
        if (!call_writes(launch->call, i) || !facts[i].differentiated)
            continue;
        bool is_only_stored = !launch->call->arrays[i]->retain_grad;
        for (uint32_t k = 0; k < step->op.count; k++)
            is_only_stored &= facts[k].alias != facts[i].alias || !(roots[k].usage & ~IR_STORES);
        if (!is_only_stored)
            return false;
    }
    return true;
}
