#include "runtime/tape/stale_gradients.h"

#include "runtime/op/seeds/captured.h"
#include "runtime/tape/checkpoints.h"

static bool holds_seed(const use *member)
{
    return (member->written || member->group->lent) && member->own && member->own->layout.count;
}

/* Whether its gradient's values must be told apart. */
static bool is_unseeded_output(const use *member)
{
    return holds_seed(member) && !member->seeded;
}

typedef struct {
    const aj_tape *tape;
    const gradient_plan *plan;
    const use *member;
} question;

static bool is_output_since(const stale_origin *origin, const void *step)
{
    return origin->of_output && ran_later(origin, step);
}

/* Or of a step since, as when steps take turns with more than two arrays. */
static bool reads_results_of(const question *asked, const stale_origin *step)
{
    for (size_t i = 0; i < asked->plan->count; i++) {
        const use *input = asked->plan->members[i];
        if (!input->own || holds_seed(input))
            continue;
        bool goes_on = input->buffer && kind_of(input->buffer->found) == CONTENTS_REVERSED &&
                       may_take_turns(input->array, asked->member->array);
        if (stale_find(input->own, EVER_LEFT, is_output_of, &step->tape) ||
            (goes_on && stale_find(input->own, EVER_LEFT, is_output_since, step)))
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
        return origin->tape == asked->member->next_segment;
    return ran_later(origin, &own) &&
           (origin->of_reader || continues(origin, asked->member->buffer));
}

/* Whether what an output's writer left is surely not of values that this tape computes. */
static bool is_of_earlier_step(const stale_origin *origin, const void *context)
{
    const question *asked = context;
    stale_origin own = origin_of_tape(asked->tape);
    const buffer_use *values = asked->member->buffer;
    if (origin->tape == own.tape || origin->tape == asked->member->next_segment)
        return origin->tape != asked->member->next_segment;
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
        return origin->of_output && origin->tape != asked->member->next_segment;
    if (!asked->plan->has_seeds)
        return asked->plan->has_passed_seeds && origin->of_output &&
               is_of_earlier_step(origin, context);
    return !is_passed_back(origin, context) &&
           (origin->of_output || reads_results_of(asked, origin));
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

static seed_rule rule_for(const question *asked)
{
    return (seed_rule){is_stale, is_stale_if_buried, may_be_of_earlier_step, may_be_unclear, asked};
}

/* --------------------------------------------------------------------------- after a checkpoint */

static bool is_of_this_run(const gradient_plan *plan, const sample *found)
{
    for (size_t i = 0; i < plan->count; i++) {
        if (checkpoint_found(plan->members[i]).values == found->values)
            return true;
    }
    return false;
}

/* It may be this tape's own, from before a replay or a launch. */
static bool may_be_next_segment(const stale_origin *origin, const void *context)
{
    const question *asked = context;
    if (!origin->found.values)
        return false;
    stale_origin own = origin_of_tape(asked->tape);
    sample found = checkpoint_found(asked->member);
    if (ran_later(origin, &own) || !may_lead_to(origin, &found))
        return false;
    bool matters = origin->tape == own.tape
                       ? origin->of_output && !is_of_this_run(asked->plan, &origin->found)
                   : asked->plan->has_seeds ? is_stale(origin, context)
                                            : asked->plan->may_have_scratch;
    return matters && follows_restore(asked->plan, asked->member, origin);
}

static bool may_be_seed(const stale_origin *origin, const void *context)
{
    return !origin->leaves_zeros && !is_stale(origin, context);
}

/* With no seed, what another tape left is one. If it left several, some may be of scratch. */
static bool may_have_scratch(const gradient_plan *plan, const aj_tape *tape)
{
    size_t count = 0;
    for (size_t i = 0; i < plan->count && !plan->has_seeds; i++) {
        const use *member = plan->members[i];
        count += is_unseeded_output(member) &&
                 stale_find(member->own, INTACT, may_be_seed, &(question){tape, plan, member});
    }
    return count > 1;
}

/* In a capture the values are not known yet. So the graph clears those leftovers, and then puts
 * back seeds. */
static aj_status save_for_graph(handover *item, const question *asked)
{
    item->can_restore = !captured_has_seed(item->gradient, is_stale, asked) && !tangent_current();
    return handover_save(item->gradient, &item->leftover);
}

/* Once the pass has a seed from the next segment, it takes no leftover for want of another. */
static aj_status decide_handovers(gradient_plan *plan)
{
    handover_list *list = &plan->handovers;
    plan->has_seeds |= plan->may_have_scratch && plan->has_passed_seeds;
    if (handovers_are_resets(list))
        handovers_release(list);
    for (size_t i = 0; i < list->count; i++)
        list->items[i].needs_seed = !plan->has_seeds && !plan->has_passed_seeds;
    if (!capture_current())
        TRY(handovers_decide(list));
    for (size_t i = 0; i < list->count && plan->may_have_scratch; i++)
        plan->has_seeds |= list->items[i].is_seed || capture_current();
    return AJ_OK;
}

static aj_status find_next_segments(gradient_plan *plan, const aj_tape *tape)
{
    handover_list *list = &plan->handovers;
    plan->may_have_scratch = may_have_scratch(plan, tape);
    for (size_t i = 0; i < plan->count; i++) {
        use *member = plan->members[i];
        if (!is_unseeded_output(member) || !member->buffer || !member->own->buffer->ever_sampled)
            continue;
        const stale_origin *other = stale_find(member->own, STILL_THERE, may_be_next_segment,
                                               &(question){tape, plan, member});
        if (other)
            TRY(checkpoint_propose(plan, tape->work, member, other));
        member->next_segment = other ? other->tape : 0;
    }
    if (list->count)
        TRY(decide_handovers(plan));

    handover *item = list->items;
    for (size_t i = 0; i < plan->count; i++) {
        use *member = plan->members[i];
        if (!member->next_segment)
            continue;
        while (item && item->gradient != member->own)
            item++;
        if (!item || !item->is_seed)
            member->next_segment = 0;
        if (item && capture_current())
            TRY(save_for_graph(item, &(question){tape, plan, member}));
        item += item != NULL;
    }
    return AJ_OK;
}

/* ----------------------------------------------------------------------------------- in a graph */

static bool captures_a_seed(const gradient_plan *plan, const aj_tape *tape)
{
    bool found = plan->has_seeds;
    for (size_t i = 0; i < plan->count && !found; i++) {
        const use *member = plan->members[i];
        found = member->own &&
                captured_has_seed(member->own, is_stale, &(question){tape, plan, member});
    }
    return found || plan->handovers.count;
}

static aj_status tell_capture(gradient_plan *plan, const aj_tape *tape)
{
    tape_output output = {.tape = origin_of_tape(tape),
                          .recording = tape->work->serial,
                          .needs_seed = !captures_a_seed(plan, tape),
                          .has_tangents = tangent_current() != NULL,
                          .pause = pause_new()};
    if (tape->work->graph)
        TRY(origin_follow_graph(&output.tape, tape->work->graph, NULL));
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (!member->own)
            continue;
        output.tape.found = checkpoint_found(member);
        output.values = member->array;
        output.version = member->buffer ? member->buffer->version : 0;
        output.is_from_before = member->buffer != NULL;
        output.is_as_left = is_as_left_by(member->array->buffer, output.recording, output.version);
        output.is_seeded = member->seeded;
        graph_gradient *added = NULL;
        TRY(captured_add_gradient(member->own, holds_seed(member) ? &output : NULL, &added));
        if (added)
            added->is_next_to_clear = added->is_cleared;
        if (is_unseeded_output(member))
            plan->pause = output.pause;
    }
    return output.needs_seed && !plan->pause ? refuse_backward_without_seed() : AJ_OK;
}

/* ------------------------------------------------------------------------------- round the pass */

static aj_status inspect_outputs(gradient_plan *plan, const aj_tape *tape, gradient_contents *found)
{
    *found = (gradient_contents){0};
    for (size_t i = 0; i < plan->count; i++) {
        question asked = {tape, plan, plan->members[i]};
        seed_rule rule = rule_for(&asked);
        if (is_unseeded_output(asked.member))
            TRY(stale_inspect(asked.member->own, &rule, found));
    }
    plan->has_seeds |= found->has_seed;
    return AJ_OK;
}

static bool is_retained_seed(const stale_origin *origin, const void *context)
{
    return origin->is_retained && !is_stale(origin, context);
}

static aj_status check_output(const question *asked)
{
    const aj_array *gradient = asked->member->own;
    if (gradient->buffer->ever_retained && stale_find(gradient, INTACT, is_retained_seed, asked))
        return fail(AJ_ERR_GRADIENT,
                    "an output's gradient comes from another tape that also wrote it, and so "
                    "holds what retain_grad kept there, which is no seed; turn retain_grad "
                    "off, or record both parts on one tape");
    seed_rule rule = rule_for(asked);
    return stale_check(gradient, &rule);
}

aj_status stale_gradients_check(gradient_plan *plan, const aj_tape *tape)
{
    plan->has_seeds = plan->seed_count > 0;
    if (!plan->count || tape->by_hand)
        return AJ_OK;
    for (size_t i = 0; i < plan->count && !plan->has_passed_seeds; i++) {
        const use *member = plan->members[i];
        plan->has_passed_seeds =
            holds_seed(member) &&
            stale_find(member->own, INTACT, is_passed_back, &(question){tape, plan, member});
    }
    gradient_contents found;
    TRY(checkpoint_note_inputs(plan, tape->work));
    TRY(inspect_outputs(plan, tape, &found));
    TRY(find_next_segments(plan, tape));
    if (plan->handovers.count && found.is_unclear)
        TRY(inspect_outputs(plan, tape, &found));
    if (capture_current())
        TRY(tell_capture(plan, tape));
    for (size_t i = 0; i < plan->count; i++) {
        if (is_unseeded_output(plan->members[i]))
            TRY(check_output(&(question){tape, plan, plan->members[i]}));
    }
    return found.is_unclear ? refuse_unclear_seed() : AJ_OK;
}

aj_status stale_gradients_clear(gradient_plan *plan, aj_tape *tape)
{
    for (size_t i = 0; i < plan->count && !tape->by_hand; i++) {
        question asked = {tape, plan, plan->members[i]};
        seed_rule rule = rule_for(&asked);
        if (is_unseeded_output(asked.member) && !asked.member->is_zero)
            TRY(stale_clear(asked.member->own, &rule));
    }
    if (capture_current())
        TRY(handovers_capture(&plan->handovers));
    return plan->pause ? pause_capture(plan->pause) : AJ_OK;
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
        stale_origin origin = origin_of_tape(tape);
        origin.found = checkpoint_found(member);
        if (member->buffer) {
            origin.first_version = member->buffer->first_version;
            origin.last_version = member->buffer->version;
            origin.starts_filled = kind_of(member->buffer->found) == CONTENTS_FILLED;
            if (outputs)
                note_reversed_values(member->array, tape->work->serial, member->buffer->version);
        }
        origin.of_output = outputs;
        origin.of_reader = !outputs;
        origin.is_retained = member->used_up != NULL;
        origin.leaves_zeros = member->is_overwritten && !origin.is_retained;
        if (tape->work->graph)
            TRY(origin_follow_graph(&origin, tape->work->graph, outputs ? member->array : NULL));
        if (origin.is_retained)
            member->own->buffer->ever_retained = true;
        TRY(tape->by_hand ? stale_note_write(member->own, WRITE_OF_VALUES)
                          : stale_note_left(member->own, &origin));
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
