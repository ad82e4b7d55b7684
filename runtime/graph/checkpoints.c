#include "runtime/graph/checkpoints.h"

#include "runtime/op/seeds/starts.h"

handover handover_for(const graph_gradient *own)
{
    return (handover){.gradient = own->link.item,
                      .needs_seed = own->output.needs_seed,
                      .pause = own->output.pause,
                      .next_pause = own->next_pause,
                      .is_cleared_again = own->is_cleared_again};
}

static bool has_other_sample(const stale_origin *origin, const void *values)
{
    return origin->found.values && origin->found.values != values;
}

bool checkpoints_may_matter(const graph_gradient *own)
{
    const aj_array *gradient = own->link.item;
    return gradient->buffer->ever_sampled &&
           stale_find(gradient, STILL_THERE, has_other_sample, own->output.tape.found.values);
}

static bool may_follow_checkpoint(const stale_origin *origin, const void *context)
{
    const tape_output *output = context;
    /* A capture gives each run of a child's recording the same time. */
    bool may_have_run_again = capture_current() && output->tape.ran_at_launch;
    bool is_earlier =
        may_have_run_again ? !ran_later(origin, &output->tape) : ran_later(&output->tape, origin);
    return may_lead_to(origin, &output->tape.found) && (is_earlier || !output->is_from_before);
}

/* Whether it is of another array of the tape, with which this one may swap. */
static bool may_swap_with(const tape_start *start, const tape_output *output)
{
    const aj_array *state = start->state;
    return start->recording == output->recording && state != output->values &&
           may_take_turns(state, output->values);
}

static bool is_result_of(const tape_start *start, uint64_t tape)
{
    aj_array *gradient = array_gradient(start->state);
    bool found = gradient && stale_find(gradient, EVER_LEFT, is_output_of, &tape);
    aj_array_release(gradient);
    return found;
}

/* As follows_restore() in tape/checkpoints.h. */
static bool starts_anew(const aj_graph *graph, const tape_output *output, const stale_origin *other)
{
    if (output->tape.found.is_read || other->found.is_outdated)
        return true;
    bool goes_on = false;
    for (const graph_link *link = graph->starts.first; link; link = link->next) {
        tape_start *start = link->item;
        if (!may_swap_with(start, output))
            continue;
        bool is_result = is_result_of(start, other->tape);
        if ((is_result || start->use == STATE_IS_SWAPPED) &&
            kind_of(start_found(start).known) != CONTENTS_REVERSED)
            return true;
        goes_on |= is_result && start->use != STATE_IS_STORED;
    }
    return !goes_on && began_from_outside(other);
}

/* A start that finds other values than last time leaves the old sample a copy: see starts.h. */
static bool is_still_current(const aj_graph *graph, const tape_output *output, const sample *found)
{
    for (const graph_link *link = graph->starts.first; link; link = link->next) {
        const tape_start *start = link->item;
        if (start->room.values == found->values)
            return ((const graph_start *)link)->runs || start->recording == output->recording;
    }
    return false;
}

aj_status checkpoints_propose(const aj_graph *graph, const graph_gradient *own,
                              const tape_output *output, handover_list *list)
{
    aj_array *gradient = own->link.item;
    const stale_origin *other = stale_find(gradient, STILL_THERE, may_follow_checkpoint, output);
    if (!other || is_still_current(graph, output, &other->found) ||
        !starts_anew(graph, output, other))
        return AJ_OK;
    for (const graph_link *link = graph->starts.first; link && !output->tape.found.is_read;
         link = link->next) {
        if (may_swap_with(link->item, output))
            TRY(handovers_add(
                list, (handover){.found = start_found(link->item), .pause = output->pause}));
    }

    /* A capture clears what is stale before the kernels that wrote over it. */
    bool is_saved_whole =
        !capture_current() || stale_find(gradient, INTACT, may_follow_checkpoint, output);
    bool only_adds = !(own->first_kinds & ~(1U << WRITE_OF_ADDS | 1U << WRITE_OF_SUMS));
    handover item = handover_for(own);
    handover_aim(&item, other, output->tape.found);
    item.end = output->is_as_left ? output->values : NULL;
    item.can_restore = is_saved_whole && only_adds && !output->has_tangents;
    return handovers_add(list, item);
}
