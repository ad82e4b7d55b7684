/* Recording a launch: finds its derivative, keeps what that will need, and runs it. */
#include <string.h>

#include "runtime/kernel/binary.h"
#include "runtime/memory/stamp.h"
#include "runtime/op/adjoint.h"
#include "runtime/op/capture.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/logs.h"
#include "runtime/tape/lone_adjoint.h"
#include "runtime/tape/tape.h"
#include "support/pool.h"

enum {
    LONGEST_GUESSED_ADJOINT = 1000 /* instructions */
};

static entry *launch_entry_new(const recording *work, const call *launch)
{
    call kept = *launch;
    if (work->has_sources)
        kept.value_grads = NULL;
    op made = op_of_call(&kept);
    entry *step = entry_new(&made);
    if (!step)
        return NULL;
    step->as.launch.call = step->op.as.launch;
    step->as.launch.kernel = launch->prepared->typed->kernel;
    step->as.launch.late_faults = launch->spec.device->late_faults;
    return step;
}

static backward_switch find_switch(const launch_entry *launch)
{
    if (launch->call->spec.settings.of[OPTION_ENABLE_BACKWARD])
        return BACKWARD_ENABLED;
    const option_level *own = &launch->kernel->options;
    const option_level *source = options_source(own, OPTION_ENABLE_BACKWARD);
    if (!source)
        return DISABLED_BY_PROCESS;
    return source == own ? DISABLED_BY_KERNEL : DISABLED_BY_MODULE;
}

static bool overwrites_gradient_path(const recording *work, const call *launch, uint32_t root)
{
    unsigned usage = launch->prepared->primal.fn->roots.items[root].usage;
    return call_writes(launch, root) && (usage & (IR_STORES | IR_ATOMICS)) &&
           is_active(work, launch->arrays[root]);
}

/* A launch that no gradient flows through still ends the path of each value that it overwrites. */
static aj_status choose_derivation(recording *work, entry *step, bool *differentiated)
{
    launch_entry *launch = &step->as.launch;
    const call *made = launch->call;
    bool unrecorded = made->flags & AJ_LAUNCH_UNRECORDED;
    bool cut = unrecorded || !made->spec.settings.of[OPTION_ENABLE_BACKWARD];
    bool has_path = made->value_grads != NULL;
    bool needs_adjoint = has_path && !cut;
    for (uint32_t i = 0; i < step->op.count; i++) {
        bool path = made->arrays[i] && has_gradient_path(work, made->arrays[i]);
        differentiated[i] = path && (!cut || overwrites_gradient_path(work, made, i));
        has_path |= path;
        needs_adjoint |= differentiated[i];
    }
    if (has_path && !unrecorded)
        launch->disabled = find_switch(launch);
    work->has_disabled |= launch->disabled != BACKWARD_ENABLED;
    if (needs_adjoint)
        TRY(call_differentiate(made, differentiated, cut, &launch->derivation));

    for (uint32_t i = 0; i < step->op.count; i++) {
        operand *used = &step->operands[i];
        if (made->arrays[i])
            TRY(use_get(work, made->arrays[i], &used->use));
        used->differentiated = used->use && differentiated[i];
        used->written = call_writes(made, i);
    }
    return AJ_OK;
}

/* A mapped array is copied for each launch that needs it, unless it still equals its last copy. Its
 * tangents may differ even then. */
static bool is_as_last_copied(const use *seen)
{
    const aj_array *array = seen->array;
    if (!array->buffer->maps || !seen->needed || !array->layout.dense ||
        !device_is_host(array->device) || capture_current() || seen->needed->capture ||
        aj_is_forward())
        return false;
    const aj_array *copy = seen->needed->copy;
    return copy && memcmp(copy->layout.view.data, array->layout.view.data,
                          layout_bytes(&array->layout)) == 0;
}

aj_status keep_values(recording *work, entry *step, uint32_t index, use *seen, const layout *part)
{
    if (!is_as_last_copied(seen))
        TRY(watch_add(&work->needs, seen->array, part, WATCH_KEEP, &seen->needed));
    step->kept[index].values = seen->needed;
    return AJ_OK;
}

