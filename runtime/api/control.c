/* Ifs and whiles. Outside a capture the host reads the condition, so a tape records the work that
 * ran. In one they are ops with graphs for bodies, whose derivative runs the bodies again. */
#include "runtime/api/graph.h"
#include "runtime/api/guard.h"
#include "runtime/graph/nested_seeds.h"
#include "runtime/graph/seeds.h"
#include "runtime/op/custom.h"
#include "runtime/op/elements.h"
#include "runtime/op/seeds/starts.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"
#include "support/interrupt.h"

typedef struct {
    custom custom; /* first, so that an op's state is its control */
    aj_graph *bodies[2];
    bool forces_backward; /* as the tape that recorded it does */
    arena memory;
    LIST(aj_array *) arrays; /* as the bodies know them; the condition is the first */
    LIST(uint8_t) usage;
} control;

aj_graph *const *control_bodies(const op *work)
{
    return ((control *)work->as.custom)->bodies;
}

/* ---------------------------------------------------------------------------------- on the host */

/* The bodies are for true and for false. Any of them may be NULL. */
typedef struct {
    aj_work_callback issue[2];
    void *contexts[2];
} branches;

static aj_status run_on_host(op_kind kind, aj_array *condition, branches bodies)
{
    interrupt_timer timer = {0};
    for (bool holds = true;;) {
        TRY(read_condition(condition, &holds));
        TRY(guard_record(condition, holds));
        if (bodies.issue[!holds])
            TRY(bodies.issue[!holds](bodies.contexts[!holds]));
        if (kind == OP_IF || !holds)
            return AJ_OK;
        if (interrupt_is_asked(&timer))
            return fail(AJ_ERR_INTERRUPTED, "a loop was interrupted");
    }
}

typedef struct {
    const aj_graph *graph;
    const array_map *map;
} submission;

static aj_status submit_body(void *context)
{
    const submission *body = context;
    return graph_submit(body->graph, body->map);
}

/* ------------------------------------------------------------------------------- the derivative */

/* Gives each array a stand-in with its saved values. Those of one buffer share memory as it does.
 */
static aj_status make_stand_ins(const control *state, aj_array *const *saved, aj_array **stand_ins)
{
    aj_array *const *arrays = state->arrays.items;
    for (uint32_t first = 0; first < state->arrays.count; first++) {
        if (stand_ins[first])
            continue;
        uintptr_t low = UINTPTR_MAX;
        uintptr_t high = 0;
        for (uint32_t i = first; i < state->arrays.count; i++) {
            if (arrays[i]->buffer != arrays[first]->buffer)
                continue;
            low = arrays[i]->layout.low < low ? arrays[i]->layout.low : low;
            high = arrays[i]->layout.high > high ? arrays[i]->layout.high : high;
        }
        low -= low % sizeof(max_align_t);
        int64_t bytes = (int64_t)(high - low);
        aj_array *block = NULL;
        aj_status status = array_of_scalars(arrays[first]->device, IR_U8, 1, &bytes, false, &block);
        for (uint32_t i = first; i < state->arrays.count && status == AJ_OK; i++) {
            if (arrays[i]->buffer != arrays[first]->buffer)
                continue;
            uintptr_t offset = (uintptr_t)arrays[i]->layout.view.data - low;
            layout where =
                layout_moved(&arrays[i]->layout, (char *)block->layout.view.data + offset);
            status = array_in(block->buffer, arrays[i]->type, &where, &stand_ins[i]);
            if (status == AJ_OK) {
                stand_ins[i]->is_constant = arrays[i]->is_constant;
                status = elements_copy(stand_ins[i], saved[i]);
            }
        }
        aj_array_release(block);
        TRY(status);
    }
    return AJ_OK;
}

