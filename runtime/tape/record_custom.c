/* Recording custom ops, whose derivative is their own. */
#include "runtime/memory/stamp.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/cut_writes.h"
#include "runtime/tape/mapped.h"
#include "runtime/tape/tape.h"
#include "support/log.h"

static aj_status set_operands(recording *work, entry *step)
{
    const op *made = &step->op;
    const custom *state = made->as.custom;
    bool takes_gradient = state->is_collective || (state->refusal && made->kind != OP_CUSTOM);
    for (uint32_t i = 0; i < made->count; i++)
        takes_gradient |= op_reads(made, i) && has_gradient_path(work, made->arrays[i]);
    for (uint32_t i = 0; i < made->count; i++) {
        operand *used = &step->operands[i];
        aj_array *array = made->arrays[i];
        used->written = op_writes(made, i);
        bool is_lent = state->is_collective || (used->written && takes_gradient);
        used->differentiated =
            has_gradient_path(work, array) || (is_lent && type_has_floats(array->type));
        TRY(use_get(work, array, &used->use));
    }
    step->kept = mem_alloc(made->count * sizeof *step->kept);
    return step->kept ? AJ_OK : AJ_ERR_MEMORY;
}

static aj_status keep_saved(recording *work, entry *step, unsigned when)
{
    bool is_differentiated = false;
    for (uint32_t i = 0; i < step->op.count; i++)
        is_differentiated |= step->operands[i].differentiated;
    for (uint32_t i = 0; i < step->op.count && is_differentiated && !work->history; i++) {
        use *seen = step->operands[i].use;
        if ((step->op.as.custom->usage[i] & when) && seen->array->layout.count)
            TRY(keep_values(work, step, i, seen, &seen->array->layout));
    }
    return AJ_OK;
}

static aj_status run_custom(recording *work, entry *step)
{
    TRY(set_operands(work, step));
    TRY(entry_open(work, step));
    work->has_untracked |= step->op.as.custom->is_solve; /* so that its refusal is undone too */
    if (work->history)
        TRY(budget_before_custom(work, step));
    TRY(keep_saved(work, step, USE_SAVED_BEFORE));
    aj_status status = op_perform(&step->op);
    if (status != AJ_OK) {
        (void)keep_refusal(work); /* it may have written */
        work->faulted = true;
        return status;
    }
    for (uint32_t i = 0; i < step->op.count; i++) {
        if (op_writes(&step->op, i))
            accept_writes(work, step->op.arrays[i]->buffer); /* also those through a map */
    }
    return keep_saved(work, step, USE_SAVED_AFTER);
}

static aj_status record_as_it_is(recording *work, const op *custom_op)
{
    for (uint32_t i = 0; i < custom_op->count; i++) {
        if (op_writes(custom_op, i) && custom_op->kind == OP_CUSTOM)
            stamp_clear(custom_op->arrays[i]);
    }
    entry *step = entry_new(custom_op);
    if (!step)
        return AJ_ERR_MEMORY;
    aj_status status = run_custom(work, step);
    if (status != AJ_OK) {
        entry_free(step);
        return status;
    }
    TRY(entry_close(work, step));
    for (uint32_t i = 0; i < custom_op->count; i++) {
        if (op_writes(custom_op, i) && custom_op->kind == OP_CUSTOM)
            TRY(admit_untracked(work, custom_op->arrays[i]));
    }
    return AJ_OK;
}

static bool writes_part_of_buffer(const op *work, uint32_t index)
{
    const aj_array *array = work->arrays[index];
    return op_writes(work, index) && array->layout.count &&
           layout_bytes(&array->layout) < array->buffer->high - array->buffer->low;
}

static aj_status record_through(recording *work, const op *custom_op, aj_array **arrays)
{
    for (uint32_t i = 0; i < custom_op->count; i++) {
        aj_array *given = custom_op->arrays[i];
        if (writes_part_of_buffer(custom_op, i))
            TRY(array_like(given, given->device, false, &arrays[i]));
        else
            arrays[i] = aj_array_retain(given);
    }
    op moved = *custom_op;
    moved.arrays = arrays;
    TRY(record_as_it_is(work, &moved));
    for (uint32_t i = 0; i < custom_op->count; i++) {
        aj_array *pair[] = {custom_op->arrays[i], arrays[i]};
        if (pair[0] != pair[1])
            TRY(record_transfer(work, &(op){OP_COPY, 2, pair, {NULL}}));
    }
    return AJ_OK;
}

