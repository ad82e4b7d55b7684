#include "runtime/op/untracked.h"

#include <stdio.h>

#include "runtime/memory/stamp.h"
#include "runtime/op/callback.h"
#include "runtime/op/capture.h"
#include "runtime/op/flows.h"
#include "support/memory.h"

enum {
    CAUSE_BYTES = 1024
};

static const char on_another_thread[] =
    "ran on another thread than the tape or forward mode, and used arrays with derivatives; launch "
    "it on that thread, or stop_gradient() what it reads";

static const char as_integers[] =
    "read floats that have a derivative through a view of integers, and what it wrote is used as "
    "floats; use views of floats, or stop_gradient() the result";

static const char in_callback[] = "read an array that the callback around it was not given";

static bool may_work_for_others(void)
{
    return (open_recordings || open_tangents) && !modes_name() && !thread_modes.callbacks;
}

static bool is_on_others_tape(const aj_array *array)
{
    return open_recordings &&
           (array->grad || array->buffer->active_in || stamp_overlaps(array, derivatives_began));
}

static bool others_may_differentiate(const aj_array *array)
{
    return is_on_others_tape(array) || array->buffer->shadows ||
           stamp_overlaps(array, derivatives_began);
}

bool is_differentiated_elsewhere(const aj_array *array)
{
    if (any_mode_is_open() && thread_modes.callback)
        return callback_hides(thread_modes.callback, array);
    return may_work_for_others() && others_may_differentiate(array);
}

static bool has_lost_tangent(const aj_array *array)
{
    uint64_t began = tangent_serial();
    return began && !array->is_constant && stamp_lost_tangent(array, began);
}

aj_status untracked_check_tangent(const aj_array *array)
{
    if (!has_lost_tangent(array) || !type_has_floats(array->type))
        return AJ_OK;
    char *cause = stamp_cause(array->buffer);
    aj_status status = cause ? fail(AJ_ERR_GRADIENT, "%s", cause) : AJ_ERR_MEMORY;
    mem_free(cause);
    return status;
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
    bool is_for_callback = thread_modes.callback && !recorder_current() && !tangent_current();
    if (is_for_callback || may_work_for_others() || !type_has_floats(array->type))
        return stamp_without_tangent(array, cause);
    TRY(tell_other_modes(cause));
    return recorder_current() ? stamp_untracked(array, cause) : AJ_OK;
}

static aj_status stamp_written(const op *work, uint32_t index, const char *how,
                               aj_status (*stamp)(const aj_array *, const char *))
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
    return stamp(work->arrays[index], cause);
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

aj_status untracked_check(const op *work, const recorder *tape)
{
    if (work->kind >= OP_COPY && work->kind <= OP_WRITE &&
        !(work->count > 1 && arrays_overlap(work->arrays[0], work->arrays[1])))
        stamp_clear(work->arrays[0]);
    bool is_unrecorded = work->kind == OP_LAUNCH && work->as.launch->spec.unrecorded;
    for (uint32_t i = 0; i < work->count && !is_unrecorded; i++) {
        if (op_reads(work, i))
            TRY(untracked_check_tangent(work->arrays[i]));
    }
    if (work->kind == OP_LAUNCH && work->as.launch->untracked && !is_cut_launch(work, tape))
        return declare_results(work, work->as.launch->untracked);
    return AJ_OK;
}

/* Forward mode follows a copy of integers, as it copies their shadow too. */
static aj_status holds_bits(const op *work, const aj_array *array, const recorder *tape, bool *out)
{
    *out = false;
    if (type_has_floats(array->type))
        return AJ_OK;
    *out = (tape && tape->calls->differentiates(tape, array)) || has_lost_tangent(array);
    if (*out || !tangent_current() || work->kind == OP_COPY)
        return AJ_OK;
    return tangent_current()->has_tangent(array, out);
}

/* Floats that are computed from integers have no derivative by them, unless by their bits. */
static aj_status spread_bits(const op *work, const aj_array *source)
{
    bool makes_floats = false;
    if (work->kind == OP_LAUNCH)
        TRY(call_reinterprets(work->as.launch, source, &makes_floats));
    for (uint32_t i = 0; i < work->count; i++) {
        if (op_writes(work, i) && (makes_floats || !type_has_floats(work->arrays[i]->type)))
            TRY(stamp_written(work, i, as_integers, stamp_without_tangent));
    }
    return AJ_OK;
}

static aj_status spread_from_bits(const op *work, const recorder *tape)
{
    for (uint32_t i = 0; i < work->count; i++) {
        const aj_array *array = work->arrays[i];
        bool is_source = false;
        if (op_reads(work, i) && !op_writes(work, i) && !array->is_constant)
            TRY(holds_bits(work, array, tape, &is_source));
        if (is_source)
            TRY(spread_bits(work, array));
    }
    return AJ_OK;
}

static aj_status spread_in_callback(const op *work)
{
    bool is_lost = false;
    for (uint32_t i = 0; i < work->count; i++) {
        const aj_array *array = work->arrays[i];
        is_lost |= op_reads(work, i) && !array->is_constant &&
                   callback_hides(thread_modes.callback, array);
    }
    for (uint32_t i = 0; i < work->count; i++) {
        if (!op_writes(work, i))
            continue;
        callback_owns(work->arrays[i]);
        if (is_lost)
            TRY(stamp_written(work, i, in_callback, stamp_without_tangent));
    }
    return AJ_OK;
}

/* An update in place is an optimiser's step, but leaves an old tangent behind. A thread in forward
 * mode follows its own tangents. */
static aj_status spread_for_others(const op *work)
{
    bool has_tangents = tangent_current() != NULL;
    bool is_lost = false;
    for (uint32_t i = 0; i < work->count && !is_cut_launch(work, NULL); i++) {
        const aj_array *array = work->arrays[i];
        is_lost |= op_reads(work, i) && !op_writes(work, i) && !array->is_constant &&
                   (has_tangents ? is_on_others_tape(array) : others_may_differentiate(array));
    }
    for (uint32_t i = 0; i < work->count; i++) {
        if (op_writes(work, i) && (is_lost || (!has_tangents && work->arrays[i]->buffer->shadows)))
            TRY(stamp_written(work, i, on_another_thread,
                              has_tangents ? stamp_untracked : stamp_without_tangent));
    }
    return AJ_OK;
}

aj_status untracked_spread(const op *work, const recorder *tape)
{
    if (thread_modes.callback)
        TRY(spread_in_callback(work));
    if (!tape && !thread_modes.callbacks && !capture_current() &&
        (open_recordings || open_tangents))
        TRY(spread_for_others(work));
    return (tape || tangent_current()) && !is_cut_launch(work, tape) ? spread_from_bits(work, tape)
                                                                     : AJ_OK;
}