static aj_status record_again(aj_tape *tape, const op *work, aj_array **stand_ins,
                              aj_array *const *gradients)
{
    const control *state = (control *)work->as.custom;
    for (uint32_t i = 0; i < work->count; i++) {
        if (gradients[i])
            TRY(tape_add_source(tape, stand_ins[i], gradients[i]));
    }
    array_map map = {state->arrays.items, stand_ins, work->count, false};
    TRY(aj_tape_force_backward(tape, state->forces_backward));
    TRY(aj_tape_begin(tape));
    TRY(control_submit(work->kind, stand_ins[0], state->bodies, &map));
    TRY(aj_tape_end(tape));
    return aj_tape_backward(tape, NULL, 0);
}

static aj_status reverse_now(const op *work, aj_array *const *saved, aj_array *const *gradients)
{
    aj_array **stand_ins = (aj_array **)mem_alloc(work->count * sizeof *stand_ins);
    aj_tape *tape = NULL;
    aj_status status = stand_ins ? tape_create_by_hand(&tape) : AJ_ERR_MEMORY;
    if (status == AJ_OK)
        status = make_stand_ins((control *)work->as.custom, saved, stand_ins);
    if (status == AJ_OK)
        status = record_again(tape, work, stand_ins, gradients);
    aj_tape_release(tape);
    for (uint32_t i = 0; stand_ins && i < work->count; i++)
        aj_array_release(stand_ins[i]);
    mem_free((void *)stand_ins);
    return status;
}

/* How many trips there are is known only as the graph runs, so the host does this each time. */
static aj_status reverse(const op *work, aj_array *const *saved, aj_array *const *gradients)
{
    if (tangent_current() && capture_current())
        return fail(AJ_ERR_GRADIENT,
                    "a captured Hessian product cannot hold an if or a while; "
                    "capture the loss, and launch that graph in the product's function");
    return custom_call_on_host(reverse_now, work, saved, gradients);
}

/* ------------------------------------------------------------------------------------- as an op */

static aj_status claim_tangents(const op *work)
{
    for (uint32_t i = 0; i < work->count; i++) {
        aj_array *tangent = NULL;
        if (op_writes(work, i) && type_has_floats(work->arrays[i]->type))
            TRY(tangent_current()->claim(work->arrays[i], 0, &tangent));
        aj_array_release(tangent);
    }
    return AJ_OK;
}

/* The bodies are captured again, now with tangents, which must exist whether or not a body runs. */
static aj_status plan_with_tangents(const op *work)
{
    aj_graph *bodies[2] = {NULL};
    aj_status status = claim_tangents(work);
    for (int i = 0; i < 2 && status == AJ_OK; i++) {
        submission body = {control_bodies(work)[i], NULL};
        if (body.graph)
            status = capture_body(submit_body, &body, &bodies[i]);
    }
    if (status == AJ_OK)
        status = graph_plan_control(work->kind, work->arrays[0], bodies);
    aj_graph_release(bodies[0]);
    aj_graph_release(bodies[1]);
    return status;
}

static aj_status run(const op *work)
{
    const control *state = (control *)work->as.custom;
    if (!capture_current()) { /* as in a replay */
        recorder *tape = recorder_pause();
        array_map map = {state->arrays.items, work->arrays, work->count, false};
        aj_status status = control_submit(work->kind, work->arrays[0], state->bodies, &map);
        recorder_resume(tape);
        return status;
    }
    if (work->kind == OP_GRAPH)
        TRY(graph_plan_control(work->kind, NULL, state->bodies));
    else
        TRY(tangent_current() ? plan_with_tangents(work)
                              : graph_plan_control(work->kind, work->arrays[0], state->bodies));
    TRY(nested_inherit(work->kind, state->bodies[0]));
    return nested_inherit(work->kind, state->bodies[1]);
}

static void destroy(custom *self)
{
    control *state = (control *)self;
    aj_graph_release(state->bodies[0]);
    aj_graph_release(state->bodies[1]);
    arena_free(&state->memory);
    mem_free(state);
}

