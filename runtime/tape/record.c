/* Recording an op. Transfers are here; launches and custom ops have files of their own. */
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/cut_writes.h"
#include "runtime/tape/pattern.h"
#include "runtime/tape/tape.h"

static const char copied_onto_itself[] =
    "a copy wrote to a view whose elements overlap, as with a zero stride, so it is not known "
    "which of them stayed; copy to an array whose elements are apart";

/* Whether the array was made while the tape recorded, and is not yet used by it. Writing it then
 * only gives it its first values, so it is still an input, and its gradient is of those values. */
static bool initialises(const recording *work, const aj_array *array)
{
    return array->buffer->born_in == work->serial && !knows_buffer(work, array->buffer);
}

static aj_status run_transfer(recording *work, entry *step)
{
    aj_array *to = step->op.arrays[0];
    operand *target = &step->operands[0];
    target->written = true;
    target->differentiated =
        has_gradient_path(work, to) && (step->op.kind == OP_FILL || !initialises(work, to));
    if (step->op.kind == OP_COPY) {
        aj_array *from = step->op.arrays[1];
        operand *source = &step->operands[1];
        source->differentiated = !from->is_constant && has_gradient_path(work, from);
        target->differentiated |= source->differentiated;
        step->follows_read = !source->differentiated && to->buffer->read_in == work->serial;
        step->overwrites_path = step->follows_read && is_active(work, to);
        if (source->differentiated && to->layout.self_overlaps) {
            set_error(NULL, "%s", copied_onto_itself);
            TRY(keep_refusal(work));
        }
        TRY(use_get(work, from, &source->use));
    }
    TRY(use_get(work, to, &target->use));
    TRY(entry_open(work, step));
    if (work->history)
        TRY(budget_before_transfer(work, step));
    TRY(before_op(&step->op, NULL));
    return op_run(&step->op);
}

aj_status record_transfer(recording *work, const op *transfer)
{
    entry *step = entry_new(transfer);
    if (!step)
        return AJ_ERR_MEMORY;
    aj_status status = run_transfer(work, step);
    if (status == AJ_OK)
        return entry_close(work, step);
    entry_free(step);
    return status;
}

/* The tape keeps the data, for replay, in an array that only it owns. */
static aj_status record_write(recording *work, const op *write)
{
    aj_array *data = NULL;
    aj_status status = elements_upload(write->arrays[0], write->as.data, &data);
    if (status == AJ_OK)
        status = record_transfer(work,
                                 &(op){OP_COPY, 2, (aj_array *[]){write->arrays[0], data}, {NULL}});
    if (status == AJ_OK)
        work->uploaded_bytes += layout_bytes(&data->layout);
    aj_array_release(data);
    return status;
}

aj_status tape_record(aj_tape *tape, const op *work)
{
    recording *into = tape->work;
    if (work->kind == OP_LAUNCH) {
        TRY(cut_writes_note(tape, work));
        return record_launch(tape, work->as.launch);
    }
    for (uint32_t i = 0; i < work->count; i++) {
        if (op_reads(work, i))
            TRY(admit_untracked(into, work->arrays[i]));
    }
    if (op_is_custom(work))
        return record_custom(into, work);

    aj_array *target = work->arrays[0];
    if (work->kind == OP_COPY || into->replayed || !initialises(into, target))
        return work->kind == OP_WRITE ? record_write(into, work) : record_transfer(into, work);
    TRY(op_perform(work));
    return work->kind == OP_FILL ? pattern_note(target, work->as.element) : AJ_OK;
}