static aj_status keep_roots(recording *work, entry *step, ir_root_role role, const row_span *read)
{
    launch_entry *launch = &step->as.launch;
    const ir_func *fn = launch->derivation->signature;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        if (root->role != role || !derivation_usage(launch->derivation, i))
            continue;
        use *seen = step->operands[role == IR_ROOT_ARGUMENT ? i : root->source].use;
        if (!seen || !seen->array->layout.count)
            continue;
        layout part = layout_of_rows(&seen->array->layout, read[i]);
        TRY(keep_values(work, step, i, seen, &part));
    }
    return AJ_OK;
}

aj_status announce_rows(const call *launch, const row_span *written, write_mask **masks)
{
    for (uint32_t i = 0; i < launch->prepared->primal.fn->roots.count; i++) {
        if (!call_writes(launch, i))
            continue;
        layout part = layout_of_rows(launch->layouts[i], written[i]);
        TRY(before_root_write(launch, i, &part, masks));
    }
    return AJ_OK;
}

/* `spans` has room for two per root. */
static aj_status run_and_keep(recording *work, entry *step, kernel_function *primal,
                              const layout **roots, row_span *spans)
{
    launch_entry *launch = &step->as.launch;
    const derivation *derived = launch->derivation;
    const launch_spec *spec = &launch->call->spec;
    size_t count = derived->signature->roots.count;
    row_span *read = spans;
    row_span *written = spans + count;
    for (size_t i = 0; i < 2 * count; i++)
        spans[i] = no_rows;
    TRY(footprint_add(derived->writes, spec, roots, written));
    for (uint32_t i = 0; i < derived->result.stage_count; i++)
        TRY(footprint_add(derived->reads[i], spec, roots, read));
    if (work->history)
        return budget_launch(work, step, roots, read);

    TRY(keep_roots(work, step, IR_ROOT_ARGUMENT, read));
    write_mask *masks = NULL;
    aj_status status = announce_rows(launch->call, written, &masks);
    if (status == AJ_OK)
        status = launch->pool ? run_into_pool(work, step, roots, written)
                              : function_run(primal, spec, roots);
    TRY(masks_end(masks, status));
    return keep_roots(work, step, IR_ROOT_AFTER, read);
}

/* While the primal function compiles, another core can compile the adjoint that backward will
 * most likely ask for. Both are done on return, so nothing runs behind the caller's back. One that
 * is long, and over three times the primal's length, is left to backward, which knows whether it is
 * needed and has other work for the cores. */
static aj_status compile_together(kernel_function *primal, const launch_entry *launch,
                                  const layout *const *roots)
{
    const launch_spec *spec = &launch->call->spec;
    derivation *derived = launch->derivation;
    build_queue queue = {0};
    aj_status status = function_expect(primal, spec, roots, false, &queue);
    if (queue.count && !is_interpreted(spec->device, &spec->settings) && pool_size() > 1) {
        for (uint32_t i = 0; i < derived->result.stage_count && status == AJ_OK; i++) {
            uint32_t length = derived->stages[i].fn->insts.count;
            if (length <= LONGEST_GUESSED_ADJOINT || length <= 3 * primal->fn->insts.count)
                status = function_expect(&derived->stages[i], spec, roots, true, &queue);
        }
    }
    if (status != AJ_OK)
        build_queue_discard(&queue);
    return status == AJ_OK ? build_queue_run(&queue) : status;
}

static aj_status run_with_roots(recording *work, entry *step, const layout **roots)
{
    launch_entry *launch = &step->as.launch;
    derivation *derived = launch->derivation;
    kernel_function *primal = &launch->call->prepared->primal;
    if (derived->result.recording) {
        primal = &derived->recording;
        TRY(work->history ? AJ_OK : make_logs(work, step, roots));
    }
    TRY(compile_together(primal, launch, roots));
    scratch room;
    row_span *spans = scratch_get(&room, 2 * sizeof *spans * derived->signature->roots.count);
    aj_status status = spans ? run_and_keep(work, step, primal, roots, spans) : AJ_ERR_MEMORY;
    scratch_free(&room);
    return status;
}