static void add_array(control *state, aj_array *array, bool is_written)
{
    uint32_t index = 0;
    while (index < state->arrays.count && state->arrays.items[index] != array)
        index++;
    if (index == state->arrays.count) {
        PUSH(&state->memory, &state->arrays, array);
        PUSH(&state->memory, &state->usage, USE_READ | USE_SAVED_BEFORE);
    }
    state->usage.items[index] |= is_written ? USE_WRITE : 0;
}

static void add_body(control *state, const aj_graph *body)
{
    if (holds_tapes_work(body))
        state->custom.refusal =
            "the body of a captured if or while holds a tape's work or tangents, "
            "so it has no gradient";
    if (body->untracked)
        state->custom.refusal = body->untracked;
    for (const graph_op *listed = body->first_op; listed; listed = listed->next) {
        const op *work = &listed->work;
        if (work->kind == OP_LAUNCH && work->as.launch->value_grads)
            state->custom.refusal =
                "a launch in the body of a captured if or while has a value with "
                "a gradient, such as a Parameter; pass it in an array";
        if (op_is_custom(work) && work->as.custom->refusal)
            state->custom.refusal = work->as.custom->refusal;
        for (uint32_t i = 0; i < work->count; i++) {
            if (work->arrays[i] && work->arrays[i]->layout.count)
                add_array(state, work->arrays[i], op_writes(work, i));
        }
    }
}

/* Backward sees a gradient only before and after the bodies, and so misses what they add to it. */
static bool reads_retained(const control *state, const aj_graph *body)
{
    for (const graph_op *listed = body ? body->first_op : NULL; listed; listed = listed->next) {
        const op *work = &listed->work;
        for (uint32_t i = 0; i < work->count; i++) {
            const aj_array *array = work->arrays[i];
            if (!array || !array->retain_grad || !op_reads(work, i) || op_writes(work, i))
                continue;
            for (uint32_t j = 0; j < state->arrays.count; j++) {
                if ((state->usage.items[j] & USE_WRITE) &&
                    arrays_overlap(state->arrays.items[j], array))
                    return true;
            }
        }
    }
    return false;
}

typedef struct {
    control *state;
    aj_array *condition;
} survey;

static void list_arrays(void *context)
{
    const survey *job = context;
    if (job->condition)
        add_array(job->state, job->condition, false);
    for (int i = 0; i < 2; i++) {
        if (job->state->bodies[i])
            add_body(job->state, job->state->bodies[i]);
    }
}

static aj_status submit(void *work)
{
    return op_submit(work);
}

static aj_status submit_bodies(op_kind kind, aj_array *condition, aj_graph *const bodies[2])
{
    control *state = mem_alloc(sizeof *state);
    if (!state)
        return AJ_ERR_MEMORY;
    state->custom = (custom){1, "a captured if or while", .run = run, .destroy = destroy};
    const recorder *tape = recorder_current();
    state->forces_backward = tape && tape->forces_backward;
    state->bodies[0] = aj_graph_retain(bodies[0]);
    state->bodies[1] = aj_graph_retain(bodies[1]);
    aj_status status = attempt(list_arrays, &(survey){state, condition});
    if (status == AJ_OK && (reads_retained(state, bodies[0]) || reads_retained(state, bodies[1])))
        state->custom.refusal = "the body of a captured if or while writes and reads an array with "
                                "retain_grad, whose gradient cannot be kept there; turn that off";
    state->custom.usage = state->usage.items;
    state->custom.reverse = state->custom.refusal ? NULL : reverse;
    op work = {kind, state->arrays.count, state->arrays.items, {.custom = &state->custom}};
    if (status == AJ_OK)
        status = seeds_launch(bodies, submit, &work);
    custom_release(&state->custom);
    return status;
}

/* A loop whose body has backward passes. */
typedef struct {
    aj_array *condition;
    aj_graph *body;
    aj_graph *later_trip;
} gradient_loop;

static aj_status submit_later_trip(void *context)
{
    aj_graph *body = ((gradient_loop *)context)->body;
    TRY(graph_adopt(body));
    TRY(starts_assume_run(body));
    TRY(nested_inherit(OP_GRAPH, body));
    return submit_bodies(OP_GRAPH, NULL, (aj_graph *[]){body, NULL});
}

