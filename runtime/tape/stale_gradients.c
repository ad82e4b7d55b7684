#include "runtime/tape/stale_gradients.h"

#include "runtime/op/capture_seeds.h"
#include "runtime/op/stale.h"
#include "runtime/tape/checkpoints.h"

static bool holds_seed(const use *member)
{
    return (member->written || member->group->lent) && member->own && member->own->layout.count;
}

static bool takes_only_given_seeds(const aj_tape *tape)
{
    return !tape->by_hand && capture_current();
}

typedef struct {
    const aj_tape *tape;
    const gradient_plan *plan;
    const use *member;
} question;

static bool is_output_of(const stale_origin *origin, const void *tape)
{
    return origin->of_output && origin->tape == *(const uint64_t *)tape;
}

static bool has_part(const aj_array *gradient, bool is_intact, stale_filter accept,
                     const void *context)
{
    return (capture_current() ? capture_has_part : stale_has_part)(gradient, is_intact, accept,
                                                                   context);
}

static bool reads_results_of(const gradient_plan *plan, uint64_t tape)
{
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (member->own && !holds_seed(member) && has_part(member->own, false, is_output_of, &tape))
            return true;
    }
    return false;
}

/* In a capture, recordings are in the order in which they were made. */
static stale_origin origin_of_tape(const aj_tape *tape)
{
    const recording *work = tape->work;
    bool has_launched = work->graph && work->graph->ran && !capture_current();
    return (stale_origin){.tape = tape->identity,
                          .began = work->began,
                          .ran = has_launched ? work->graph->ran : work->began};
}

/* Whether a writer took up the values where this tape left them, or where tapes that have since
 * passed its gradient back did. Those may have written other parts of the buffer. */
static bool continues(const stale_origin *origin, const buffer_use *values)
{
    if (!values)
        return false;
    const buffer *memory = values->buffer;
    return origin->first_version == values->version ||
           (memory->reversed.first == values->version && origin->first_version > values->version &&
            origin->last_version <= memory->reversed.last);
}

static bool is_passed_back(const stale_origin *origin, const void *context)
{
    const question *asked = context;
    stale_origin own = origin_of_tape(asked->tape);
    if (origin->tape == own.tape || origin->tape == asked->member->next_segment)
        return origin->tape != own.tape;
    return ran_later(origin, &own) &&
           (!origin->of_output || continues(origin, asked->member->buffer));
}

/* Whether what an output's writer left is surely not of values that this tape computes. */
static bool is_of_earlier_step(const stale_origin *origin, const void *context)
{
    const question *asked = context;
    stale_origin own = origin_of_tape(asked->tape);
    const buffer_use *values = asked->member->buffer;
    if (origin->tape == own.tape || origin->tape == asked->member->next_segment)
        return origin->tape == own.tape;
    return !ran_later(origin, &own) &&
           (origin->starts_filled || (values && origin->last_version >= values->recorded_since));
}

/* A step that starts from a copy looks just like the segment after a checkpoint. */
static bool may_be_of_earlier_step(const stale_origin *origin, const void *context)
{
    const question *asked = context;
    stale_origin own = origin_of_tape(asked->tape);
    return asked->plan->has_passed_seeds && !ran_later(origin, &own) &&
           !is_of_earlier_step(origin, context) && !is_passed_back(origin, context);
}

/* Another tape's gradient is this one's seed if that tape holds the next segment of the work. It
 * then took up the values where this one left them, or this one computes its inputs again, as in
 * checkpointing by hand. With no other seed, it must be. */
static bool is_stale(const stale_origin *origin, const void *context)
{
    const question *asked = context;
    if (origin->tape == asked->tape->identity)
        return origin->of_output;
    if (!asked->plan->has_seeds)
        return asked->plan->has_passed_seeds && origin->of_output &&
               is_of_earlier_step(origin, context);
    return !is_passed_back(origin, context) &&
           (origin->of_output || reads_results_of(asked->plan, origin->tape));
}

/* Under what a later reader passed, a leftover must be known to be stale. */
static bool is_stale_if_buried(const stale_origin *origin, const void *context)
{
    const question *asked = context;
    return is_of_earlier_step(origin, context) ||
           (!asked->plan->has_passed_seeds && is_stale(origin, context));
}

/* With seeds given, a tape clears its own leftovers, even if they were mapped. */
static bool may_be_unclear(const stale_origin *origin, const void *context)
{
    const question *asked = context;
    bool is_own = origin->tape == asked->tape->identity;
    return !(is_own && asked->plan->seed_count) && is_stale(origin, context);
}

/* --------------------------------------------------------------------------- after a checkpoint */

static bool may_be_next_segment(const stale_origin *origin, const void *context)
{
    const question *asked = context;
    stale_origin own = origin_of_tape(asked->tape);
    return origin->found.values && origin->tape != own.tape && !ran_later(origin, &own) &&
           is_stale(origin, context) && follows_restore(asked->plan, origin->tape);
}

