/* Replay: runs a tape's entries again into a new recording, which then takes the old one's place.
 * If that fails, the old one stays. */
#include "runtime/abi.h"
#include "runtime/elements.h"
#include "runtime/tape/recording.h"
#include "runtime/tape/tape.h"

static aj_status check_replayable(const recording *work)
{
    if (work->faulted)
        return fail(AJ_ERR_STATE,
                    "the tape cannot replay a launch that failed; record the work again");
    for (const entry *step = work->first; step; step = step->later) {
        if (step->kind == ENTRY_FUNC)
            return fail(AJ_ERR_STATE, "the tape cannot replay a step from record_func, whose "
                                      "forward work it does not know; record the work again");
        if (step->kind == ENTRY_EDIT)
            return fail(AJ_ERR_STATE, "the tape cannot replay a write made through a mapped view, "
                                      "such as NumPy's; record the work again");
    }
    return AJ_OK;
}

static aj_status replay_entry(aj_tape *tape, const entry *step)
{
    if (step->kind == ENTRY_LAUNCH) {
        call launch = step->as.launch.call;
        TRY(call_settle(&launch, launch.form->instance, NULL));
        return tape_launch(tape, &launch);
    }
    aj_array *target = step->operands[0].use->array;
    if (step->kind == ENTRY_COPY)
        return tape_copy(tape, target, step->operands[1].use->array);
    return tape_fill(tape, target, step->as.element);
}

static aj_status run_again(aj_tape *tape, const recording *old)
{
    for (const restore *first = old->restores; first; first = first->next) {
        TRY(before_write(first->bytes));
        TRY(first->copy ? elements_copy(first->bytes, first->copy)
                        : elements_fill(first->bytes, NULL));
    }
    for (const entry *step = old->first; step; step = step->later)
        TRY(replay_entry(tape, step));
    return settle_all_witnesses(tape->work);
}

static void inherit(recording *fresh, recording *old)
{
    fresh->replaying = false;
    fresh->restores = old->restores;
    fresh->copied_bytes = old->copied_bytes;
    old->restores = NULL;
    for (use *seen = fresh->uses; seen; seen = seen->next) {
        const use *before = use_find(old, seen->array);
        seen->leftover = before ? before->leftover : NULL;
    }
}

static aj_status replay(aj_tape *tape)
{
    recording *old = tape->work;
    recording *fresh = recording_new(old->serial);
    if (!fresh)
        return AJ_ERR_MEMORY;
    fresh->replaying = true;
    set_needs_disposable(old, true);

    tape->work = fresh;
    aj_status status = run_again(tape, old);
    if (status == AJ_OK)
        inherit(fresh, old);
    else
        tape->work = old;
    recording_free(status == AJ_OK ? old : fresh);
    return status;
}

aj_status aj_tape_replay(aj_tape *tape)
{
    REQUIRE(tape);
    TRY(tape_check_idle(tape));
    if (tape_current())
        return fail(AJ_ERR_STATE, "a tape cannot be replayed while one is recording");
    TRY(check_replayable(tape->work));
    aj_tape *paused = tape_enter(tape);
    aj_status status = replay(tape);
    tape_leave(tape, paused);
    return status;
}
