#include "runtime/graph/graph.h"

#include "runtime/device/profile.h"
#include "runtime/graph/seeds.h"
#include "runtime/op/barrier.h"
#include "runtime/op/claims.h"
#include "runtime/op/elements.h"
#include "runtime/op/seeds/handover.h"
#include "runtime/op/seeds/starts.h"
#include "support/interrupt.h"

static aj_status issue_run(void *context)
{
    graph_step *first = context;
    for (graph_step *step = first; step != first->after_run; step = step->next)
        TRY(step->task(step->payload));
    return AJ_OK;
}

static aj_status unqueue_paused_children(aj_graph *graph);

static aj_status make_native_graphs(aj_graph *graph)
{
    if (!graph || !graph->first || graph->is_planned)
        return AJ_OK;
    graph->is_planned = true;
    TRY(unqueue_paused_children(graph));
    for (graph_step *first = graph->first; first; first = first->after_run) {
        aj_device *device = first->queued_on;
        first->after_run = first->next;
        while (first->after_run && first->after_run->queued_on == device)
            first->after_run = first->after_run->next;
        if (!device)
            continue;
        native_graph *native = NULL;
        profile_pauses++;
        aj_status status = device->backend->graph_new(device, issue_run, first, &native);
        profile_pauses--;
        if (status == AJ_OK)
            first->native = native;
        else if (status != AJ_ERR_UNSUPPORTED)
            return status;
    }
    return AJ_OK;
}

/* A body's steps usually become part of its parent's native graph. */
aj_status graph_finish(aj_graph *graph)
{
    for (const graph_link *link = graph->renewed.first; link; link = link->next)
        watch_mark_renewable(link->item);
    TRY(capture_fuse(graph));
    if (graph->parent)
        return AJ_OK;
    TRY(capture_compile(graph));
    return make_native_graphs(graph);
}

/* A profile times the steps one by one. */
static aj_status run_plan(const aj_graph *graph)
{
    bool is_timed = is_profiling();
    for (graph_step *first = graph ? graph->first : NULL; first; first = first->after_run)
        TRY(first->native && !is_timed ? first->queued_on->backend->graph_launch(first->native)
                                       : issue_run(first));
    return AJ_OK;
}

static aj_status run_timed(const aj_graph *graph)
{
    if (!is_profiling())
        return run_plan(graph);
    aj_device *device = graph->first ? graph->first->queued_on : NULL;
    if (!device)
        TRY(device_cpu(&device));
    stopwatch timer;
    stopwatch_start(&timer, AJ_ACTIVITY_GRAPH, device, "graph");
    return stopwatch_stop(&timer, run_plan(graph));
}

/* ------------------------------------------------------------------------------------ launching */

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

aj_status graph_check(const aj_graph *graph)
{
    TRY(dependencies_check(&graph->objects, "the graph is out of date"));
    for (const graph_link *link = graph->relied_on.first; link; link = link->next)
        TRY(capture_current() ? capture_rely_on(link->item) : check_unchanged(link->item));
    for (const graph_link *link = graph->arrays.first; link; link = link->next)
        TRY(buffer_settle(((aj_array *)link->item)->buffer));
    return AJ_OK;
}

/* The tapes that were recorded in it now hold this run. */
static aj_status renew(aj_graph *graph)
{
    for (const graph_link *link = graph->renewed.first; link; link = link->next)
        TRY(watch_renew(link->item));
    for (const graph_link *link = graph->children.first; link; link = link->next)
        TRY(renew(link->item));
    graph->has_run = true;
    return AJ_OK;
}

/* Its kernels may write only some of a gradient. */
static aj_status announce_masked(const aj_graph *graph, const graph_write *write,
                                 write_mask **masks)
{
    aj_array *array = write->link.item;
    unsigned usage = graph->has_derivatives ? IR_READS : 0;
    for (const graph_op *listed = graph->first_op; listed; listed = listed->next)
        usage |= op_usage_of(&listed->work, array);
    write_kind kind = has_partial(&write->seed, WRITE_OF_ADDS) ? WRITE_OF_ADDS : WRITE_OF_SOME;
    if (write->seed.partial_kinds != 1U << kind)
        kind = has_partial(&write->seed, WRITE_OF_UPDATES) ? WRITE_OF_UPDATES : WRITE_OF_SOME;
    TRY(before_graph_write(array, kind, graph->serial));
    return masks_begin(array, usage, masks);
}

/* Its backward passes add to the gradient. Kernels that write it too leave no way to tell them from
 * what was there. */
