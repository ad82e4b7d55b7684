/* What a graph keeps of its capture's notes, for its launches. */
#include "runtime/op/seeds/captured.h"
#include "runtime/op/seeds/starts.h"

static bool gather_first_kinds(graph_write *write, void *kinds)
{
    if (!(write->seed.partial_kinds & KINDS_THAT_READ))
        *(unsigned *)kinds |= write->seed.partial_kinds;
    return false;
}

aj_status captured_add_gradient(aj_array *array, const tape_output *output, graph_gradient **out)
{
    bool added = false;
    TRY(capture_keep(array));
    graph_gradient *gradient =
        (graph_gradient *)link_get(&thread_modes.graph->gradients, array, sizeof *gradient, &added);
    *out = added ? gradient : NULL;
    if (!gradient || !output)
        return gradient ? AJ_OK : AJ_ERR_MEMORY;
    if (gradient->is_cleared || gradient->is_partly_seeded)
        return AJ_OK;
    if (!output->is_seeded) {
        capture_find_write(array, gather_first_kinds, &gradient->first_kinds);
        gradient->is_cleared = !capture_writes(array);
        gradient->is_partly_seeded = gradient->first_kinds != 0;
    }
    gradient->output = *output;
    gradient->output.is_from_before &= !capture_writes(output->values);
    TRY(sample_keep(&output->tape.found, false));
    return capture_keep(output->values);
}

static graph_write *find_in(const aj_graph *graph, const aj_array *array, interval_filter accept,
                            void *context)
{
    return (graph_write *)intervals_find(&graph->writes.index, array->layout.low,
                                         array->layout.high, accept, context);
}

static bool does_more_than_add(interval *found, void *unused)
{
    (void)unused;
    return ((graph_write *)found)->seed.partial_kinds != 1U << WRITE_OF_SUMS;
}

static bool is_earlier_backward(interval *found, void *later)
{
    const graph_write *write = (graph_write *)found;
    return write->seed.origin.of_output &&
           (write == later || write->order < ((graph_write *)later)->order);
}

/* With a gradient for its context, the seed must cover all of that. */
static bool is_seed_after_backward(interval *found, void *gradient)
{
    const graph_write *write = (graph_write *)found;
    const aj_array *written = write->link.item;
    return write->seed.follows_backward && write->seed.latest == WRITE_OF_VALUES &&
           (!gradient || layout_covers(&written->layout, &((aj_array *)gradient)->layout));
}

static bool edits_leftover(interval *found, void *unused)
{
    (void)unused;
    return ((graph_write *)found)->seed.edits_leftover;
}

static void finish_write(const aj_graph *graph, graph_write *write)
{
    const aj_array *array = write->link.item;
    write->last_version = version_as_recorded(array->buffer);
    write->known = array->buffer->contents;
    const aj_array *source = write->copied_from;
    if (source &&
        (graph_writes(graph, source) || !are_copies_of_one(write->known, contents_of_copy(source))))
        write->copied_from = NULL;
    write->seed.follows_backward = write->seed.latest != WRITE_BY_BACKWARD && write->seed.is_seed &&
                                   find_in(graph, array, is_earlier_backward, write);
}

static aj_status skip_step(void *unused)
{
    (void)unused;
    return AJ_OK;
}

/* A gradient that each launch seeds for the next need not be cleared and put back. */
static void finish_gradient(const aj_graph *graph, graph_gradient *gradient)
{
    aj_array *array = gradient->link.item;
    gradient->only_adds = !find_in(graph, array, does_more_than_add, NULL);
    gradient->ends_seeded = find_in(graph, array, is_seed_after_backward, NULL) &&
                            !find_in(graph, array, edits_leftover, NULL);
    if (!gradient->ends_seeded || !gradient->clearing ||
        !find_in(graph, array, is_seed_after_backward, array))
        return;
    gradient->clearing->task = skip_step;
    gradient->is_cleared = false;
    gradient->is_partly_seeded = true;
}

enum {
    WRITE_RANKS = 3
};

/* The later note counts. */
static int rank_of(const graph_link *link)
{
    const seed_notes *notes = &((const graph_write *)link)->seed;
    return notes->follows_backward ? 2 : !notes->borrows_origin;
}

static void sort_writes(aj_graph *graph)
{
    graph_link *sorted = NULL;
    graph_link **end = &sorted;
    for (int rank = 0; rank < WRITE_RANKS; rank++) {
        for (graph_link **link = &graph->writes.first; *link;) {
            if (rank_of(*link) != rank) {
                link = &(*link)->next;
                continue;
            }
            *end = *link;
            *link = (*link)->next;
            end = &(*end)->next;
        }
    }
    *end = NULL;
    graph->writes.first = sorted;
}

void captured_finish(aj_graph *graph)
{
    for (graph_link *link = graph->writes.first; link; link = link->next)
        finish_write(graph, (graph_write *)link);
    for (const graph_link *link = graph->writes.first; link; link = link->next)
        contents_set(((aj_array *)link->item)->buffer, CONTENTS_UNKNOWN); /* nothing has run */
    for (graph_link *link = graph->gradients.first; link; link = link->next)
        finish_gradient(graph, (graph_gradient *)link);
    sort_writes(graph);
}
