#include "runtime/op/capture.h"

#include <string.h>

#include "runtime/op/seeds/recipe.h"
#include "runtime/op/seeds/starts.h"
#include "runtime/op/watch.h"

aj_graph *graph_new(void)
{
    static _Atomic uint64_t last_serial;
    aj_graph *graph = mem_alloc(sizeof *graph);
    if (graph) {
        graph->references = 1;
        graph->serial = ++last_serial;
    }
    return graph;
}

aj_graph *aj_graph_retain(aj_graph *graph)
{
    if (graph)
        graph->references++;
    return graph;
}

/* Removes a link and gives its item, or NULL if there is none. */
static void *take_item(link_list *list)
{
    graph_link *link = list->first;
    if (!link)
        return NULL;
    void *item = link->item;
    list->first = link->next;
    mem_free(link);
    return item;
}

static void release_items(aj_graph *graph)
{
    for (watch *on; (on = take_item(&graph->renewed));)
        watch_release(on);
    for (watch *on; (on = take_item(&graph->relied_on));)
        watch_leave(on);
    while (take_item(&graph->writes) || take_item(&graph->rewrites) || take_item(&graph->gradients))
        continue;
    for (tape_start *start; (start = take_item(&graph->starts));)
        start_release(start);
    for (aj_array *array; (array = take_item(&graph->arrays));)
        aj_array_release(array);
    for (aj_kernel *kernel; (kernel = take_item(&graph->kernels));)
        aj_kernel_release(kernel);
    for (custom *state; (state = take_item(&graph->customs));)
        custom_release(state);
    for (aj_graph *child; (child = take_item(&graph->children));)
        aj_graph_release(child);
    for (aj_graph *forward; (forward = take_item(&graph->forwards));)
        aj_graph_release(forward);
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
    while (graph->first_op) {
        graph_op *listed = graph->first_op;
        graph->first_op = listed->next;
        op_release(&listed->work);
        mem_free(listed);
    }
    while (graph->recipes) {
        recipe *how = graph->recipes;
        graph->recipes = how->next;
        mem_free(how);
    }
    release_items(graph);
    dependencies_clear(&graph->objects);
    mem_free(graph->untracked);
    mem_free(graph);
}

uint64_t capture_serial(void)
{
    const aj_graph *graph = capture_current();
    return graph ? graph->serial : 0;
}

uint64_t outer_capture_serial(void)
{
    const aj_graph *graph = capture_current();
    while (graph && graph->parent)
        graph = graph->parent;
    return graph ? graph->serial : 0;
}

/* ------------------------------------------------------------------------------- ops and steps */

aj_status capture_open_op(aj_graph *graph, const op *work)
{
    for (uint32_t i = 0; i < work->count; i++)
        TRY(capture_keep(work->arrays[i]));
    graph->open_ops++;
    return AJ_OK;
}

aj_status capture_close_op(aj_graph *graph, const op *work, aj_status status)
{
    if (--graph->open_ops || status != AJ_OK)
        return status;
    uint64_t tape = recording_serial();
    graph->has_derivatives |=
        thread_modes.tangents || (graph->first_op && graph->recorded_by != tape);
    graph->recorded_by = tape;
    graph_op *listed = mem_alloc(sizeof *listed + op_bytes(work));
    if (!listed)
        return AJ_ERR_MEMORY;
    listed->work = op_keep(work, listed->room);
    *(graph->last_op ? &graph->last_op->next : &graph->first_op) = listed;
    graph->last_op = listed;
    return AJ_OK;
}

void *capture_step(aj_device *queued_on, step_task task, size_t bytes)
{
    graph_step *step = mem_alloc(sizeof *step + bytes);
    if (!step)
        return NULL;
    step->queued_on = queued_on && queued_on->backend->graph_new ? queued_on : NULL;
    step->task = task;
    aj_graph *graph = thread_modes.graph;
    graph->has_derivatives |= !graph->open_ops;
    *(graph->last ? &graph->last->next : &graph->first) = step;
    graph->last = step;
    return step->payload;
}

aj_status step_submit(aj_device *queued_on, step_task task, void *payload, size_t bytes)
{
    if (!capture_current())
        return task(payload);
    void *copy = capture_step(queued_on, task, bytes);
    if (!copy)
        return AJ_ERR_MEMORY;
    memcpy(copy, payload, bytes);
    return AJ_OK;
}

static graph_link *add_link(link_list *list, void *item, size_t bytes, uintptr_t low,
                            uintptr_t high)
{
    graph_link *link = mem_alloc(bytes);
    if (!link)
        return NULL;
    *link = (graph_link){{.low = low, .high = high}, list->first, item};
    list->first = link;
    intervals_insert(&list->index, &link->interval);
    return link;
}

graph_link *link_find(const link_list *list, const void *item)
{
    uintptr_t address = (uintptr_t)item;
    return (graph_link *)intervals_find_equal(&list->index, address, address + 1, NULL, NULL);
}

graph_link *link_get(link_list *list, void *item, size_t bytes, bool *added)
{
    uintptr_t address = (uintptr_t)item;
    graph_link *found = link_find(list, item);
    graph_link *link = found ? found : add_link(list, item, bytes, address, address + 1);
    *added = link && !found;
    return link;
}

/* Sets `*added` if the item is new to the list, and so must be retained. */
static aj_status add_handle(link_list *list, void *item, bool *added)
{
    return link_get(list, item, sizeof(graph_link), added) ? AJ_OK : AJ_ERR_MEMORY;
}