/* Sets `next_segment` in the members for which it adds one, in their order. */
static aj_status list_handovers(gradient_plan *plan, const aj_tape *tape)
{
    for (size_t i = 0; i < plan->count; i++) {
        use *member = plan->members[i];
        if (!holds_seed(member) || member->seeded || !member->buffer)
            continue;
        const stale_origin *other = (capture_current() ? capture_find_origin : stale_find_origin)(
            member->own, may_be_next_segment, &(question){tape, plan, member});
        if (!other)
            continue;
        if (!plan->handovers)
            plan->handovers = mem_alloc(plan->count * sizeof *plan->handovers);
        if (!plan->handovers)
            return AJ_ERR_MEMORY;
        member->next_segment = other->tape;
        TRY(checkpoint_compare(member, other, &plan->handovers[plan->handover_count++]));
    }
    return AJ_OK;
}

static aj_status find_next_segments(gradient_plan *plan, const aj_tape *tape)
{
    TRY(list_handovers(plan, tape));
    TRY(handovers_decide(plan->handovers, plan->handover_count));
    const handover *next = plan->handovers;
    for (size_t i = 0; i < plan->count && next; i++) {
        use *member = plan->members[i];
        if (member->next_segment && !next++->is_seed)
            member->next_segment = 0;
    }
    return AJ_OK;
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

static aj_status clear_all_but_captured(const question *asked)
{
    const aj_array *gradient = asked->member->own;
    noted_write *writes = NULL;
    aj_status status = capture_visit_seeds(gradient, is_stale, asked, list_write, (void *)&writes);
    if (status == AJ_OK)
        status = clear_except(gradient, writes);
    while (writes) {
        noted_write *note = writes;
        writes = note->next;
        mem_free(note);
    }
    return status;
}

static aj_status note_found(aj_array *written, void *found)
{
    (void)written;
    *(bool *)found = true;
    return AJ_OK;
}

static bool is_any(const stale_origin *origin, const void *context)
{
    (void)origin;
    (void)context;
    return true;
}

static aj_status check_captured_seeds(gradient_plan *plan, const aj_tape *tape)
{
    bool is_passed_on = false;
    for (size_t i = 0; i < plan->count && !plan->has_seeds; i++) {
        const use *member = plan->members[i];
        if (holds_seed(member))
            TRY(capture_visit_seeds(member->own, is_any, NULL, note_found, &plan->has_seeds));
        if (member->own)
            TRY(capture_visit_seeds(member->own, is_stale, &(question){tape, plan, member},
                                    note_found, &is_passed_on));
    }
    if (plan->has_seeds || is_passed_on)
        return AJ_OK;
    return fail(AJ_ERR_GRADIENT,
                "a tape whose backward is captured cannot tell a seed from what the graph's last "
                "launch left; give backward the loss or the outputs' gradients");
}

/* The values are not known yet. So the graph clears those leftovers, and then puts back seeds. */
static aj_status capture_handovers(gradient_plan *plan, const aj_tape *tape)
{
    TRY(list_handovers(plan, tape));
    handover *next = plan->handovers;
    for (size_t i = 0; i < plan->count && next; i++) {
        use *member = plan->members[i];
        if (!member->next_segment)
            continue;
        member->next_segment = 0;
        bool has_seeds = false;
        TRY(capture_visit_seeds(member->own, is_stale, &(question){tape, plan, member}, note_found,
                                &has_seeds));
        next++->gradient = has_seeds || tangent_current() ? NULL : aj_array_retain(member->own);
    }
    return AJ_OK;
}

/* ----------------------------------------------------------------------------------- either way */

static aj_status inspect_outputs(gradient_plan *plan, const aj_tape *tape, gradient_contents *found)
{
    *found = (gradient_contents){0};
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (holds_seed(member) && !member->seeded)
            TRY(stale_inspect(member->own, is_stale, may_be_unclear,
                              &(question){tape, plan, member}, found));
    }
    plan->has_seeds |= found->has_seed;
    return AJ_OK;
}

static aj_status check_noted_seeds(gradient_plan *plan, const aj_tape *tape)
{
    gradient_contents found;
    TRY(inspect_outputs(plan, tape, &found));
    if (plan->has_seeds)
        TRY(find_next_segments(plan, tape));
    if (plan->handover_count && found.is_unclear)
        TRY(inspect_outputs(plan, tape, &found));
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (holds_seed(member) && !member->seeded)
            TRY(stale_check_buried(member->own, is_stale_if_buried, may_be_of_earlier_step,
                                   &(question){tape, plan, member}));
    }
    return found.is_unclear ? refuse_unclear_seed() : AJ_OK;
}