static aj_status submit_all_trips(void *context)
{
    const gradient_loop *loop = context;
    TRY(submit_bodies(OP_GRAPH, NULL, (aj_graph *[]){loop->body, NULL}));
    return submit_bodies(OP_WHILE, loop->condition, (aj_graph *[]){loop->later_trip, NULL});
}

/* A trip may have to clear or save what the last left in gradients. The first then runs apart. */
static aj_status submit_gradient_loop(aj_array *condition, aj_graph *body)
{
    gradient_loop loop = {condition, body, NULL};
    aj_graph *all = NULL;
    TRY(capture_body(submit_later_trip, &loop, &loop.later_trip));
    bool is_plain = loop.later_trip->first == loop.later_trip->last;
    aj_status status = is_plain ? AJ_OK : capture_body(submit_all_trips, &loop, &all);
    if (status == AJ_OK)
        status = submit_bodies(all ? OP_IF : OP_WHILE, condition,
                               (aj_graph *[]){all ? all : body, NULL});
    aj_graph_release(all);
    aj_graph_release(loop.later_trip);
    return status;
}

static aj_status submit_as_op(op_kind kind, aj_array *condition, aj_graph *const bodies[2])
{
    return kind == OP_WHILE && bodies[0] && bodies[0]->gradients.first
               ? submit_gradient_loop(condition, bodies[0])
               : submit_bodies(kind, condition, bodies);
}

/* The bodies are first captured with no tangents, so that their ops are the caller's alone. */
static aj_status capture_control(op_kind kind, aj_array *condition, branches issued)
{
    aj_graph *bodies[2] = {NULL};
    aj_status status = AJ_OK;
    tangent_mode *tangents = tangent_pause();
    for (int i = 0; i < 2 && status == AJ_OK; i++) {
        if (issued.issue[i])
            status = capture_body(issued.issue[i], issued.contexts[i], &bodies[i]);
        if (tangents && bodies[i] && bodies[i]->untracked)
            status = fail(AJ_ERR_GRADIENT, "%s", bodies[i]->untracked);
    }
    tangent_resume(tangents);
    if (status == AJ_OK)
        status = submit_as_op(kind, condition, bodies);
    aj_graph_release(bodies[0]);
    aj_graph_release(bodies[1]);
    return status;
}

aj_status control_submit(op_kind kind, aj_array *condition, aj_graph *const bodies[2],
                         const array_map *map)
{
    if (capture_current() && !map)
        return submit_as_op(kind, condition, bodies);
    submission again[] = {{bodies[0], map}, {bodies[1], map}};
    branches issued = {{submit_body, submit_body}, {&again[0], &again[1]}};
    return (capture_current() ? capture_control : run_on_host)(kind, condition, issued);
}

static aj_status start(op_kind kind, aj_array *condition, branches issued)
{
    const type *element = condition->type;
    if (element->kind != TYPE_SCALAR || ir_is_float(element->scalar) || !condition->layout.count)
        return fail(AJ_ERR_TYPE,
                    "a condition needs an array with an integer or bool in it, but has "
                    "one of %s with shape %s",
                    element->name,
                    spell_shape(condition->layout.view.shape, condition->layout.ndim).text);
    aj_array *first = NULL;
    TRY(aj_array_view(condition, NULL, 0, 1, (int64_t[]){1}, NULL, &first));
    aj_status status = (capture_current() ? capture_control : run_on_host)(kind, first, issued);
    aj_array_release(first);
    return status;
}

aj_status aj_if(aj_array *condition, aj_work_callback on_true, aj_work_callback on_false,
                void *context)
{
    REQUIRE(condition);
    return start(OP_IF, condition, (branches){{on_true, on_false}, {context, context}});
}

aj_status aj_while(aj_array *condition, aj_work_callback body, void *context)
{
    REQUIRE(condition);
    REQUIRE(body);
    return start(OP_WHILE, condition, (branches){{body, NULL}, {context, NULL}});
}
