#include "runtime/op/capture.h"

#include <string.h>

#include "runtime/op/elements.h"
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

static graph_link *add_link(link_list *list, void *item, uintptr_t low, uintptr_t high)
{
    graph_link *link = mem_alloc(sizeof *link);
    if (!link)
        return NULL;
    *link = (graph_link){{.low = low, .high = high}, list->first, item, .latest = WRITE_OF_ZEROS};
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

/* Gives NULL if there is nothing to note. */
static aj_status get_write(aj_array *array, graph_link **out)
{
    const layout *where = &array->layout;
    *out = NULL;
    if (!capture_current() || where->low == where->high)
        return AJ_OK;
    TRY(capture_keep(array));
    link_list *writes = &thread_modes.graph->writes;
    graph_link *link = (graph_link *)intervals_find_equal(&writes->index, where->low, where->high,
                                                          is_equal, array);
    if (!link) {
        bool is_first = !capture_writes(array);
        link = add_link(writes, array, where->low, where->high);
        if (!link)
            return AJ_ERR_MEMORY;
        link->first_version = is_first ? version_as_recorded(array->buffer) : UINT64_MAX;
    }
    link->order = ++thread_modes.graph->write_count;
    *out = link;
    return AJ_OK;
}

static bool starts_at_version(interval *found, void *version)
{
    return ((graph_link *)found)->first_version == *(uint64_t *)version;
}

aj_status origin_follow_graph(stale_origin *origin, aj_graph *forward, const aj_array *values)
{
    origin->ran_at_launch = &forward->ran;
    const graph_link *write =
        values ? (graph_link *)intervals_find(&forward->writes.index, values->layout.low,
                                              values->layout.high, starts_at_version,
                                              &origin->first_version)
               : NULL;
    if (write)
        origin->version_at_launch = &write->version_at_launch;

    const aj_graph *open = capture_current();
    while (open && open != forward)
        open = open->parent;
    bool added = false;
    if (capture_current() && !open)
        TRY(add_handle(&thread_modes.graph->forwards, forward, &added));
    forward->references += added;
    return AJ_OK;
}

aj_status capture_note_write(aj_array *array, bool is_seed)
{
    graph_link *link = NULL;
    TRY(get_write(array, &link));
    if (link) {
        link->is_seed |= is_seed;
        link->is_partial = false;
    }
    return AJ_OK;
}

aj_status capture_note_seed(aj_array *array, write_kind kind)
{
    graph_link *link = NULL;
    bool is_first = kind == WRITE_OF_SOME && !capture_writes(array);
    TRY(get_write(array, &link));
    if (!link)
        return AJ_OK;
    bool follows_backward = link->latest == WRITE_BY_BACKWARD;
    if (follows_backward)
        link->before_partial = thread_modes.graph->last;
    link->is_partial = kind == WRITE_OF_SOME && (is_first || follows_backward || link->is_partial);
    link->is_seed = true;
    link->latest = kind == WRITE_OF_SOME ? WRITE_OF_VALUES : kind;
    return AJ_OK;
}

static interval *find_write(const aj_array *array, interval_filter accept, void *context)
{
    if (!capture_current())
        return NULL;
    const layout *where = &array->layout;
    return intervals_find(&thread_modes.graph->writes.index, where->low, where->high, accept,
                          context);
}

/* After a launch, what a tape only added to may be a seed for another. */
static void set_origin(graph_link *link, stale_origin origin, bool is_borrowed)
{
    link->is_seed = !origin.of_output;
    link->latest = WRITE_BY_BACKWARD;
    link->origin = origin;
    link->borrows_origin = is_borrowed;
}

static bool lend_origin(interval *found, void *context)
{
    const graph_link *output = context;
    graph_link *link = (graph_link *)found;
    bool is_output_too = link->latest == WRITE_BY_BACKWARD && link->origin.of_output &&
                         link->origin.began == output->origin.began;
    if (!is_output_too && is_on_device(found, output->item))
        set_origin(link, output->origin, true);
    return false;
}

aj_status capture_note_left(aj_array *gradient, stale_origin origin)
{
    graph_link *link = NULL;
    TRY(get_write(gradient, &link));
    if (link)
        set_origin(link, origin, false);
    if (link && origin.of_output)
        find_write(gradient, lend_origin, link);
    return AJ_OK;
}

void capture_finish_writes(aj_graph *graph)
{
    graph_link *borrowers = NULL;
    graph_link **end = &borrowers;
    for (graph_link **link = &graph->writes.first; *link;) {
        (*link)->last_version = version_as_recorded(((aj_array *)(*link)->item)->buffer);
        if (!(*link)->borrows_origin) {
            link = &(*link)->next;
            continue;
        }
        *end = *link;
        *link = (*link)->next;
        end = &(*end)->next;
    }
    *end = graph->writes.first;
    graph->writes.first = borrowers;
}

bool capture_writes(const aj_array *array)
{
    return find_write(array, is_on_device, (void *)array) != NULL;
}

aj_status capture_check_readable(const aj_array *array)
{
    bool is_written = false;
    for (const aj_graph *graph = capture_current(); graph; graph = graph->parent)
        is_written |= intervals_find(&graph->writes.index, array->layout.low, array->layout.high,
                                     is_on_device, (void *)array) != NULL;
    if (is_written)
        return fail(AJ_ERR_STATE, "the array is written by the graph that is being captured, so it "
                                  "has no values yet; read it after launching the graph");
    return AJ_OK;
}

typedef struct {
    const aj_array *array;
    stale_filter filter;
    const void *question;
    aj_status (*each)(aj_array *written, void *context);
    void *context;
    aj_status status;
} seed_visit;

static bool visit_seed(interval *found, void *context)
{
    seed_visit *visit = context;
    const graph_link *link = (graph_link *)found;
    bool is_seed = link->latest == WRITE_BY_BACKWARD
                       ? !visit->filter(&link->origin, visit->question)
                       : link->is_seed;
    if (is_seed && is_on_device(found, (void *)visit->array))
        visit->status = visit->each(array_of(found), visit->context);
    return visit->status != AJ_OK;
}

aj_status capture_visit_seeds(const aj_array *array, stale_filter is_stale, const void *question,
                              aj_status (*each)(aj_array *written, void *context), void *context)
{
    seed_visit visit = {array, is_stale, question, each, context, AJ_OK};
    find_write(array, visit_seed, &visit);
    return visit.status;
}

typedef struct {
    const aj_array *gradient;
    bool is_intact;
    stale_filter accept;
    const void *question;
} origin_search;

static bool has_origin(interval *found, void *context)
{
    const origin_search *search = context;
    const graph_link *link = (graph_link *)found;
    return (!search->is_intact || link->latest == WRITE_BY_BACKWARD) &&
           is_on_device(found, (void *)search->gradient) &&
           search->accept(&link->origin, search->question);
}

bool capture_has_part(const aj_array *gradient, bool is_intact, stale_filter accept,
                      const void *question)
{
    return find_write(gradient, has_origin,
                      &(origin_search){gradient, is_intact, accept, question});
}

static bool is_seeded_from_start(interval *found, void *gradient)
{
    const graph_link *write = (graph_link *)found;
    return write->is_partial && !write->before_partial && is_on_device(found, gradient);
}

static bool is_another(interval *found, void *write)
{
    return found != write && is_on_device(found, array_of(write));
}

aj_status capture_clear_under_seeds(const aj_array *gradient, stale_filter is_stale,
                                    const void *question)
{
    graph_link *write = (graph_link *)find_write(gradient, is_equal, (void *)gradient);
    if (!write || !write->is_partial || !write->before_partial ||
        !is_stale(&write->origin, question) || find_write(gradient, is_another, write))
        return AJ_OK;
    aj_graph *graph = thread_modes.graph;
    graph_step *last = graph->last;
    TRY(elements_fill(gradient, NULL));
    if (last == graph->last || last == write->before_partial)
        return AJ_OK;
    graph->last->next = write->before_partial->next;
    write->before_partial->next = last->next;
    last->next = NULL;
    graph->last = last;
    return AJ_OK;
}

aj_status capture_note_gradient(aj_array *gradient, const tape_output *output)
{
    if (!capture_current())
        return AJ_OK;
    link_list *gradients = &thread_modes.graph->gradients;
    bool added = false;
    TRY(capture_keep(gradient));
    TRY(add_handle(gradients, gradient, &added));
    if (!added || !output)
        return AJ_OK;
    graph_link *link = gradients->first;
    link->is_cleared = !capture_writes(gradient);
    link->is_partly_seeded = find_write(gradient, is_seeded_from_start, gradient) != NULL;
    if (!(link->is_cleared || link->is_partly_seeded) || !output->values ||
        capture_writes(output->values))
        return AJ_OK;
    link->output = *output;
    return capture_keep(output->values);
}

aj_status refuse_split_segments(const aj_array *gradient)
{
    return fail(
        AJ_ERR_GRADIENT,
        "an output's gradient, of shape %s, holds what the next segment's tape passed back, "
        "and the graph's backward pass would clear it; capture both backward passes in one "
        "graph, or give the captured one that gradient as the output's seed, or zero it",
        spell_shape(gradient->layout.view.shape, gradient->layout.ndim).text);
}

static bool is_written_after(interval *found, void *other)
{
    const graph_link *earlier = other;
    return ((graph_link *)found)->order > earlier->order && is_on_device(found, earlier->item);
}

/* `cleared` is a child's gradient. */
static bool is_passed_back(interval *found, void *cleared)
{
    const graph_link *write = (graph_link *)found;
    const tape_output *output = &((graph_link *)cleared)->output;
    return write->latest == WRITE_BY_BACKWARD && is_on_device(found, output->values) &&
           is_next_segment(&write->origin, output) &&
           !find_write(output->values, is_written_after, found);
}

static bool has_callers_values(interval *found, void *array)
{
    return ((graph_link *)found)->latest == WRITE_OF_VALUES && is_on_device(found, array);
}

/* A child's recording takes up these values from the capture, and not from before the launch. */
static aj_status note_rewrites(const aj_graph *child)
{
    for (graph_link *write = child->writes.first; write; write = write->next) {
        const aj_array *array = write->item;
        if (!capture_writes(array))
            continue;
        link_list *rewrites = &thread_modes.graph->rewrites;
        uintptr_t address = (uintptr_t)write;
        graph_link *link =
            (graph_link *)intervals_find_equal(&rewrites->index, address, address + 1, NULL, NULL);
        link = link ? link : add_link(rewrites, write, address, address + 1);
        if (!link)
            return AJ_ERR_MEMORY;
        link->first_version = version_as_recorded(array->buffer);
    }
    return AJ_OK;
}

aj_status capture_inherit_gradients(const aj_graph *child)
{
    for (const graph_link *link = child ? child->gradients.first : NULL; link; link = link->next) {
        if (link->is_cleared && find_write(link->item, has_callers_values, link->item))
            return fail(AJ_ERR_GRADIENT,
                        "an output's gradient was written before a body or a graph whose backward "
                        "pass would clear it; write that seed in the same body or graph, or give "
                        "it to backward");
        if (link->is_cleared && link->output.values &&
            find_write(link->item, is_passed_back, (void *)link))
            return refuse_split_segments(link->item);
        bool clears = link->is_cleared || link->is_partly_seeded;
        const graph_link *known = capture_current() ? thread_modes.graph->gradients.first : NULL;
        TRY(capture_note_gradient(link->item, clears ? &link->output : NULL));
        graph_link *own = capture_current() ? thread_modes.graph->gradients.first : NULL;
        if (own != known && link->is_partly_seeded) {
            own->is_partly_seeded |= own->is_cleared;
            own->is_cleared = false;
        }
    }
    if (!holds_tapes_work(child) || !capture_current())
        return AJ_OK;
    TRY(capture_keep_child((aj_graph *)child));
    return note_rewrites(child);
}

aj_status capture_inherit_origins(const aj_graph *child)
{
    /* The child's backward passes count as coming after its other writes. */
    uint64_t start = capture_current() ? thread_modes.graph->write_count : 0;
    for (const graph_link *link = child ? child->writes.first : NULL; link; link = link->next) {
        graph_link *own = NULL;
        TRY(get_write(link->item, &own));
        if (own && link->origin.tape)
            set_origin(own, link->origin, link->borrows_origin);
        if (link->latest != WRITE_BY_BACKWARD && link->is_seed)
            TRY(capture_note_seed(link->item, link->latest));
        if (own && link->latest != WRITE_BY_BACKWARD)
            own->order = start;
        buffer *memory = ((aj_array *)link->item)->buffer;
        if (own && holds_tapes_work(child) && !recorder_current() &&
            link->last_version != link->first_version)
            set_alias(&memory->launched, memory->version, link->last_version);
    }
    return AJ_OK;
}