static aj_status announce_sums(const aj_graph *graph, const graph_write *write)
{
    aj_array *array = write->link.item;
    TRY(before_graph_write(array, WRITE_OF_SUMS, graph->serial));
    if (write->seed.partial_kinds == 1U << WRITE_OF_SUMS)
        return AJ_OK;
    return before_graph_write(array, parts_are_buried(array) ? WRITE_OF_EDITS : WRITE_OF_VALUES,
                              graph->serial);
}

static aj_status announce_left(const aj_graph *graph, aj_array *gradient, stale_origin origin)
{
    if (origin.found.values)
        sample_in_launch(graph, &origin.found);
    return stale_note_left(gradient, &origin);
}

static aj_status announce_write(const aj_graph *graph, const graph_write *write, write_mask **masks)
{
    aj_array *array = write->link.item;
    const seed_notes *notes = &write->seed;
    if (has_partial(notes, WRITE_OF_SUMS))
        TRY(announce_sums(graph, write));
    else if (notes->partial_kinds && (parts_need_mask(array) || parts_are_buried(array)))
        TRY(announce_masked(graph, write, masks));
    else
        TRY(before_graph_write(array, WRITE_OF_VALUES, graph->serial));
    if (graph->ran)
        set_alias(&array->buffer->launched, array->buffer->version, write->last_version);
    if (kind_of(write->known) != CONTENTS_UNKNOWN)
        contents_set(array->buffer, contents_after(write));
    if (notes->latest == WRITE_BY_BACKWARD)
        return announce_left(graph, array, notes->origin);
    if (notes->is_seed || !array->buffer->ever_gradient)
        return AJ_OK;
    static const stale_origin of_no_tape = {.of_output = true};
    return stale_note_left(array, &of_no_tape);
}

static aj_status announce_and_run(void *context)
{
    aj_graph *graph = context;
    for (const graph_link *link = graph->relied_on.first; link; link = link->next)
        watch_set_mode(link->item, WATCH_DISPOSABLE);
    write_mask *masks = NULL;
    for (const graph_link *link = graph->writes.first; link; link = link->next) {
        aj_status status = announce_write(graph, (const graph_write *)link, &masks);
        if (status != AJ_OK)
            return masks_end(masks, status);
    }
    graph->has_run = false;

    tangent_mode *tangents = tangent_pause();
    recorder *tape = recorder_pause();
    aj_status status = run_timed(graph);
    recorder_resume(tape);
    tangent_resume(tangents);
    if (masks)
        status = masks_end(masks, status);
    return status == AJ_OK ? renew(graph) : status;
}

aj_status graph_run(aj_graph *graph)
{
    size_t count = 0;
    for (const graph_link *link = graph->gradients.first; link; link = link->next)
        count++;
    if (!holds_tapes_work(graph))
        return announce_and_run(graph);
    scratch room;
    turn own = {scratch_get(&room, count * sizeof(claim)), count, NULL};
    if (!own.claims)
        return AJ_ERR_MEMORY;
    claim *next = own.claims;
    for (const graph_link *link = graph->gradients.first; link; link = link->next)
        *next++ = (claim){.memory = ((aj_array *)link->item)->buffer,
                          .only_adds = ((const graph_gradient *)link)->only_adds};
    aj_status status = turn_begin(&own);
    if (status == AJ_OK) {
        status = seeds_launch((aj_graph *[]){graph, NULL}, announce_and_run, graph);
        turn_end(&own);
    }
    scratch_free(&room);
    return status;
}

/* ------------------------------------------------------------------------- graphs within graphs */

typedef struct {
    op_kind kind;
    const aj_array *condition;
    aj_graph *bodies[2];
    aj_device *queued_on; /* if all its steps are queued there */
} control_step;

aj_status read_condition(const aj_array *condition, bool *holds)
{
    uint64_t bits = 0;
    TRY(elements_read(condition, &bits));
    *holds = bits != 0;
    return AJ_OK;
}

static aj_status issue_steps(void *body)
{
    for (graph_step *step = body ? ((aj_graph *)body)->first : NULL; step; step = step->next)
        TRY(step->task(step->payload));
    return AJ_OK;
}

static aj_status run_body(const control_step *step, int index)
{
    return step->queued_on ? issue_steps(step->bodies[index]) : run_plan(step->bodies[index]);
}

static aj_status run_control(void *payload)
{
    const control_step *step = payload;
    if (step->kind == OP_GRAPH)
        return run_body(step, 0);
    if (step->queued_on) {
        const layout *where = &step->condition->layout;
        native_condition branch = {where->view.data,
                                   where->element_size,
                                   step->kind == OP_WHILE,
                                   issue_steps,
                                   {step->bodies[0], step->bodies[1]}};
        aj_status status = step->queued_on->backend->graph_branch(step->queued_on, &branch);
        if (status != AJ_ERR_NOT_FOUND)
            return status;
    }
    interrupt_timer timer = {0};
    for (bool holds = true;;) {
        TRY(read_condition(step->condition, &holds));
        if (step->kind == OP_IF || !holds)
            return step->kind == OP_IF ? run_body(step, !holds) : AJ_OK;
        TRY(run_body(step, 0));
        if (interrupt_is_asked(&timer))
            return fail(AJ_ERR_INTERRUPTED, "a graph's loop was interrupted");
    }
}