static aj_status run_primal(recording *work, entry *step)
{
    launch_entry *launch = &step->as.launch;
    const derivation *derived = launch->derivation;
    bool has_adjoint = derived && !derived->result.refusal;
    if (launch->call->flags & AJ_LAUNCH_ADJOINT)
        return has_adjoint ? lone_adjoint_prepare(work, step) : AJ_OK;
    if (!has_adjoint)
        return work->history ? budget_launch(work, step, NULL, NULL) : op_perform(&step->op);

    step->kept = mem_alloc(derived->signature->roots.count * sizeof *step->kept);
    if (!step->kept)
        return AJ_ERR_MEMORY;
    expected_roots expected;
    TRY(expect_roots(&expected, launch->call, derived));
    aj_status status = run_with_roots(work, step, expected.roots);
    scratch_free(&expected.room);
    return status;
}

static bool leaves_no_trace(const recording *work, const call *launch)
{
    if (!(launch->flags & AJ_LAUNCH_UNRECORDED))
        return false;
    for (uint32_t i = 0; i < launch->prepared->primal.fn->roots.count; i++) {
        if (call_writes(launch, i) && is_active(work, launch->arrays[i]))
            return false;
    }
    return true;
}

static aj_status run_unrecorded(const recording *work, const call *launch)
{
    op unrecorded = op_of_call(launch);
    TRY(op_perform(&unrecorded));
    for (uint32_t i = 0; i < launch->prepared->primal.fn->roots.count; i++) {
        if (call_writes(launch, i))
            accept_writes(work, launch->arrays[i]->buffer);
    }
    return AJ_OK;
}

/* After the launch, since a store would stop the gradient short of a mark that came before it. */
static aj_status admit_untracked_results(recording *work, const call *launch)
{
    for (uint32_t i = 0; i < launch->prepared->primal.fn->roots.count; i++) {
        if (!call_writes(launch, i) || !type_has_floats(launch->arrays[i]->type))
            continue;
        TRY(stamp_untracked(launch->arrays[i], launch->untracked));
        TRY(admit_untracked(work, launch->arrays[i]));
    }
    return AJ_OK;
}

aj_status record_launch(aj_tape *tape, const call *launch)
{
    call forced;
    if (tape->recorder.forces_backward) {
        forced = *launch;
        forced.spec.settings.of[OPTION_ENABLE_BACKWARD] = true;
        launch = &forced;
    }
    recording *work = tape->work;
    if (leaves_no_trace(work, launch))
        return run_unrecorded(work, launch);
    const ir_func *fn = launch->prepared->primal.fn;
    bool is_cut = launch->spec.unrecorded || !launch->spec.settings.of[OPTION_ENABLE_BACKWARD];
    for (uint32_t i = 0; i < fn->roots.count && !is_cut; i++) {
        if (launch->arrays[i] && fn->roots.items[i].usage)
            TRY(admit_untracked(work, launch->arrays[i]));
    }

    entry *step = launch_entry_new(work, launch);
    if (!step)
        return AJ_ERR_MEMORY;
    scratch room;
    bool *differentiated = scratch_get(&room, fn->roots.count);
    aj_status status =
        differentiated ? choose_derivation(work, step, differentiated) : AJ_ERR_MEMORY;
    scratch_free(&room);
    if (status == AJ_OK)
        status = entry_open(work, step);
    if (status == AJ_OK)
        status = run_primal(work, step);
    if ((status == AJ_ERR_FAULT || status == AJ_ERR_INTERRUPTED) && step->as.launch.derivation) {
        (void)keep_refusal(work); /* some of its threads may have written */
        work->faulted = true;
    }
    if (status != AJ_OK) {
        entry_free(step);
        return status;
    }
    work->launches += !(launch->flags & AJ_LAUNCH_UNRECORDED);
    TRY(entry_close(work, step));
    if (launch->flags & AJ_LAUNCH_ADJOINT && lone_adjoint_repeats(work, step))
        return record_launch(tape, launch);
    return launch->untracked && !is_cut ? admit_untracked_results(work, launch) : AJ_OK;
}
