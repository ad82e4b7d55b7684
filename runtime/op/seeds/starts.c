#include "runtime/op/seeds/starts.h"

#include "runtime/op/seeds/recipe.h"
#include "runtime/op/seeds/stale.h"

void start_release(tape_start *start)
{
    if (!start || --start->references)
        return;
    aj_array_release(start->state);
    aj_array_release(start->room.values);
    mem_free(start);
}

/* The capture's item for it. */
static aj_status link_start(tape_start *start, graph_start **out)
{
    bool added = false;
    *out = (graph_start *)link_get(&thread_modes.graph->starts, start, sizeof **out, &added);
    start->references += added;
    return *out ? AJ_OK : AJ_ERR_MEMORY;
}

aj_status sample_keep(const sample *kept, bool is_compared)
{
    graph_start *link = NULL;
    if (!capture_current())
        return AJ_OK;
    if (kept->start) {
        kept->start->is_needed |= is_compared;
        TRY(link_start(kept->start, &link));
    }
    return capture_keep(kept->values);
}

static sample from_before_launch(tape_start *start)
{
    sample found = start->room;
    found.start = start;
    return found;
}

sample start_found(tape_start *start)
{
    const aj_graph *graph = capture_current();
    if (!graph)
        return start->latest;
    const graph_start *link = (graph_start *)link_find(&graph->starts, start);
    return link && link->runs ? link->last : from_before_launch(start);
}

void sample_in_launch(const aj_graph *graph, sample *found)
{
    if (found->start) {
        bool is_doubtful = found->is_doubtful;
        *found = start_found(found->start);
        found->is_doubtful = is_doubtful;
        return;
    }
    const recipe *how = recipe_if_constant(graph, found->recipe);
    if (kind_of(found->known) == CONTENTS_COPIED)
        found->known = contents_by_recipe(how);
    found->recipe = capture_current() ? how : NULL;
}

static aj_status note_run(tape_start *start, const sample *found)
{
    if (!capture_current()) {
        start->latest = *found;
        start->has_run = true;
        return AJ_OK;
    }
    graph_start *link = NULL;
    TRY(link_start(start, &link));
    if (!link->runs++)
        link->first = *found;
    link->last = *found;
    return sample_keep(found, false);
}

/* What an earlier run left in the gradient keeps that run's sample. */
static aj_status keep_earlier_sample(const tape_start *start)
{
    aj_array *gradient = array_gradient(start->state);
    aj_status status = gradient ? stale_keep_sample(gradient, start->room.values) : AJ_OK;
    aj_array_release(gradient);
    return status;
}

static aj_status begin_run(tape_start *start, const sample *found)
{
    bool goes_on = !found->values && kind_of(found->known) == CONTENTS_REVERSED;
    if (!goes_on && !are_copies_of_one(found->known, start_found(start).known))
        TRY(keep_earlier_sample(start));
    return note_run(start, found);
}

static bool has_recipe(graph_write *write, void *unused)
{
    (void)unused;
    return write->recipe != NULL;
}

/* An input matters only if another tape writes it, which may be captured after the first launch. */
static bool needs_sample(const tape_start *start, contents known)
{
    bool may_be_written = start->use != STATE_IS_INPUT || capture_current() || !start->has_run ||
                          start->state->buffer->recorded.last;
    return start->is_needed || (may_be_restored(known) && may_be_written);
}

static aj_status take(tape_start *start, contents known)
{
    sample found = start->room;
    if (capture_current() && !capture_writes(start->state)) {
        found.start = start;
        return note_run(start, &found);
    }
    found.known = known;
    if (!needs_sample(start, known))
        found.values = NULL;
    const graph_write *write = capture_find_write(start->state, has_recipe, NULL);
    if (write && are_copies_of_one(known, contents_by_recipe(write->recipe)))
        found.recipe = write->recipe;
    TRY(begin_run(start, &found));
    return found.values ? sample_fill(&found, start->state) : AJ_OK;
}

aj_status start_capture(uint64_t recording, aj_array *state, state_use use, contents known,
                        tape_start **out)
{
    tape_start *start = *out = mem_alloc(sizeof *start);
    if (!start)
        return AJ_ERR_MEMORY;
    *start = (tape_start){1, recording, aj_array_retain(state), .use = use};
    TRY(sample_new(state, use == STATE_IS_INPUT, &start->room));
    start->room.is_read = use != STATE_IS_STORED;
    return take(start, known);
}

static aj_status begin_start(const aj_graph *graph, const graph_start *own)
{
    tape_start *start = own->link.item;
    if (!own->runs)
        return capture_current() ? sample_keep(&(sample){.start = start}, false) : AJ_OK;
    if (own->runs > 1) /* a later run may take a sample, though the first does not */
        TRY(keep_earlier_sample(start));
    if (own->first.start) {
        contents known = contents_of(start->state->buffer);
        bool is_as_before = !capture_current() && start->has_run && !start->latest.values &&
                            known == start->latest.known && !needs_sample(start, known);
        return is_as_before ? AJ_OK : take(start, known);
    }
    sample found = own->first;
    sample_in_launch(graph, &found);
    return begin_run(start, &found);
}

aj_status starts_begin(const aj_graph *graph)
{
    for (const graph_link *link = graph->starts.first; link; link = link->next)
        TRY(begin_start(graph, (const graph_start *)link));
    return AJ_OK;
}

static aj_status note_last_run(const aj_graph *graph, const graph_start *own, sample found)
{
    sample_in_launch(graph, &found);
    return note_run(own->link.item, &found);
}

aj_status starts_end(const aj_graph *graph)
{
    for (const graph_link *link = graph->starts.first; link; link = link->next) {
        const graph_start *own = (const graph_start *)link;
        if (own->runs > 1)
            TRY(note_last_run(graph, own, own->last));
    }
    return AJ_OK;
}

aj_status starts_assume_run(const aj_graph *graph)
{
    for (const graph_link *link = graph->starts.first; link; link = link->next) {
        const graph_start *own = (const graph_start *)link;
        const tape_start *start = link->item;
        if (own->runs)
            TRY(note_last_run(graph, own, own->last.start ? start->room : own->last));
    }
    return AJ_OK;
}