static aj_device *queue_of(const control_step *step)
{
    const aj_graph *first = step->bodies[0] ? step->bodies[0] : step->bodies[1];
    aj_device *device = step->condition ? step->condition->device : NULL;
    if (!device && first && first->first)
        device = first->first->queued_on;
    if (!device || !device->backend->graph_new ||
        (step->condition && !device->backend->graph_can_branch(device)))
        return NULL;
    for (int i = 0; i < 2; i++) {
        const graph_step *each = step->bodies[i] ? step->bodies[i]->first : NULL;
        for (; each; each = each->next) {
            if (each->queued_on != device)
                return NULL;
        }
    }
    return device;
}

static control_step *control_of(graph_step *step)
{
    return step->task == run_control ? (control_step *)step->payload : NULL;
}

/* A child may have had its pauses opened since it was queued as part of this graph. */
static aj_status unqueue_paused_children(aj_graph *graph)
{
    for (graph_step *step = graph ? graph->first : NULL; step; step = step->next) {
        control_step *control = control_of(step);
        if (!control || !control->queued_on)
            continue;
        TRY(unqueue_paused_children(control->bodies[0]));
        TRY(unqueue_paused_children(control->bodies[1]));
        if (queue_of(control))
            continue;
        step->queued_on = control->queued_on = NULL;
        TRY(make_native_graphs(control->bodies[0]));
        TRY(make_native_graphs(control->bodies[1]));
    }
    return AJ_OK;
}

static aj_status open_pauses(aj_graph *graph)
{
    if (!graph || !graph->gradients.first || graph->stops_at_pauses)
        return make_native_graphs(graph);
    graph->stops_at_pauses = true;
    graph->is_planned = false;
    for (graph_step *step = graph->first; step; step = step->next) {
        if (step->native)
            step->queued_on->backend->graph_free(step->native);
        step->native = NULL;
        if (step->task == pause_run)
            step->queued_on = NULL;
        control_step *control = control_of(step);
        if (!control ||
            !(holds_tapes_work(control->bodies[0]) || holds_tapes_work(control->bodies[1])))
            continue;
        step->queued_on = control->queued_on = NULL;
        TRY(open_pauses(control->bodies[0]));
        TRY(open_pauses(control->bodies[1]));
    }
    return make_native_graphs(graph);
}

aj_status graph_open_pauses(aj_graph *graph)
{
    aj_graph *paused = capture_pause();
    aj_status status = open_pauses(graph);
    capture_resume(paused);
    return status;
}

static aj_status adopt_write(const graph_write *write)
{
    static const write_kind partial[] = {WRITE_OF_UPDATES, WRITE_OF_EDITS, WRITE_OF_SUMS,
                                         WRITE_OF_ADDS, WRITE_OF_SOME};
    aj_array *array = write->link.item;
    if (!write->seed.partial_kinds)
        return write->seed.is_seed ? before_write(array) : before_backward_write(array);
    for (size_t i = 0; i < COUNT_OF(partial); i++) {
        if (has_partial(&write->seed, partial[i]))
            TRY(before_graph_write(array, partial[i], 0));
    }
    return AJ_OK;
}

aj_status graph_adopt(aj_graph *body)
{
    TRY(capture_keep_child(body));
    TRY(graph_check(body));
    for (const graph_link *link = body->writes.first; link; link = link->next)
        TRY(adopt_write((const graph_write *)link));
    thread_modes.graph->has_derivatives |= holds_tapes_work(body);
    return AJ_OK;
}

aj_status graph_plan_control(op_kind kind, aj_array *condition, aj_graph *const bodies[2])
{
    control_step step = {kind, condition, {bodies[0], bodies[1]}, NULL};
    step.queued_on = queue_of(&step);
    TRY(capture_keep(condition));
    for (int i = 0; i < 2; i++) {
        if (!bodies[i])
            continue;
        TRY(graph_adopt(bodies[i]));
        aj_graph *paused = capture_pause();
        aj_status status = step.queued_on ? AJ_OK : make_native_graphs(bodies[i]);
        capture_resume(paused);
        TRY(status);
    }
    return step_submit(step.queued_on, run_control, &step, sizeof step);
}
