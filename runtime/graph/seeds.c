#include "runtime/graph/seeds.h"

#include "runtime/graph/checkpoints.h"
#include "runtime/graph/graph.h"
#include "runtime/graph/nested_seeds.h"
#include "runtime/memory/stamp.h"
#include "runtime/op/elements.h"
#include "runtime/op/seeds/parts.h"
#include "runtime/op/seeds/starts.h"

static bool loses_values(const graph_gradient *gradient)
{
    return gradient->is_cleared || gradient->is_partly_seeded;
}

/* For a gradient that loses its values. */
static tape_output output_in_launch(const aj_graph *graph, const graph_gradient *gradient)
{
    tape_output output = gradient->output;
    sample_in_launch(graph, &output.tape.found);
    if (output.is_from_before && !capture_current()) /* else the graphs it points to may be gone */
        origin_settle(&output.tape);
    if (output.is_from_before)
        output.is_as_left = is_as_left_by(output.values->buffer, output.recording, output.version);
    return output;
}

/* ----------------------------------------------------------------------------- saving the seeds */

bool is_passed_to(const stale_origin *origin, const void *context)
{
    const tape_output *output = context;
    return output->is_from_before && origin->tape != output->tape.tape &&
           ran_later(origin, &output->tape) &&
           (origin->of_reader || origin->first_version == output->version || output->needs_seed);
}

static bool is_not_passed(const stale_origin *origin, const void *output)
{
    return !is_passed_to(origin, output);
}

static bool is_of_writer(const stale_origin *origin, const void *unused)
{
    (void)unused;
    return origin->of_output;
}

static bool is_unclear_if_mapped(const stale_origin *origin, const void *context)
{
    const tape_output *output = context;
    return (output->needs_seed || origin->tape != output->tape.tape) &&
           !is_passed_to(origin, output);
}

static bool is_no_origin(const stale_origin *origin, const void *context)
{
    return !is_any_origin(origin, context);
}

static aj_status find_seeds(const aj_graph *graph, const graph_gradient *own, bool *found)
{
    const aj_array *gradient = own->link.item;
    if (capture_current())
        return nested_find_seeds(own, found);
    TRY(parts_find_seed_at_launch(gradient, own->output.needs_seed, found));
    if (!*found && own->output.is_from_before) {
        tape_output output = output_in_launch(graph, own);
        *found = stale_find(gradient, INTACT, is_passed_to, &output) != NULL;
    }
    return AJ_OK;
}

static aj_status clear_stale(const aj_graph *graph, const graph_gradient *own)
{
    const aj_array *gradient = own->link.item;
    tape_output output = output_in_launch(graph, own);
    seed_rule rule = {is_not_passed, is_not_passed, is_no_origin, is_unclear_if_mapped, &output};
    if (!own->is_cleared && capture_current()) {
        captured_cover(gradient, WRITE_OF_SOME);
        return stale_check(gradient, &rule);
    }
    gradient_contents found = {0};
    if (own->is_cleared) {
        TRY(stale_inspect(gradient, &rule, &found));
        TRY(stale_check(gradient, &rule));
    }
    return found.is_unclear ? refuse_unclear_seed() : stale_clear(gradient, &rule);
}

static handover *find_item(const handover_list *list, uint64_t pause, const aj_array *gradient)
{
    for (size_t i = 0; i < list->count; i++) {
        handover *item = &list->items[i];
        if (item->pause == pause && item->gradient && (!gradient || item->gradient == gradient))
            return item;
    }
    return NULL;
}

/* Seeds stay in a gradient that the graph does not clear. */
static aj_status save_seeds(const aj_graph *graph, const graph_gradient *own, handover_list *list)
{
    aj_array *gradient = own->link.item;
    bool has_seeds = false;
    if (own->is_cleared)
        TRY(find_seeds(graph, own, &has_seeds));
    if (!has_seeds && !own->is_partly_seeded)
        return AJ_OK;
    TRY(clear_stale(graph, own));
    handover *item = find_item(list, own->output.pause, gradient);
    if (item && item->can_restore)
        TRY(elements_subtract(item->leftover, gradient));
    if (!has_seeds)
        return AJ_OK;
    if (!item) {
        TRY(handovers_add(list, handover_for(own)));
        item = &list->items[list->count - 1];
    }
    return handover_save(gradient, &item->seeds);
}

/* A capture that has not written the gradient leaves this to its own launch. */
static bool lacks_seed(const graph_gradient *own, const handover_list *list)
{
    return own->is_cleared && own->output.needs_seed && !find_item(list, own->output.pause, NULL) &&
           (!capture_current() || capture_writes(own->link.item));
}

/* ------------------------------------------------------------------------------------ launching */

static const graph_gradient *gradients_of(const aj_graph *graph)
{
    return graph ? (const graph_gradient *)graph->gradients.first : NULL;
}

static const graph_gradient *next_gradient(const graph_gradient *gradient)
{
    return (const graph_gradient *)gradient->link.next;
}