static bool is_retained_seed(const stale_origin *origin, const void *context)
{
    return origin->is_retained && !is_stale(origin, context);
}

aj_status stale_gradients_check_seeds(gradient_plan *plan, const aj_tape *tape)
{
    plan->has_seeds = plan->seed_count > 0;
    if (!plan->count || tape->by_hand)
        return AJ_OK;
    for (size_t i = 0; i < plan->count && !plan->has_passed_seeds; i++) {
        const use *member = plan->members[i];
        plan->has_passed_seeds = holds_seed(member) && has_part(member->own, true, is_passed_back,
                                                                &(question){tape, plan, member});
    }
    TRY(capture_current() ? check_captured_seeds(plan, tape) : check_noted_seeds(plan, tape));
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (!holds_seed(member) || member->seeded || !member->own->buffer->ever_retained)
            continue;
        if (has_part(member->own, true, is_retained_seed, &(question){tape, plan, member}))
            return fail(AJ_ERR_GRADIENT,
                        "an output's gradient comes from another tape that also wrote it, and so "
                        "holds what retain_grad kept there, which is no seed; turn retain_grad "
                        "off, or record both parts on one tape");
    }
    return AJ_OK;
}

aj_status stale_gradients_capture(gradient_plan *plan, const aj_tape *tape)
{
    if (!takes_only_given_seeds(tape))
        return AJ_OK;
    TRY(capture_handovers(plan, tape));
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (!member->own)
            continue;
        tape_output output = {.tape = origin_of_tape(tape)};
        if (member->buffer) {
            output.values = member->array;
            output.version = member->buffer->version;
        }
        if (tape->work->graph)
            TRY(origin_follow_graph(&output.tape, tape->work->graph, NULL));
        bool clears = holds_seed(member) && !member->seeded;
        sample end = {0};
        if (clears && member->found.values && !capture_writes(member->own))
            TRY(checkpoint_sample_end(member, &member->array->layout, &end));
        output.found = member->found.values;
        output.left = end.values;
        aj_status status = capture_note_gradient(member->own, clears ? &output : NULL);
        aj_array_release(end.values);
        TRY(status);
        if (!clears)
            continue;
        question asked = {tape, plan, member};
        TRY(capture_clear_under_sums(member->own, is_stale_if_buried, may_be_of_earlier_step,
                                     &asked));
        TRY(capture_clear_under_seeds(member->own, is_stale, &asked));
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
        question asked = {tape, plan, member};
        if (!only_given)
            TRY(stale_subtract_buried(member->own, is_stale_if_buried, &asked));
        TRY(only_given ? clear_all_but_captured(&asked)
                       : stale_clear(member->own, is_stale, &asked));
    }
    return only_given ? handovers_restore(plan->handovers, plan->handover_count) : AJ_OK;
}

static void note_reversed(const buffer_use *values)
{
    buffer *memory = values->buffer;
    if (memory->reversed.first != values->version &&
        memory->reversed.first != values->first_version)
        memory->reversed.last = values->version;
    memory->reversed.first = values->first_version;
}

static aj_status note_members(const gradient_plan *plan, const aj_tape *tape, bool outputs)
{
    for (size_t i = 0; i < plan->count; i++) {
        use *member = plan->members[i];
        if (!member->own || !member->own->layout.count || holds_seed(member) != outputs)
            continue;
        if (!outputs && !tape->by_hand)
            TRY(checkpoint_note_input(plan, member));
        stale_origin origin = origin_of_tape(tape);
        origin.found = member->found;
        if (member->buffer) {
            origin.first_version = member->buffer->first_version;
            origin.last_version = member->buffer->version;
            origin.starts_filled = member->buffer->starts_filled;
        }
        origin.of_output = outputs;
        origin.is_retained = member->used_up != NULL;
        if (tape->work->graph)
            TRY(origin_follow_graph(&origin, tape->work->graph, outputs ? member->array : NULL));
        if (origin.is_retained)
            member->own->buffer->ever_retained = true;
        if (capture_current())
            TRY(tape->by_hand ? capture_note_seed(member->own, WRITE_OF_VALUES)
                              : capture_note_left(member->own, origin));
        else
            TRY(tape->by_hand ? stale_note_write(member->own, WRITE_OF_VALUES)
                              : stale_note_left(member->own, stale_origin_now(origin)));
    }
    return AJ_OK;
}

aj_status stale_gradients_note(gradient_plan *plan, aj_tape *tape)
{
    if (tape->work->has_sources)
        return AJ_OK;
    for (const buffer_use *values = tape->work->buffer_list; values; values = values->next) {
        if (values->written)
            note_reversed(values);
    }
    /* Where a view that was only read overlaps an output, the later note counts. */
    TRY(note_members(plan, tape, false));
    return note_members(plan, tape, true);
}
