/* A tape's life, and which tape each thread records on. */
#include "runtime/tape/tape.h"

#include "runtime/memory/stamp.h"
#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/mapped.h"
#include "support/abi.h"
#include "support/thread_exit.h"

static aj_tape *tape_current(void)
{
    return (aj_tape *)recorder_current();
}

static void drop(aj_tape *tape)
{
    if (--tape->references)
        return;
    dependencies_clear(&tape->recorder.objects);
    recording_free(tape->work);
    mem_free(tape);
}

/* ---------------------------------------------------------------------- the tape as a recorder */

static void stop_recording(void)
{
    aj_tape *tape = (aj_tape *)thread_modes.tape;
    thread_modes.tape = NULL;
    open_modes--;
    open_recordings--;
    tape->is_recording = false;
    drop(tape);
}

static aj_status record(recorder *self, const op *work)
{
    return tape_record((aj_tape *)self, work);
}

/* Integers count if they lie over such floats. */
static bool differentiates(const recorder *self, const aj_array *array)
{
    const recording *work = ((const aj_tape *)self)->work;
    return (array->grad && !work->has_sources && array->buffer->holds_floats) ||
           is_active(work, array) || stamp_overlaps(array, work->began);
}

static aj_status note_map(recorder *self, const aj_array *array)
{
    return take_mapped_copies(((aj_tape *)self)->work, array);
}

static const recorder_calls calls = {record, differentiates, note_map, stop_recording};

/* ----------------------------------------------------------------------------------- its life */

recording *tape_exchange(aj_tape *tape, recording *work)
{
    recording *old = tape->work;
    tape->work = work;
    tape->recorder.serial = work->serial;
    tape->recorder.has_budget = work->history != NULL;
    return old;
}

aj_status aj_tape_create(aj_tape **out)
{
    REQUIRE_OUT(out);
    aj_tape *tape = mem_alloc(sizeof *tape);
    recording *work = tape ? recording_new(stamp_time(), AJ_NO_BUDGET) : NULL;
    if (!work) {
        mem_free(tape);
        return AJ_ERR_MEMORY;
    }
    tape_exchange(tape, work);
    tape->recorder.calls = &calls;
    tape->identity = work->serial;
    tape->handles = 1;
    tape->references = 1;
    tape->budget = AJ_NO_BUDGET;
    *out = tape;
    return AJ_OK;
}

aj_status tape_create_by_hand(aj_tape **out)
{
    TRY(aj_tape_create(out));
    (*out)->by_hand = true;
    return AJ_OK;
}

aj_tape *aj_tape_retain(aj_tape *tape)
{
    if (tape)
        tape->handles++;
    return tape;
}

void aj_tape_release(aj_tape *tape)
{
    if (!tape || --tape->handles)
        return;
    tape->recorder.released = true;
    drop(tape);
    (void)recorder_current();
}

aj_status tape_check_idle(const aj_tape *tape)
{
    if (tape->busy)
        return fail(AJ_ERR_STATE, "the tape cannot be changed during its own backward or replay");
    if (tape->is_recording && &tape->recorder != thread_modes.tape)
        return fail(AJ_ERR_STATE, "the tape is recording on another thread; end it there first");
    if (tape->work->history && aj_is_forward())
        return fail(AJ_ERR_GRADIENT,
                    "a tape with a memory budget cannot be used in forward mode, as it keeps no "
                    "tangents of the states that it drops; use a tape without a budget");
    return AJ_OK;
}

recorder *tape_enter(aj_tape *tape)
{
    tape->references++;
    tape->busy = true;
    return recorder_pause();
}

void tape_leave(aj_tape *tape, recorder *paused)
{
    recorder_resume(paused);
    tape->busy = false;
    drop(tape);
}

void set_needs_disposable(recording *work, bool disposable)
{
    if (disposable || work->needs_disposable)
        watches_set_mode(&work->needs, disposable ? WATCH_DISPOSABLE : WATCH_KEEP);
    if (work->history && disposable != work->needs_disposable)
        budget_set_disposable(work, disposable);
    work->needs_disposable = disposable;
}

aj_status aj_tape_set_memory_budget(aj_tape *tape, uint64_t bytes)
{
    REQUIRE(tape);
    TRY(tape_check_idle(tape));
    if (tape->is_recording || tape->work->uses || tape->work->first)
        return fail(AJ_ERR_STATE, "a memory budget can be set only while the tape is empty and not "
                                  "recording; reset it first");
    recording *fresh = recording_new(tape->work->serial, bytes);
    if (!fresh)
        return AJ_ERR_MEMORY;
    recording_free(tape_exchange(tape, fresh));
    tape->budget = bytes;
    return AJ_OK;
}

