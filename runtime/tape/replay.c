/* Replay: runs a tape's entries again into a new recording, which then takes the old one's place.
 * If that fails, the old one stays. */
#include "runtime/memory/stamp.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/mapped.h"
#include "runtime/tape/pattern.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"

static aj_status check_replayable(const recording *work)
{
    if (work->faulted)
        return fail(AJ_ERR_STATE,
                    "the tape cannot replay a launch that failed; record the work again");
    if (budget_has_given_up(work))
        return fail(AJ_ERR_STATE, "the tape cannot replay, since its memory budget is too small; "
                                  "backward names one that is enough");
    for (const entry *step = work->first; step; step = step->later) {
        if (op_is_custom(&step->op) && !step->op.as.custom->run)
            return fail(AJ_ERR_STATE, "the tape cannot replay a step from record_func, whose "
                                      "forward work it does not know; use a custom op instead");
        if (step->op.kind == OP_UNTRACKED)
            return fail(AJ_ERR_STATE, "the tape cannot replay: %s", step->as.untracked);
        if (step->op.kind == OP_EDIT)
            return fail(AJ_ERR_STATE, "the tape cannot replay a write made through a mapped view, "
                                      "such as NumPy's; record the work again");
    }
    return AJ_OK;
}

static aj_status restore_first_contents(const buffer_use *seen, aj_array *bytes)
{
    TRY(before_write(bytes));
    TRY(buffer_settle(bytes->buffer));
    if (seen->starts_as_pattern)
        return pattern_write(seen->buffer, 0, bytes->layout.view.data, bytes->buffer->bytes);
    return seen->first_copy ? elements_copy(bytes, seen->first_copy) : elements_fill(bytes, NULL);
}

static aj_status restore_buffers(const recording *old)
{
    for (const buffer_use *seen = old->buffer_list; seen; seen = seen->next) {
        if (!seen->restores || budget_has_emptied(seen))
            continue;
        aj_array *bytes = NULL;
        TRY(array_of_buffer(seen->buffer, &bytes));
        aj_status status = restore_first_contents(seen, bytes);
        aj_array_release(bytes);
        TRY(status);
    }
    return AJ_OK;
}

/* A buffer that a budget has emptied is made anew, from its first entry to its last. */
static aj_status make_stand_in(buffer_use *seen)
{
    const buffer *model = seen->buffer;
    int64_t bytes = (int64_t)model->bytes;
    TRY(array_of_scalars(model->device, IR_U8, 1, &bytes, model->born_zero, &seen->stand_in));
    seen->stand_in->buffer->born_in = model->born_in;
    if (seen->starts_as_pattern)
        return pattern_inherit(seen->stand_in->buffer, model);
    return seen->first_copy ? restore_first_contents(seen, seen->stand_in) : AJ_OK;
}

/* The caller releases the array, which is NULL if none was given. */
static aj_status find_array(use *seen, aj_array **out)
{
    if (!seen || !budget_has_emptied(seen->buffer)) {
        *out = seen ? aj_array_retain(seen->array) : NULL;
        return AJ_OK;
    }
    buffer_use *emptied = seen->buffer;
    if (!emptied->stand_in)
        TRY(make_stand_in(emptied));
    if (!seen->stand_in) {
        const aj_array *model = seen->array;
        buffer *memory = emptied->stand_in->buffer;
        uintptr_t offset = (uintptr_t)model->layout.view.data - emptied->unreal_start;
        layout where = layout_moved(&model->layout, (void *)((uintptr_t)memory->memory + offset));
        TRY(array_in(memory, model->type, &where, &seen->stand_in));
    }
    *out = aj_array_retain(seen->stand_in);
    return AJ_OK;
}

static void release_stand_ins(buffer_use *seen)
{
    for (use *each = seen->uses; each && seen->stand_in; each = each->next_in_buffer) {
        aj_array_release(each->stand_in);
        each->stand_in = NULL;
    }
    aj_array_release(seen->stand_in);
    seen->stand_in = NULL;
}

static aj_status replay_launch(aj_tape *tape, const entry *step, aj_array **arrays)
{
    const layout **layouts = (const layout **)(arrays + step->op.count);
    for (uint32_t i = 0; i < step->op.count; i++)
        layouts[i] = layout_of(arrays[i]);
    call launch = *step->op.as.launch;
    launch.arrays = arrays;
    launch.layouts = layouts;
    TRY(call_settle(&launch, launch.prepared->typed, NULL));
    return record_launch(tape, &launch);
}

/* `arrays` has room for the op's, and then for their layouts. */
static aj_status replay_on(aj_tape *tape, const entry *step, aj_array **arrays)
{
    for (uint32_t i = 0; i < step->op.count; i++)
        TRY(find_array(step->operands[i].use, &arrays[i]));
    op again = step->op;
    again.arrays = arrays;
    return again.kind == OP_LAUNCH ? replay_launch(tape, step, arrays) : tape_record(tape, &again);
}

static aj_status replay_entry(aj_tape *tape, const entry *step)
{
    aj_array **arrays = (aj_array **)mem_alloc(2 * sizeof *arrays * step->op.count);
    if (!arrays)
        return AJ_ERR_MEMORY;
    aj_status status = replay_on(tape, step, arrays);
    for (uint32_t i = 0; i < step->op.count; i++) {
        const use *seen = step->operands[i].use;
        aj_array_release(arrays[i]);
        if (seen && seen->buffer->last_entry == step)
            release_stand_ins(seen->buffer);
    }
    mem_free((void *)arrays);
    return status;
}

static aj_status run_again(aj_tape *tape, const recording *old)
{
    TRY(restore_buffers(old));
    for (const entry *step = old->first; step; step = step->later)
        TRY(replay_entry(tape, step));
    return settle_all_mapped_copies(tape->work);
}

static aj_status replay(aj_tape *tape)
{
    recording *old = tape->work;
    recording *fresh = recording_new(old->serial, tape->budget);
    if (!fresh)
        return AJ_ERR_MEMORY;
    fresh->replayed = old;
    fresh->began = stamp_time();
    fresh->uploaded_bytes = old->uploaded_bytes;
    set_needs_disposable(old, true);
    if (old->history)
        budget_drop_spare(old);

    tape_exchange(tape, fresh);
    aj_status status = run_again(tape, old);
    for (buffer_use *seen = old->buffer_list; seen; seen = seen->next)
        release_stand_ins(seen);
    fresh->replayed = NULL;
    recording_free(status == AJ_OK ? old : tape_exchange(tape, old));
    return status == AJ_OK && fresh->history ? budget_poll(fresh, true) : status;
}

aj_status aj_tape_replay(aj_tape *tape)
{
    REQUIRE(tape);
    TRY(tape_check_idle(tape));
    if (recorder_current())
        return fail(AJ_ERR_STATE, "a tape cannot be replayed while one is recording");
    TRY(check_replayable(tape->work));
    TRY(dependencies_check(&tape->recorder.objects, "the tape cannot replay"));
    recorder *paused = tape_enter(tape);
    aj_status status = replay(tape);
    tape_leave(tape, paused);
    return status;
}