static aj_status list_handovers(aj_graph *const graphs[2], handover_list *list)
{
    for (int i = 0; i < 2 && graphs[i]; i++) {
        TRY(starts_begin(graphs[i]));
        for (const graph_gradient *own = gradients_of(graphs[i]); own; own = next_gradient(own)) {
            if (!loses_values(own) || !checkpoints_may_matter(own))
                continue;
            tape_output output = output_in_launch(graphs[i], own);
            TRY(checkpoints_propose(graphs[i], own, &output, list));
        }
    }
    if (list->count && handovers_are_resets(list))
        handovers_release(list);
    for (handover *item = list->items; item != list->items + list->count; item++) {
        if (item->gradient)
            TRY(handover_save(item->gradient, &item->leftover));
    }
    return AJ_OK;
}

/* The recordings in it run now, on the values that are there. */
static void note_launch(aj_graph *graph, uint64_t now)
{
    graph->ran = now;
    for (graph_link *link = graph->writes.first; link; link = link->next) {
        graph_write *write = (graph_write *)link;
        const aj_array *array = link->item;
        write->version_at_launch = version_of_values(array->buffer);
        write->seed.starts_stale =
            write->seed.is_checked && stale_find(array, INTACT, is_of_writer, NULL);
    }
    for (const graph_link *link = graph->children.first; link; link = link->next)
        note_launch(link->item, now);
    for (const graph_link *link = graph->rewrites.first; link; link = link->next) {
        const graph_rewrite *rewrite = (const graph_rewrite *)link;
        graph_write *childs = link->item;
        childs->version_at_launch = rewrite->first_version;
        childs->seed.starts_stale = rewrite->starts_stale;
    }
}

static aj_status prepare(aj_graph *graph, handover_list *list)
{
    for (const graph_gradient *own = gradients_of(graph); own; own = next_gradient(own))
        TRY(loses_values(own) ? save_seeds(graph, own, list) : AJ_OK);
    for (const graph_gradient *own = gradients_of(graph); own; own = next_gradient(own)) {
        if (lacks_seed(own, list))
            return refuse_backward_without_seed();
        if (capture_current())
            TRY(nested_add_gradient(graph, own, find_item(list, own->output.pause, NULL) != NULL));
    }
    if (list->count)
        TRY(graph_open_pauses(graph));
    if (capture_current())
        return nested_note_child(graph);
    if (holds_tapes_work(graph))
        note_launch(graph, stamp_time());
    return AJ_OK;
}

/* The launch has noted a pass whose body did not run, so the gradient is still what it was. */
static void note_skipped(const handover *item)
{
    if (item->seeds) {
        (void)stale_note_write(item->gradient, WRITE_OF_VALUES);
        return;
    }
    stale_origin *origin = stale_find(item->gradient, STILL_THERE, is_any_origin, NULL);
    if (origin) {
        aj_array_release(origin->found.values);
        origin->found = item->goal;
        aj_array_retain(origin->found.values);
    }
    if (item->end)
        contents_set(item->end->buffer, CONTENTS_UNKNOWN);
}

/* What the graph wrote in a gradient is no seed for a later launch, unless it ends with one. */
static void note_gradients(const aj_graph *graph, const handover_list *list)
{
    for (const graph_gradient *own = gradients_of(graph); own; own = next_gradient(own))
        atomic_store_explicit(&((aj_array *)own->link.item)->buffer->left_by_graph, true,
                              memory_order_relaxed);
    for (const graph_link *link = graph->writes.first; link && graph->ends_seeded;
         link = link->next) {
        if (((const graph_write *)link)->seed.ends_seeded)
            ((aj_array *)link->item)->buffer->left_by_graph = false;
    }
    for (const handover *item = list->items; item != list->items + list->count; item++) {
        if (item->gradient && !item->is_done)
            note_skipped(item);
    }
}

static aj_status finish(const aj_graph *graph)
{
    for (const graph_gradient *own = gradients_of(graph); own; own = next_gradient(own)) {
        if (own->output.is_from_before)
            note_reversed_values(own->output.values, own->output.recording, own->output.version);
    }
    return starts_end(graph);
}

aj_status seeds_launch(aj_graph *const graphs[2], aj_status (*run)(void *), void *context)
{
    aj_graph *given[2] = {graphs[0] ? graphs[0] : graphs[1], graphs[0] ? graphs[1] : NULL};
    handover_list list = {0};
    aj_status status = list_handovers(given, &list);
    for (int i = 0; i < 2 && given[i] && status == AJ_OK; i++)
        status = prepare(given[i], &list);
    if (status == AJ_OK) {
        status = handovers_arm(&list, run, context);
        if (!capture_current())
            note_gradients(given[0], &list);
    }
    for (int i = 0; i < 2 && given[i] && status == AJ_OK; i++)
        status = finish(given[i]);
    handovers_release(&list);
    return status;
}
