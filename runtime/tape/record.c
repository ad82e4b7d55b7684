/* Recording copies, fills, writes from the host, and steps whose derivative is the caller's. */
#include <string.h>

#include "runtime/op/elements.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"

static const char copied_onto_itself[] =
    "a copy wrote to a view whose elements overlap, as with a zero stride, so it is not known "
    "which of them stayed; copy to an array whose elements are apart";

static const char graph_on_tape[] =
    "a graph that uses arrays with gradients was launched while the tape recorded, and a graph has "
    "no adjoint; make its launches directly, or record the tape inside the capture";

uint64_t tape_serial(const aj_tape *tape)
{
    return tape->work->serial;
}

bool tape_has_budget(const aj_tape *tape)
{
    return tape->work->history != NULL;
}

bool tape_initialises(const aj_tape *tape, const aj_array *array)
{
    return array->buffer->born_in == tape->work->serial && !knows_buffer(tape->work, array->buffer);
}

static aj_status refuse(recording *work, const char *why)
{
    set_error(NULL, "%s", why);
    return keep_refusal(work);
}

aj_status tape_note_graph(aj_tape *tape, const aj_array *array)
{
    return has_gradient_path(tape->work, array) ? refuse(tape->work, graph_on_tape) : AJ_OK;
}

aj_status tape_note_map(aj_tape *tape, const aj_array *array)
{
    return take_mapped_copies(tape->work, array);
}

static aj_status finish(recording *work, entry *step, aj_status status)
{
    if (status == AJ_OK)
        return entry_close(work, step);
    entry_free(step);
    return status;
}

static aj_status open_transfer(recording *work, entry *step)
{
    TRY(entry_open(work, step));
    return work->history ? budget_before_transfer(work, step)
                         : before_write(step->operands[0].use->array);
}

static aj_status run_copy(aj_tape *tape, entry *step, aj_array *to, aj_array *from)
{
    recording *work = tape->work;
    operand *target = &step->operands[0];
    operand *source = &step->operands[1];
    source->differentiated = has_gradient_path(work, from);
    target->differentiated =
        source->differentiated || (has_gradient_path(work, to) && !tape_initialises(tape, to));
    target->written = true;
    if (source->differentiated && to->layout.self_overlaps)
        TRY(refuse(work, copied_onto_itself));

    TRY(use_get(work, from, &source->use));
    TRY(use_get(work, to, &target->use));
    TRY(open_transfer(work, step));
    return elements_copy(to, from);
}

aj_status tape_copy(aj_tape *tape, aj_array *to, aj_array *from)
{
    entry *step = entry_new(ENTRY_COPY, 2, 0, NULL);
    return step ? finish(tape->work, step, run_copy(tape, step, to, from)) : AJ_ERR_MEMORY;
}

static aj_status run_fill(recording *work, entry *step, aj_array *array)
{
    operand *target = &step->operands[0];
    target->differentiated = has_gradient_path(work, array);
    target->written = true;
    TRY(use_get(work, array, &target->use));
    TRY(open_transfer(work, step));
    return elements_fill(array, step->as.element);
}

aj_status tape_fill(aj_tape *tape, aj_array *array, const void *element)
{
    void *room = NULL;
    entry *step = entry_new(ENTRY_FILL, 1, array->type->size, &room);
    if (!step)
        return AJ_ERR_MEMORY;
    if (element)
        step->as.element = memcpy(room, element, array->type->size);
    return finish(tape->work, step, run_fill(tape->work, step, array));
}

/* The tape keeps the data, for replay, in an array that only it owns. */
aj_status tape_write(aj_tape *tape, aj_array *array, const void *host)
{
    aj_array *data = NULL;
    TRY(array_like(array, array->device, false, &data));
    aj_status status = elements_write(data, host);
    if (status == AJ_OK)
        status = tape_copy(tape, array, data);
    if (status == AJ_OK)
        tape->work->uploaded_bytes += layout_bytes(&data->layout);
    aj_array_release(data);
    return status;
}

static bool is_cut(const entry *step)
{
    if (step->kind != ENTRY_LAUNCH)
        return false;
    const call *launch = &step->as.launch.call;
    return (launch->flags & AJ_LAUNCH_UNRECORDED) ||
           !launch->spec.settings.of[OPTION_ENABLE_BACKWARD];
}

static bool writes_any(const entry *step, aj_array *const *arrays, size_t count)
{
    for (uint32_t i = 0; i < step->count; i++) {
        for (size_t j = 0; step->operands[i].written && j < count; j++) {
            if (arrays_overlap(step->operands[i].use->array, arrays[j]))
                return true;
        }
    }
    return false;
}

/* The underived work just before a caller's step is that step's forward half, so the step's
 * derivative takes the place of the cuts that it would make. */
static void adopt_forward_work(recording *work, aj_array *const *arrays, size_t count)
{
    for (entry *step = work->last; step && is_cut(step); step = step->earlier) {
        if (writes_any(step, arrays, count))
            step->as.launch.adopted = true;
    }
    for (size_t i = 0; i < count; i++)
        accept_writes(work, arrays[i]->buffer);
}

static aj_status open_func(recording *work, entry *step, aj_array *const *arrays)
{
    for (uint32_t i = 0; i < step->count; i++) {
        step->operands[i].differentiated = true;
        TRY(use_get(work, arrays[i], &step->operands[i].use));
    }
    adopt_forward_work(work, arrays, step->count);
    return entry_open(work, step);
}

aj_status aj_tape_record_func(aj_tape *tape, aj_status (*backward)(void *context),
                              void (*release)(void *context), void *context,
                              aj_array *const *arrays, size_t count)
{
    REQUIRE(tape);
    REQUIRE(backward);
    TRY(tape_check_idle(tape));
    if (aj_is_forward())
        return fail(
            AJ_ERR_GRADIENT,
            "a step from record_func cannot be differentiated again, so forward mode and Hessian "
            "products refuse it; give a function in a kernel the custom derivative instead");
    if (count > UINT32_MAX || (count && !arrays))
        return fail(AJ_ERR_ARGUMENT, "aj_tape_record_func: 'arrays' does not hold %zu arrays",
                    count);
    for (size_t i = 0; i < count; i++) {
        if (!arrays[i] || !arrays[i]->grad)
            return fail(AJ_ERR_ARGUMENT,
                        "array %zu of record_func has no gradient; create it with requires_grad",
                        i);
    }

    entry *step = entry_new(ENTRY_FUNC, (uint32_t)count, 0, NULL);
    if (!step)
        return AJ_ERR_MEMORY;
    TRY(finish(tape->work, step, open_func(tape->work, step, arrays)));
    step->as.func.backward = backward;
    step->as.func.release = release;
    step->as.func.context = context;
    return AJ_OK;
}
