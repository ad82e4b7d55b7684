/* What a graph keeps of its capture's notes, for its launches. */
#include "runtime/op/seeds/captured.h"
#include "runtime/op/seeds/recipe.h"
#include "runtime/op/seeds/starts.h"

static bool gather_first_kinds(graph_write *write, void *kinds)
{
    if (!(write->seed.partial_kinds & KINDS_THAT_READ))
        *(unsigned *)kinds |= write->seed.partial_kinds;
    return false;
}

static bool is_callers(graph_write *write, void *unused)
{
    (void)unused;
    return write->seed.latest != WRITE_BY_BACKWARD;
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
    if (gradient->is_cleared || gradient->is_partly_seeded) {
        bool is_next = output->is_of_child && !output->is_seeded && !gradient->next_pause &&
                       !gradient->is_cleared_again && !capture_find_write(array, is_callers, NULL);
        gradient->next_pause = is_next ? output->pause : gradient->next_pause;
        gradient->is_cleared_again |= !is_next;
        return AJ_OK;
    }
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

static bool seeds_all_of(interval *found, void *gradient)
{
    const graph_write *write = (graph_write *)found;
    const aj_array *written = write->link.item;
    return write->seed.ends_seeded && write->seed.follows_backward &&
           layout_covers(&written->layout, &((aj_array *)gradient)->layout);
}

static bool edits_leftover(interval *found, void *unused)
{
    (void)unused;
    return ((graph_write *)found)->seed.edits_leftover;
}

static void finish_write(aj_graph *graph, graph_write *write)
{
    const aj_array *array = write->link.item;
    write->last_version = version_as_recorded(array->buffer);
    write->known = array->buffer->contents;
    write->recipe = recipe_if_constant(graph, write->recipe);
    if (!are_copies_of_one(write->known, contents_by_recipe(write->recipe)))
        write->recipe = NULL;

    seed_notes *notes = &write->seed;
    if (notes->latest == WRITE_BY_BACKWARD || !notes->is_seed || !array->buffer->ever_gradient)
        return;
    notes->follows_backward = find_in(graph, array, is_earlier_backward, write);
    notes->ends_seeded = notes->latest == WRITE_OF_VALUES &&
                         (notes->follows_backward || !notes->origin.tape) &&
                         !find_in(graph, array, edits_leftover, NULL);
    graph->ends_seeded |= notes->ends_seeded;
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
    if (!gradient->clearing || !find_in(graph, array, seeds_all_of, array))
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
    /* Nothing has run. The earliest write of a buffer comes last. */
    for (const graph_link *link = graph->writes.first; link; link = link->next)
        contents_set(((aj_array *)link->item)->buffer, ((const graph_write *)link)->known_before);
    for (graph_link *link = graph->gradients.first; link; link = link->next)
        finish_gradient(graph, (graph_gradient *)link);
    sort_writes(graph);
}
