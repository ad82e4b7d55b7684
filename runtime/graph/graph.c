/* Finishing, launching and releasing graphs. */
#include "runtime/graph/graph.h"

#include "runtime/op/elements.h"
#include "runtime/tangent/mode.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"

aj_graph *graph_retain(aj_graph *graph)
{
    if (graph)
        graph->references++;
    return graph;
}

bool graph_has_run(const aj_graph *graph)
{
    return graph->has_run;
}

static void release_array(void *item)
{
    aj_array_release(item);
}

static void release_kernel(void *item)
{
    aj_kernel_release(item);
}

static void release_watch(void *item)
{
    watch_release(item);
}

static void leave_watch(void *item)
{
    watch_leave(item);
}

static void free_links(link_list *list, void (*release)(void *item))
{
    while (list->first) {
        graph_link *link = list->first;
        list->first = link->next;
        if (release)
            release(link->item);
        mem_free(link);
    }
}

void aj_graph_release(aj_graph *graph)
{
    if (!graph || --graph->references)
        return;
    while (graph->first) {
        graph_step *step = graph->first;
        graph->first = step->next;
        if (step->native)
            step->queued_on->backend->graph_free(step->native);
        mem_free(step);
    }
    free_links(&graph->renewed, release_watch);
    free_links(&graph->relied_on, leave_watch);
    free_links(&graph->writes, NULL);
    free_links(&graph->arrays, release_array);
    free_links(&graph->kernels, release_kernel);
    dependencies_clear(&graph->objects);
    mem_free(graph);
}

static aj_status issue_run(void *context)
{
    graph_step *first = context;
    for (graph_step *step = first; step != first->after_run; step = step->next)
        TRY(step->task(step->payload));
    return AJ_OK;
}

aj_status graph_finish(aj_graph *graph)
{
    for (const graph_link *link = graph->renewed.first; link; link = link->next)
        watch_mark_renewable(link->item);

    for (graph_step *first = graph->first; first; first = first->after_run) {
        aj_device *device = first->queued_on;
        first->after_run = first->next;
        while (first->after_run && first->after_run->queued_on == device)
            first->after_run = first->after_run->next;
        if (!device)
            continue;
        native_graph *native = NULL;
        aj_status status = device->backend->graph_new(device, issue_run, first, &native);
        if (status == AJ_OK)
            first->native = native;
        else if (status != AJ_ERR_UNSUPPORTED)
            return status;
    }
    return AJ_OK;
}

/* A copy may be from a map that only looked. */
static aj_status check_unchanged(const watch *on)
{
    bool same = !on->lost;
    if (same && on->copy)
        TRY(elements_equal(on->array, on->copy, &same));
    if (same)
        return AJ_OK;
    return fail(AJ_ERR_GRADIENT,
                "the graph holds the backward pass of a tape that is stale: an array that it needs "
                "was overwritten; launch the graph of the forward work first, or capture both in "
                "one graph");
}

static aj_status prepare(const aj_graph *graph)
{
    TRY(dependencies_check(&graph->objects, "the graph is out of date"));
    for (const graph_link *link = graph->relied_on.first; link; link = link->next)
        TRY(check_unchanged(link->item));

    aj_tape *tape = tape_current();
    for (const graph_link *link = graph->arrays.first; link; link = link->next) {
        TRY(buffer_settle(((aj_array *)link->item)->buffer));
        TRY(tangent_refuse(link->item, "a graph", "make its launches directly"));
        if (tape)
            TRY(tape_note_graph(tape, link->item));
    }
    return AJ_OK;
}

static aj_status announce(const aj_graph *graph)
{
    for (const graph_link *link = graph->relied_on.first; link; link = link->next)
        watch_set_mode(link->item, WATCH_DISPOSABLE);
    for (const graph_link *link = graph->writes.first; link; link = link->next)
        TRY(before_graph_write(link->item, graph->serial));
    return AJ_OK;
}

aj_status aj_graph_launch(aj_graph *graph)
{
    REQUIRE(graph);
    if (capture_current())
        return fail(AJ_ERR_STATE, "a graph cannot be launched while another is being captured");
    TRY(prepare(graph));
    TRY(announce(graph));
    graph->has_run = false;
    for (graph_step *first = graph->first; first; first = first->after_run)
        TRY(first->native ? first->queued_on->backend->graph_launch(first->native)
                          : issue_run(first));
    for (const graph_link *link = graph->renewed.first; link; link = link->next)
        TRY(watch_renew(link->item));
    graph->has_run = true;
    return AJ_OK;
}
