#include "runtime/api/graph.h"

#include "runtime/op/lookup.h"
#include "runtime/op/seeds/captured.h"
#include "runtime/op/untracked.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"
#include "support/thread_exit.h"

static const char holds_derivatives[] = "a graph that holds a tape's work or tangents was launched "
                                        "on arrays with derivatives, and none "
                                        "flows through it; capture only the primal work in it";

/* ------------------------------------------------------------------------------------ capturing */

bool aj_is_capturing(void)
{
    return capture_current() != NULL;
}

static void discard_capture(void)
{
    if (thread_modes.graph)
        (void)aj_capture_end(NULL);
}

aj_status aj_capture_begin(void)
{
    if (thread_modes.graph)
        return fail(AJ_ERR_STATE, "this thread is already capturing a graph; end that first");
    static _Thread_local exit_hook hook = {.run = discard_capture};
    TRY(at_thread_exit(&hook));
    aj_graph *graph = graph_new();
    if (!graph)
        return AJ_ERR_MEMORY;

    /* The modes around the capture take the work when the graph is launched. But a plain tape
     * records it now, so that it can follow launches that come after it has ended. */
    recorder *tape = recorder_current();
    graph->paused_tangents = tangent_pause();
    if (tape && (tape->has_budget || graph->paused_tangents))
        graph->paused_tape = recorder_pause();
    thread_modes.graph = graph;
    open_modes++;
    return AJ_OK;
}

/* Gives the graph, or releases it. */
static aj_status finish(aj_graph *graph, aj_status status, aj_graph **out)
{
    captured_finish(graph);
    if (out && status == AJ_OK)
        status = graph_finish(graph);
    graph->parent = NULL;
    if (out && status == AJ_OK)
        *out = graph;
    else
        aj_graph_release(graph);
    return status;
}

aj_status aj_capture_end(aj_graph **out)
{
    if (out)
        *out = NULL;
    aj_graph *graph = thread_modes.graph;
    if (!graph)
        return fail(AJ_ERR_STATE, "this thread is not capturing a graph");
    if (graph->parent || graph->open_ops)
        return fail(AJ_ERR_STATE, "a capture cannot end inside a condition's body or a custom op");
    thread_modes.graph = NULL;
    open_modes--;
    if (graph->paused_tape)
        recorder_resume(graph->paused_tape);
    if (graph->paused_tangents)
        tangent_resume(graph->paused_tangents);
    return finish(graph, AJ_OK, out);
}

aj_status capture_body(aj_status (*issue)(void *context), void *context, aj_graph **out)
{
    aj_graph *body = graph_new();
    if (!body)
        return AJ_ERR_MEMORY;
    body->parent = capture_pause();
    capture_resume(body);
    body->paused_tape = recorder_pause();
    aj_status status = issue(context);
    recorder_resume(body->paused_tape);
    capture_resume(body->parent);
    return finish(body, status, out);
}

/* ------------------------------------------------------------------------------------ launching */

static aj_array *stand_in_for(const array_map *map, aj_array *array)
{
    for (uint32_t i = 0; map && i < map->count; i++) {
        if (map->originals[i] == array)
            return map->stand_ins[i];
    }
    return array;
}

static aj_status submit_again(const op *work, const array_map *map)
{
    if (work->kind == OP_GRAPH)
        return graph_submit(control_bodies(work)[0], map);
    if (work->kind == OP_IF || work->kind == OP_WHILE)
        return control_submit(work->kind, stand_in_for(map, work->arrays[0]), control_bodies(work),
                              map);
    if (!map || map->rebinds)
        return map ? lookups_submit_rebound(work) : op_submit(work);
    scratch room;
    aj_array **arrays = (aj_array **)scratch_get(&room, work->count * sizeof *arrays);
    for (uint32_t i = 0; arrays && i < work->count; i++)
        arrays[i] = stand_in_for(map, work->arrays[i]);
    aj_status status = arrays ? op_submit_on(work, arrays, op_submit) : AJ_ERR_MEMORY;
    scratch_free(&room);
    return status;
}

static aj_status run_whole(aj_graph *graph)
{
    TRY(graph_check(graph));
    if (capture_current())
        return control_submit(OP_GRAPH, NULL, (aj_graph *[]){graph, NULL}, NULL);
    TRY(graph_run(graph));
    if (!any_mode_is_open() || modes_name() || holds_tapes_work(graph))
        return AJ_OK;
    for (const graph_op *listed = graph->first_op; listed; listed = listed->next)
        TRY(untracked_spread(&listed->work, NULL));
    return AJ_OK;
}