aj_status capture_keep(const aj_array *array)
{
    bool added = false;
    if (capture_current() && array && array->buffer)
        TRY(add_handle(&thread_modes.graph->arrays, (aj_array *)array, &added));
    if (added)
        aj_array_retain((aj_array *)array);
    return AJ_OK;
}

aj_status capture_keep_kernel(aj_kernel *kernel)
{
    bool added = false;
    if (capture_current())
        TRY(add_handle(&thread_modes.graph->kernels, kernel, &added));
    if (added)
        aj_kernel_retain(kernel);
    return AJ_OK;
}

aj_status capture_keep_custom(custom *state)
{
    bool added = false;
    if (capture_current())
        TRY(add_handle(&thread_modes.graph->customs, state, &added));
    state->references += added;
    return AJ_OK;
}

aj_status capture_keep_child(aj_graph *child)
{
    bool added = false;
    if (capture_current())
        TRY(add_handle(&thread_modes.graph->children, child, &added));
    child->references += added;
    return AJ_OK;
}

static aj_status keep_watch(link_list *list, watch *on, void (*keep)(watch *))
{
    bool added = false;
    TRY(add_handle(list, on, &added));
    if (added)
        keep(on);
    return AJ_OK;
}

aj_status capture_note_watch(watch *on)
{
    return capture_current() ? keep_watch(&thread_modes.graph->renewed, on, watch_retain) : AJ_OK;
}

aj_status capture_rely_on(watch *on)
{
    if (!capture_current() || on->capture == thread_modes.graph->serial)
        return AJ_OK;
    if (capture_writes(on->array))
        return fail(AJ_ERR_GRADIENT,
                    "the graph overwrites an array that the tape needs, and the tape was recorded "
                    "outside the graph; capture the forward work too");
    return keep_watch(&thread_modes.graph->relied_on, on, watch_join);
}

/* --------------------------------------------------------------------------------------- writes */

typedef struct {
    const aj_array *array;
    write_filter accept;
    void *context;
} write_search;

static bool is_wanted(interval *found, void *context)
{
    const write_search *search = context;
    graph_write *write = (graph_write *)found;
    return ((aj_array *)write->link.item)->device == search->array->device &&
           (!search->accept || search->accept(write, search->context));
}

static graph_write *find_write_in(const aj_graph *graph, write_search search)
{
    const layout *where = &search.array->layout;
    return (graph_write *)intervals_find(&graph->writes.index, where->low, where->high, is_wanted,
                                         &search);
}

graph_write *capture_find_write(const aj_array *array, write_filter accept, void *context)
{
    const aj_graph *graph = capture_current();
    return graph ? find_write_in(graph, (write_search){array, accept, context}) : NULL;
}

static bool is_equal(interval *found, void *array)
{
    return arrays_equal(((graph_link *)found)->item, array);
}

aj_status capture_get_write(aj_array *array, graph_write **out)
{
    const layout *where = &array->layout;
    *out = NULL;
    if (!capture_current() || where->low == where->high)
        return AJ_OK;
    TRY(capture_keep(array));
    link_list *writes = &thread_modes.graph->writes;
    graph_write *write = (graph_write *)intervals_find_equal(&writes->index, where->low,
                                                             where->high, is_equal, array);
    if (!write) {
        bool is_first = !capture_writes(array);
        write = (graph_write *)add_link(writes, array, sizeof *write, where->low, where->high);
        if (!write)
            return AJ_ERR_MEMORY;
        write->seed.latest = WRITE_OF_ZEROS;
        write->known_before = array->buffer->contents;
        write->first_version = is_first ? version_as_recorded(array->buffer) : UINT64_MAX;
    }
    write->order = ++thread_modes.graph->write_count;
    *out = write;
    return AJ_OK;
}

aj_status capture_note_write(aj_array *array)
{
    graph_write *write = NULL;
    TRY(capture_get_write(array, &write));
    if (write)
        write->seed.partial_kinds = 0;
    return AJ_OK;
}

aj_status capture_note_zeroing(aj_array *gradient)
{
    graph_write *write = NULL;
    TRY(capture_get_write(gradient, &write));
    if (write)
        write->seed.origin.found = (sample){0};
    return AJ_OK;
}

contents contents_after(const graph_write *write)
{
    if (kind_of(write->known) != CONTENTS_COPIED)
        return is_by_tape(write->known) ? write->known : kind_of(write->known);
    return contents_by_recipe(write->recipe);
}

bool graph_writes(const aj_graph *graph, const aj_array *array)
{
    return find_write_in(graph, (write_search){.array = array}) != NULL;
}

bool capture_writes(const aj_array *array)
{
    return capture_find_write(array, NULL, NULL) != NULL;
}

tangent_mode *tangent_outside_capture(void)
{
    for (const aj_graph *graph = capture_current(); graph; graph = graph->parent) {
        if (graph->paused_tangents)
            return graph->paused_tangents;
    }
    return tangent_current();
}

aj_status capture_check_readable(const aj_array *array)
{
    for (const aj_graph *graph = capture_current(); graph; graph = graph->parent) {
        if (graph_writes(graph, array))
            return fail(AJ_ERR_STATE,
                        "the array is written by the graph that is being captured, so it "
                        "has no values yet; read it after launching the graph");
    }
    return AJ_OK;
}
