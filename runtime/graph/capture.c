#include "runtime/graph/capture.h"

#include <string.h>

#include "runtime/graph/graph.h"
#include "runtime/kernel/module.h"
#include "support/memory.h"
#include "support/thread_exit.h"

_Atomic uint32_t capturing_threads;
static _Thread_local aj_graph *current;

aj_graph *capture_of_thread(void)
{
    return current;
}

uint64_t capture_serial(void)
{
    const aj_graph *graph = capture_current();
    return graph ? graph->serial : 0;
}

dependency_set *capture_dependencies(void)
{
    aj_graph *graph = capture_current();
    return graph ? &graph->objects : NULL;
}

bool aj_is_capturing(void)
{
    return capture_current() != NULL;
}

aj_graph *capture_pause(void)
{
    aj_graph *paused = current;
    current = NULL;
    return paused;
}

void capture_resume(aj_graph *paused)
{
    current = paused;
}

static void discard_capture(void)
{
    if (current)
        (void)aj_capture_end(NULL);
}

aj_status aj_capture_begin(void)
{
    static _Atomic uint64_t last_serial;
    if (current)
        return fail(AJ_ERR_STATE, "this thread is already capturing a graph; end that first");
    static _Thread_local exit_hook hook = {.run = discard_capture};
    TRY(at_thread_exit(&hook));
    aj_graph *graph = mem_alloc(sizeof *graph);
    if (!graph)
        return AJ_ERR_MEMORY;
    graph->references = 1;
    graph->serial = ++last_serial;
    capturing_threads++;
    current = graph;
    return AJ_OK;
}

aj_status aj_capture_end(aj_graph **out)
{
    if (out)
        *out = NULL;
    aj_graph *graph = capture_pause();
    if (!graph)
        return fail(AJ_ERR_STATE, "this thread is not capturing a graph");
    capturing_threads--;
    aj_status status = out ? graph_finish(graph) : AJ_OK;
    if (out && status == AJ_OK)
        *out = graph;
    else
        aj_graph_release(graph);
    return status;
}

void *capture_step(aj_device *queued_on, step_task task, size_t bytes)
{
    graph_step *step = mem_alloc(sizeof *step + bytes);
    if (!step)
        return NULL;
    step->queued_on = queued_on && queued_on->backend->graph_new ? queued_on : NULL;
    step->task = task;
    *(current->last ? &current->last->next : &current->first) = step;
    current->last = step;
    return step->payload;
}

aj_status submit(aj_device *queued_on, step_task task, void *payload, size_t bytes)
{
    if (!capture_current())
        return task(payload);
    void *copy = capture_step(queued_on, task, bytes);
    if (!copy)
        return AJ_ERR_MEMORY;
    memcpy(copy, payload, bytes);
    return AJ_OK;
}

static graph_link *add_link(link_list *list, void *item, uintptr_t low, uintptr_t high)
{
    graph_link *link = mem_alloc(sizeof *link);
    if (!link)
        return NULL;
    *link = (graph_link){{.low = low, .high = high}, list->first, item, false};
    list->first = link;
    intervals_insert(&list->index, &link->interval);
    return link;
}

/* Sets `*added` if the item is new to the list, and so must be retained. */
static aj_status add_handle(link_list *list, void *item, bool *added)
{
    uintptr_t address = (uintptr_t)item;
    *added = false;
    if (intervals_find_equal(&list->index, address, address + 1, NULL, NULL))
        return AJ_OK;
    *added = add_link(list, item, address, address + 1) != NULL;
    return *added ? AJ_OK : AJ_ERR_MEMORY;
}

aj_status capture_keep(const aj_array *array)
{
    bool added = false;
    if (capture_current() && array && array->buffer)
        TRY(add_handle(&current->arrays, (aj_array *)array, &added));
    if (added)
        array_retain((aj_array *)array);
    return AJ_OK;
}

aj_status capture_keep_kernel(aj_kernel *kernel)
{
    bool added = false;
    if (capture_current())
        TRY(add_handle(&current->kernels, kernel, &added));
    if (added)
        kernel_retain(kernel);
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
    return capture_current() ? keep_watch(&current->renewed, on, watch_retain) : AJ_OK;
}

aj_status capture_rely_on(watch *on)
{
    if (!capture_current() || on->capture == current->serial)
        return AJ_OK;
    if (capture_writes(on->array))
        return fail(AJ_ERR_GRADIENT,
                    "the graph overwrites an array that the tape needs, and the tape was recorded "
                    "outside the graph; capture the forward work too");
    return keep_watch(&current->relied_on, on, watch_join);
}

/* --------------------------------------------------------------------------------------- writes */

static aj_array *array_of(const interval *found)
{
    return ((const graph_link *)found)->item;
}

static bool is_equal(interval *found, void *array)
{
    return arrays_equal(array_of(found), array);
}

static bool is_on_device(interval *found, void *array)
{
    return array_of(found)->device == ((aj_array *)array)->device;
}

aj_status capture_note_write(aj_array *array, bool is_seed)
{
    const layout *where = &array->layout;
    if (!capture_current() || where->low == where->high)
        return AJ_OK;
    TRY(capture_keep(array));
    link_list *writes = &current->writes;
    graph_link *link = (graph_link *)intervals_find_equal(&writes->index, where->low, where->high,
                                                          is_equal, array);
    if (!link)
        link = add_link(writes, array, where->low, where->high);
    if (!link)
        return AJ_ERR_MEMORY;
    link->is_seed |= is_seed;
    return AJ_OK;
}

static interval *find_write(const aj_array *array, interval_filter accept, void *context)
{
    if (!capture_current())
        return NULL;
    const layout *where = &array->layout;
    return intervals_find(&current->writes.index, where->low, where->high, accept, context);
}

bool capture_writes(const aj_array *array)
{
    return find_write(array, is_on_device, (void *)array) != NULL;
}

aj_status capture_check_readable(const aj_array *array)
{
    if (capture_writes(array))
        return fail(AJ_ERR_STATE, "the array is written by the graph that is being captured, so it "
                                  "has no values yet; read it after launching the graph");
    return AJ_OK;
}

typedef struct {
    const aj_array *array;
    aj_status (*each)(aj_array *written, void *context);
    void *context;
    aj_status status;
} seed_visit;

static bool visit_seed(interval *found, void *context)
{
    seed_visit *visit = context;
    if (((graph_link *)found)->is_seed && is_on_device(found, (void *)visit->array))
        visit->status = visit->each(array_of(found), visit->context);
    return visit->status != AJ_OK;
}

aj_status capture_visit_seeds(const aj_array *array,
                              aj_status (*each)(aj_array *written, void *context), void *context)
{
    seed_visit visit = {array, each, context, AJ_OK};
    find_write(array, visit_seed, &visit);
    return visit.status;
}

static bool forget_seed(interval *found, void *array)
{
    ((graph_link *)found)->is_seed &= !is_on_device(found, array);
    return false;
}

void capture_forget_seeds(const aj_array *array)
{
    find_write(array, forget_seed, (void *)array);
}