/* Its plan has work that its ops would not do, or it holds untracked values. */
static aj_status run_untracked(aj_graph *graph)
{
    const char *cause = graph->untracked ? graph->untracked : holds_derivatives;
    bool is_differentiated = graph->untracked;
    for (const graph_link *link = graph->arrays.first; link && !is_differentiated;
         link = link->next)
        TRY(modes_differentiate(link->item, &is_differentiated));
    if (is_differentiated && tangent_current())
        return fail(AJ_ERR_GRADIENT, "%s", cause);

    recorder *tape = recorder_pause();
    aj_status status = run_whole(graph);
    recorder_resume(tape);
    for (const graph_link *link = graph->writes.first; link && status == AJ_OK; link = link->next)
        status = is_differentiated && type_has_floats(((aj_array *)link->item)->type)
                     ? untracked_declare(link->item, cause)
                     : AJ_OK;
    return status;
}

/* Its first launch does the work that the tape recorded last. */
static aj_status run_as_recorded(aj_graph *graph)
{
    aj_tape *tape = (aj_tape *)recorder_current();
    TRY(run_whole(graph));
    for (graph_link *link = graph->writes.first; link; link = link->next) {
        buffer *memory = ((aj_array *)link->item)->buffer;
        tape_accept_writes(tape, link->item);
        ((graph_write *)link)->last_version = memory->version;
        set_alias(&memory->launched, memory->version, memory->version);
    }
    return AJ_OK;
}

aj_status graph_submit(const aj_graph *graph, const array_map *map)
{
    if (!graph)
        return AJ_OK;
    bool is_recorded = graph->recorded_by && graph->recorded_by == recording_serial();
    if (is_recorded && !graph->has_run && !graph->has_derivatives && !tangent_current() &&
        !capture_current() && tape_ends_in((aj_tape *)recorder_current(), graph))
        return run_as_recorded((aj_graph *)graph);
    if (graph->has_derivatives || graph->untracked || (is_recorded && !graph->has_run))
        return run_untracked((aj_graph *)graph);
    TRY(map && map->rebinds ? dependencies_pass_on(&graph->objects) : graph_check(graph));
    for (const graph_op *listed = graph->first_op; listed; listed = listed->next)
        TRY(submit_again(&listed->work, map));
    return AJ_OK;
}

static bool can_rebind(const aj_graph *graph)
{
    if (holds_tapes_work(graph))
        return false;
    for (const graph_op *listed = graph ? graph->first_op : NULL; listed; listed = listed->next) {
        const op *work = &listed->work;
        bool has_bodies = op_is_custom(work) && work->kind != OP_CUSTOM;
        if (work->kind == OP_CUSTOM || !lookups_can_rebind(work) ||
            (has_bodies &&
             !(can_rebind(control_bodies(work)[0]) && can_rebind(control_bodies(work)[1]))))
            return false;
    }
    return true;
}

/* A graph that only queries a grid or mesh follows it to new arrays, by capturing its ops again.
 * One that is part of another graph stays as it is. */
static aj_status follow_objects(aj_graph *graph)
{
    if (!dependencies_need_rebinding(&graph->objects) || graph->references != 1 || modes_name() ||
        !can_rebind(graph))
        return AJ_OK;
    TRY(aj_capture_begin());
    aj_status status = graph_submit(graph, &(array_map){.rebinds = true});
    aj_graph *fresh = NULL;
    if (status != AJ_OK) {
        (void)aj_capture_end(NULL);
        return status;
    }
    TRY(aj_capture_end(&fresh));
    aj_graph old = *graph;
    *graph = *fresh;
    *fresh = old;
    aj_graph_release(fresh);
    return AJ_OK;
}

aj_status aj_graph_launch(aj_graph *graph)
{
    REQUIRE(graph);
    TRY(follow_objects(graph));
    if (recorder_current() || tangent_current())
        return graph_submit(graph, NULL);

    /* Another thread's tape may come to use the results. */
    for (const graph_op *listed = graph->first_op; listed && open_recordings; listed = listed->next)
        TRY(untracked_spread(&listed->work, NULL));
    return run_whole(graph);
}
