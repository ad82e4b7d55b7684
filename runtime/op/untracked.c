#include "runtime/op/untracked.h"

#include <stdio.h>

#include "runtime/memory/stamp.h"
#include "runtime/op/capture.h"
#include "support/memory.h"

enum {
    CAUSE_BYTES = 1024
};

static const char on_another_thread[] =
    "ran on another thread than the tape, and read arrays with gradients; launch it on the thread "
    "that records, or with record_tape=False";

static const char as_integers[] =
    "read floats that have a gradient through a view of integers, and what it wrote is used as "
    "floats; use views of floats, or stop_gradient() the result";

bool may_work_for_others(void)
{
    return any_mode_is_open() && !modes_name() && !thread_modes.callbacks;
}

bool others_may_differentiate(const aj_array *array)
{
    return array->grad || array->buffer->active_in || stamp_overlaps(array, 0);
}

/* A tape hears of it by a stamp instead. */
static aj_status tell_other_modes(const char *cause)
{
    paused_modes *paused = thread_modes.behind_trace;
    if (paused && !paused->untracked) {
        paused->untracked = mem_strdup(cause);
        if (!paused->untracked)
            return AJ_ERR_MEMORY;
    }
    if (tangent_current())
        return fail(AJ_ERR_GRADIENT, "%s", cause);
    if (recorder_current())
        return AJ_OK;
    for (aj_graph *graph = capture_current(); graph && !graph->untracked; graph = graph->parent) {
        graph->untracked = mem_strdup(cause);
        if (!graph->untracked)
            return AJ_ERR_MEMORY;
    }
    return AJ_OK;
}

aj_status untracked_declare(const aj_array *array, const char *cause)
{
    TRY(tell_other_modes(cause));
    bool is_for_others = open_recordings && may_work_for_others();
    return recorder_current() || is_for_others ? stamp_untracked(array, cause) : AJ_OK;
}

static aj_status stamp_written(const op *work, uint32_t index, const char *how)
{
    char cause[CAUSE_BYTES];
    if (work->kind == OP_LAUNCH) {
        const kernel_info *info = work->as.launch->prepared->typed->kernel->info;
        (void)snprintf(cause, sizeof cause, "%s:%u: kernel '%s' %s", info->loc->file,
                       info->loc->line, info->name, how);
    } else {
        (void)snprintf(cause, sizeof cause, "%s %s",
                       op_is_custom(work) ? work->as.custom->name : "a copy", how);
    }
    return stamp_untracked(work->arrays[index], cause);
}

/* `tape` is NULL for those of other threads. */
static bool is_lost_source(const aj_array *array, const recorder *tape)
{
    if (array->is_constant)
        return false;
    if (!tape)
        return others_may_differentiate(array);
    return !type_has_floats(array->type) && tape->calls->differentiates(tape, array);
}

bool is_cut_launch(const op *work, const recorder *tape)
{
    if (work->kind != OP_LAUNCH)
        return false;
    const launch_spec *spec = &work->as.launch->spec;
    return spec->unrecorded ||
           !(spec->settings.of[OPTION_ENABLE_BACKWARD] || (tape && tape->forces_backward));
}

/* A tape stamps them itself, once the launch has written them. */
static aj_status declare_results(const op *work, const char *cause)
{
    for (uint32_t i = 0; i < work->count; i++) {
        if (op_writes(work, i) && type_has_floats(work->arrays[i]->type))
            TRY(recorder_current() ? tell_other_modes(cause)
                                   : untracked_declare(work->arrays[i], cause));
    }
    return AJ_OK;
}

aj_status untracked_spread(const op *work, const recorder *tape)
{
    if (work->kind >= OP_COPY && work->kind <= OP_WRITE)
        stamp_clear(work->arrays[0]);
    if (is_cut_launch(work, tape))
        return AJ_OK;
    if (work->kind == OP_LAUNCH && work->as.launch->untracked)
        return declare_results(work, work->as.launch->untracked);
    if (!tape && (!open_recordings || thread_modes.callbacks))
        return AJ_OK;

    const aj_array *source = NULL;
    for (uint32_t i = 0; i < work->count; i++) {
        if (op_reads(work, i) && !op_writes(work, i) && is_lost_source(work->arrays[i], tape))
            source = work->arrays[i];
    }
    for (uint32_t i = 0; source && i < work->count; i++) {
        /* Floats that are computed from integers have no derivative by them. */
        if (op_writes(work, i) && !(tape && type_has_floats(work->arrays[i]->type)))
            TRY(stamp_written(work, i, tape ? as_integers : on_another_thread));
    }
    return AJ_OK;
}
