#include "runtime/tape/stale_gradients.h"

#include "runtime/op/capture.h"
#include "runtime/op/stale.h"

static bool holds_seed(const use *member)
{
    return (member->written || member->group->lent) && member->own && member->own->layout.count;
}

static bool takes_only_given_seeds(const aj_tape *tape)
{
    return !tape->by_hand && capture_current();
}

/* ----------------------------------------------------------------------------------- in a graph */

static aj_status list_write(aj_array *written, void *context)
{
    noted_write **list = (noted_write **)context;
    noted_write *note = mem_alloc(sizeof *note);
    if (!note)
        return AJ_ERR_MEMORY;
    *note = (noted_write){*list, written->type, written->layout};
    *list = note;
    return AJ_OK;
}

static aj_status clear_all_but_captured(const aj_array *gradient)
{
    noted_write *writes = NULL;
    aj_status status = capture_visit_seeds(gradient, list_write, (void *)&writes);
    if (status == AJ_OK)
        status = clear_except(gradient, NULL, writes);
    while (writes) {
        noted_write *note = writes;
        writes = note->next;
        mem_free(note);
    }
    return status;
}

static aj_status count_write(aj_array *written, void *count)
{
    (void)written;
    ++*(size_t *)count;
    return AJ_OK;
}

static aj_status check_captured_seeds(const gradient_plan *plan)
{
    size_t seeds = 0;
    for (size_t i = 0; i < plan->count && !seeds; i++) {
        if (plan->members[i]->own)
            TRY(capture_visit_seeds(plan->members[i]->own, count_write, &seeds));
    }
    if (seeds)
        return AJ_OK;
    return fail(AJ_ERR_GRADIENT,
                "a tape whose backward is captured cannot tell a seed from what the graph's last "
                "launch left; give backward the loss or the outputs' gradients");
}

/* What the tape only added to may be a seed for another tape in the same graph. */
static aj_status note_in_capture(const gradient_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->members[i]->own && !holds_seed(plan->members[i]))
            TRY(capture_note_write(plan->members[i]->own, true));
    }
    for (size_t i = 0; i < plan->count; i++) {
        if (holds_seed(plan->members[i]))
            capture_forget_seeds(plan->members[i]->own);
    }
    return AJ_OK;
}

/* ----------------------------------------------------------------------------------- either way */

typedef struct {
    const aj_tape *tape;
    const gradient_plan *plan;
    const use *member;
} question;

static bool is_output_of(const stale_origin *origin, const void *tape)
{
    return origin->of_output && origin->tape == *(const uint64_t *)tape;
}

static bool reads_results_of(const gradient_plan *plan, uint64_t tape)
{
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (member->own && !holds_seed(member) && stale_has_part(member->own, is_output_of, &tape))
            return true;
    }
    return false;
}

/* What a graph leaves has no tape's name on it. */
static bool is_own(const stale_origin *origin, const aj_tape *tape)
{
    return origin->tape == tape->identity || (!origin->tape && tape->backward_captured);
}

/* Another tape's gradient is this one's seed if that tape holds the next segment of the work. It
 * then took up the values where this one left them, or this one computes its inputs again, as in
 * checkpointing by hand. With no other seed, it must be. */
static bool is_stale(const stale_origin *origin, const void *context)
{
    const question *asked = context;
    if (is_own(origin, asked->tape))
        return origin->of_output;
    if (!asked->plan->has_seeds)
        return false;
    bool is_later = origin->began > asked->tape->work->began;
    if (!origin->of_output)
        return !is_later && reads_results_of(asked->plan, origin->tape);
    const buffer_use *values = asked->member->buffer;
    return !(is_later && values && origin->first_version == values->version);
}

/* With seeds given, a tape clears its own leftovers, even if they were mapped. */
static bool may_be_unclear(const stale_origin *origin, const void *context)
{
    const question *asked = context;
    return !(is_own(origin, asked->tape) && asked->plan->seed_count) && is_stale(origin, context);
}

aj_status stale_gradients_check_seeds(gradient_plan *plan, const aj_tape *tape)
{
    plan->has_seeds = plan->seed_count > 0;
    if (!plan->count || tape->by_hand)
        return AJ_OK;
    if (takes_only_given_seeds(tape))
        return plan->has_seeds ? AJ_OK : check_captured_seeds(plan);

    gradient_contents found = {0};
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (holds_seed(member) && !member->seeded)
            TRY(stale_inspect(member->own, may_be_unclear, &(question){tape, plan, member},
                              &found));
    }
    plan->has_seeds |= found.has_seed;
    if (!found.is_unclear)
        return AJ_OK;
    return fail(AJ_ERR_GRADIENT,
                "an output's gradient was mapped (as by numpy()) and holds a value that the last "
                "backward left there, which may or may not be a seed; give backward the loss or "
                "the outputs' gradients, and zero the tape after each backward");
}

aj_status stale_gradients_capture(const gradient_plan *plan, const aj_tape *tape)
{
    for (size_t i = 0; i < plan->count && takes_only_given_seeds(tape); i++) {
        const use *member = plan->members[i];
        if (member->own)
            TRY(capture_note_gradient(member->own, holds_seed(member) && !member->seeded));
    }
    return AJ_OK;
}

aj_status stale_gradients_clear(gradient_plan *plan, aj_tape *tape)
{
    if (tape->by_hand)
        return AJ_OK;
    bool only_given = takes_only_given_seeds(tape);
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (!holds_seed(member) || member->seeded || member->is_zero)
            continue;
        TRY(only_given ? clear_all_but_captured(member->own)
                       : stale_clear(member->own, is_stale, &(question){tape, plan, member}));
    }
    tape->backward_captured |= only_given;
    return AJ_OK;
}

static aj_status note_members(const gradient_plan *plan, const aj_tape *tape, bool outputs)
{
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (!member->own || !member->own->layout.count || holds_seed(member) != outputs)
            continue;
        stale_origin origin = {tape->identity, tape->work->began,
                               member->buffer ? member->buffer->first_version : 0, outputs};
        TRY(tape->by_hand ? stale_note_write(member->own, WRITE_OF_VALUES)
                          : stale_note_left(member->own, origin));
    }
    return AJ_OK;
}

aj_status stale_gradients_note(gradient_plan *plan, aj_tape *tape)
{
    if (capture_current())
        return note_in_capture(plan);
    if (tape->work->has_sources)
        return AJ_OK;
    /* Where a view that was only read overlaps an output, the later note counts. */
    TRY(note_members(plan, tape, false));
    return note_members(plan, tape, true);
}