bool aj_is_recording(void)
{
    return tape_current() != NULL;
}

aj_status aj_tape_force_backward(aj_tape *tape, bool force)
{
    REQUIRE(tape);
    TRY(tape_check_idle(tape));
    tape->recorder.forces_backward = force;
    return AJ_OK;
}

static void end_recording(void)
{
    if (tape_current())
        (void)aj_tape_end(tape_current());
}

aj_status aj_tape_begin(aj_tape *tape)
{
    REQUIRE(tape);
    TRY(tape_check_idle(tape));
    if (tape_current())
        return fail(AJ_ERR_STATE, "a tape is already recording on this thread; end it first");
    static _Thread_local exit_hook hook = {.run = end_recording};
    TRY(at_thread_exit(&hook));
    set_needs_disposable(tape->work, false);
    tape->references++;
    tape->is_recording = true;
    tape->work->began = tape->work->began ? tape->work->began : stamp_time();
    thread_modes.tape = &tape->recorder;
    modes_open(&open_recordings, tape->work->began);
    return AJ_OK;
}

aj_status aj_tape_end(aj_tape *tape)
{
    REQUIRE(tape);
    if (&tape->recorder != thread_modes.tape)
        return fail(AJ_ERR_STATE, "the tape is not recording on this thread");
    aj_status status = settle_all_mapped_copies(tape->work);
    if (status == AJ_OK && tape->work->history)
        status = budget_poll(tape->work, true);
    stop_recording();
    return status;
}

static aj_status zero_gradient(aj_array *grad)
{
    if (!grad)
        return AJ_OK;
    TRY(before_zeroing(grad));
    return elements_fill(grad, NULL);
}

static aj_status zero_value_gradients(const launch_entry *launch)
{
    for (uint32_t i = 0; launch->call->value_grads && i < launch->kernel->info->param_count; i++)
        TRY(zero_gradient(launch->call->value_grads[i]));
    return AJ_OK;
}

aj_status aj_tape_zero(aj_tape *tape)
{
    REQUIRE(tape);
    TRY(tape_check_idle(tape));
    if (tape->work->history)
        TRY(budget_poll(tape->work, false));
    for (const use *seen = tape->work->uses; seen; seen = seen->next) {
        aj_array *grad = array_gradient(seen->array);
        aj_status status = zero_gradient(grad);
        aj_array_release(grad);
        TRY(status);
    }
    for (const entry *step = tape->work->first; step; step = step->later) {
        if (step->op.kind == OP_LAUNCH)
            TRY(zero_value_gradients(&step->as.launch));
    }
    return AJ_OK;
}

aj_status aj_tape_reset(aj_tape *tape)
{
    TRY(aj_tape_zero(tape));
    recording *fresh = recording_new(stamp_time(), tape->budget);
    if (!fresh)
        return AJ_ERR_MEMORY;
    dependencies_clear(&tape->recorder.objects);
    fresh->began = tape->is_recording ? stamp_time() : 0;
    recording_free(tape_exchange(tape, fresh));
    return AJ_OK;
}

aj_array *aj_tape_array_at(const aj_tape *tape, size_t index)
{
    return tape && index < tape->work->listed_count ? tape->work->listed[index]->array : NULL;
}

bool tape_ends_in(const aj_tape *tape, const aj_graph *graph)
{
    return tape->work->graph == graph && tape->work->last == tape->work->last_captured;
}

void tape_accept_writes(const aj_tape *tape, const aj_array *array)
{
    accept_writes(tape->work, array->buffer);
}

aj_status tape_launch_adjoint(call *launch)
{
    for (uint32_t i = 0; i < launch->prepared->primal.fn->roots.count; i++) {
        if (launch->arrays[i])
            TRY(array_follow_gradient(launch->arrays[i]));
        TRY(capture_keep(launch->arrays[i]));
    }
    aj_tape *tape = NULL;
    TRY(tape_create_by_hand(&tape));
    launch->flags = AJ_LAUNCH_ADJOINT;
    aj_status status = record_launch(tape, launch);
    if (status == AJ_OK)
        status = aj_tape_backward(tape, NULL, 0);
    aj_tape_release(tape);
    return status;
}
