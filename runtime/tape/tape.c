/* A tape's life, and which tape each thread records on. */
#include "runtime/tape/tape.h"

#include "runtime/graph/capture.h"
#include "runtime/op/elements.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/stale_gradients.h"
#include "support/abi.h"
#include "support/thread_exit.h"

static _Thread_local aj_tape *current;

static uint64_t next_serial(void)
{
    static _Atomic uint64_t last;
    return ++last;
}

aj_status aj_tape_create(aj_tape **out)
{
    REQUIRE_OUT(out);
    aj_tape *tape = mem_alloc(sizeof *tape);
    if (tape)
        tape->work = recording_new(next_serial(), AJ_NO_BUDGET);
    if (!tape || !tape->work) {
        mem_free(tape);
        return AJ_ERR_MEMORY;
    }
    tape->references = 1;
    tape->budget = AJ_NO_BUDGET;
    *out = tape;
    return AJ_OK;
}

static void drop(aj_tape *tape)
{
    if (--tape->references)
        return;
    watches_clear(&tape->stale_gradients);
    dependencies_clear(&tape->objects);
    recording_free(tape->work);
    mem_free(tape);
}

static void stop_recording(void)
{
    aj_tape *tape = current;
    current = NULL;
    tape->is_recording = false;
    drop(tape);
}

/* A garbage collector may release a tape on another thread than the one that records on it. */
aj_tape *tape_current(void)
{
    aj_tape *tape = current;
    if (!tape || !tape->released)
        return tape;
    stop_recording();
    return NULL;
}

void aj_tape_release(aj_tape *tape)
{
    if (!tape)
        return;
    tape->released = true;
    drop(tape);
    (void)tape_current();
}

aj_status tape_check_idle(const aj_tape *tape)
{
    if (tape->busy)
        return fail(AJ_ERR_STATE, "the tape cannot be changed during its own backward or replay");
    if (tape->is_recording && tape != current)
        return fail(AJ_ERR_STATE, "the tape is recording on another thread; end it there first");
    if (tape->work->history && aj_is_forward())
        return fail(AJ_ERR_GRADIENT,
                    "a tape with a memory budget cannot be used in forward mode, as it keeps no "
                    "tangents of the states that it drops; use a tape without a budget");
    return AJ_OK;
}

aj_tape *tape_enter(aj_tape *tape)
{
    aj_tape *paused = current;
    current = NULL;
    tape->references++;
    tape->busy = true;
    return paused;
}

void tape_leave(aj_tape *tape, aj_tape *paused)
{
    if (current)
        stop_recording();
    current = paused;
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
    recording_free(tape->work);
    tape->work = fresh;
    tape->budget = bytes;
    return AJ_OK;
}

static void end_recording(void)
{
    if (tape_current())
        (void)aj_tape_end(current);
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
    current = tape;
    return AJ_OK;
}

aj_status aj_tape_end(aj_tape *tape)
{
    REQUIRE(tape);
    if (tape != current)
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
    TRY(before_backward_write(grad));
    return elements_fill(grad, NULL);
}

static aj_status zero_value_gradients(const launch_entry *launch)
{
    for (uint32_t i = 0; launch->call.value_grads && i < launch->kernel->info->param_count; i++)
        TRY(zero_gradient(launch->call.value_grads[i]));
    return AJ_OK;
}

aj_status aj_tape_zero(aj_tape *tape)
{
    REQUIRE(tape);
    TRY(tape_check_idle(tape));
    if (!capture_current())
        stale_gradients_forget(tape);
    if (tape->work->history)
        TRY(budget_poll(tape->work, false));
    for (const use *seen = tape->work->uses; seen; seen = seen->next) {
        aj_array *grad = array_gradient(seen->array);
        aj_status status = zero_gradient(grad);
        aj_array_release(grad);
        TRY(status);
    }
    for (const entry *step = tape->work->first; step; step = step->later) {
        if (step->kind == ENTRY_LAUNCH)
            TRY(zero_value_gradients(&step->as.launch));
    }
    return AJ_OK;
}

aj_status aj_tape_reset(aj_tape *tape)
{
    TRY(aj_tape_zero(tape));
    recording *fresh = recording_new(next_serial(), tape->budget);
    if (!fresh)
        return AJ_ERR_MEMORY;
    stale_gradients_forget(tape);
    dependencies_clear(&tape->objects);
    tape->backward_captured = false;
    recording *old = tape->work;
    tape->work = fresh;
    recording_free(old);
    return AJ_OK;
}

dependency_set *tape_dependencies(aj_tape *tape)
{
    return &tape->objects;
}

aj_array *aj_tape_array_at(const aj_tape *tape, size_t index)
{
    return tape && index < tape->work->listed_count ? tape->work->listed[index]->array : NULL;
}

aj_status tape_launch_adjoint(call *launch)
{
    aj_tape *tape = NULL;
    TRY(aj_tape_create(&tape));
    tape->by_hand = true;
    launch->flags = AJ_LAUNCH_ADJOINT;
    aj_status status = tape_launch(tape, launch);
    if (status == AJ_OK)
        status = aj_tape_backward(tape, NULL, 0);
    aj_tape_release(tape);
    return status;
}