/* A budget keeps what it cannot compute again, along with all that lies in one piece with it. So
 * the op writes to arrays of their own, which are then copied. */
aj_status record_custom(recording *work, const op *custom_op)
{
    if (!work->history || custom_op->kind != OP_CUSTOM || custom_op->as.custom->is_solve)
        return record_as_it_is(work, custom_op);
    aj_array **arrays = (aj_array **)mem_alloc(custom_op->count * sizeof *arrays);
    aj_status status = arrays ? record_through(work, custom_op, arrays) : AJ_ERR_MEMORY;
    for (uint32_t i = 0; arrays && i < custom_op->count; i++)
        aj_array_release(arrays[i]);
    mem_free((void *)arrays);
    return status;
}

/* ------------------------------------------------------------------- work that is already done */

static bool is_cut(const entry *step)
{
    if (step->op.kind != OP_LAUNCH)
        return false;
    const launch_spec *spec = &step->as.launch.call->spec;
    return spec->unrecorded || !spec->settings.of[OPTION_ENABLE_BACKWARD];
}

static bool meets_any(const entry *step, bool written, const op *done)
{
    for (uint32_t i = 0; i < step->op.count; i++) {
        for (uint32_t j = 0; step->operands[i].written == written && j < done->count; j++) {
            if (step->op.arrays[i] && arrays_overlap(step->op.arrays[i], done->arrays[j]))
                return true;
        }
    }
    return false;
}

/* Warp's solvers have no derivative, so its programs give them one in this way. */
static void drop_derivative(entry *solve)
{
    log_message(AJ_LOG_WARNING, "record_func takes the place of the derivative of the solve before "
                                "it, whose arrays it names; that has one of its own without it");
    for (uint32_t i = 0; i < solve->op.count; i++)
        solve->operands[i].differentiated = false;
}

/* The host may have updated an array in place, or replaced it. Only the first passes a gradient. */
static void mark_host_writes(recording *work)
{
    const op *done = &work->last->op;
    for (entry *step = work->last->earlier; step; step = step->earlier) {
        bool is_upload = step->op.kind == OP_COPY && !step->operands[1].differentiated;
        if (!is_upload && !is_cut(step) && step->op.kind != OP_EDIT)
            return;
        if ((step->follows_read || step->op.kind == OP_EDIT) && meets_any(step, true, done)) {
            step->is_in_callers_step = true;
            /* So that its refusal is undone. */
            work->has_untracked |= step->overwrites_path || step->op.kind == OP_EDIT;
        }
    }
}

/* The underived work just before the op is its primal half, so the op's derivative takes the place
 * of the cuts that it would make. */
aj_status tape_record_after(aj_tape *tape, const op *work)
{
    TRY(tape_check_idle(tape));
    recording *into = tape->work;
    for (entry *step = into->last; step; step = step->earlier) {
        bool is_solve = op_is_custom(&step->op) && step->op.as.custom->is_solve;
        if (is_solve && meets_any(step, true, work) && meets_any(step, false, work))
            drop_derivative(step);
        if (!is_cut(step))
            break;
        step->as.launch.adopted |= meets_any(step, true, work);
    }
    for (uint32_t i = 0; i < work->count; i++) {
        accept_writes(into, work->arrays[i]->buffer);
        stamp_clear(work->arrays[i]);
        TRY(forgive_mapped_writes(into, work->arrays[i]));
    }
    TRY(record_custom(into, work));
    mark_host_writes(into);
    for (uint32_t i = 0; i < work->count; i++) {
        if (cut_writes_include(into, work->arrays[i]))
            use_activate(into, use_find(into, work->arrays[i]));
    }
    cut_writes_clear(into);
    return AJ_OK;
}
