/* The caller's custom ops, and record_func, which is one whose primal work is already done. */
#include "runtime/op/custom.h"

#include <stdio.h>
#include <string.h>

#include "runtime/memory/stamp.h"
#include "runtime/op/barrier.h"
#include "runtime/op/callback.h"
#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"

enum {
    TEXT_BYTES = 256,
    OP_FLAGS = AJ_CUSTOM_CAPTURABLE | AJ_CUSTOM_COLLECTIVE
};

typedef struct {
    custom custom; /* first, so that an op's state is the caller's */
    aj_custom_op given;
    aj_work_callback backward; /* of record_func */
    _Atomic bool is_recorded;  /* in a graph, whose launches call `forward` with no tape on */
    char name[TEXT_BYTES];
    char refusal[2 * TEXT_BYTES];
    uint8_t usage[];
} callers_op;

static void destroy(custom *self)
{
    callers_op *state = (callers_op *)self;
    if (state->given.release)
        state->given.release(state->given.context);
    mem_free(state);
}

static const callers_op *state_of(const op *work)
{
    return (const callers_op *)work->as.custom;
}

static uint32_t directions_carried(void)
{
    return tangent_current() ? tangent_current()->directions : 1;
}

/* Calls `function` with room for a list of values and one for each direction, and releases the
 * arrays that it leaves there. */
static aj_status with_lists(aj_status (*function)(const op *, aj_array *const *, aj_array *const *,
                                                  aj_array **),
                            const op *work, aj_array *const *values, aj_array *const *derivatives)
{
    size_t count = (1 + (size_t)directions_carried()) * work->count;
    aj_array **lists = (aj_array **)mem_alloc(count * sizeof *lists);
    aj_status status = lists ? function(work, values, derivatives, lists) : AJ_ERR_MEMORY;
    for (size_t i = 0; lists && i < count; i++)
        aj_array_release(lists[i]);
    mem_free((void *)lists);
    return status;
}

/* ------------------------------------------------------------------------------------ callbacks */

static aj_status call_back(aj_custom_callback callback, const op *work, aj_array *const *values,
                           aj_array *const *derivatives)
{
    set_error(NULL, "its callback gave no reason");
    aj_status status = callback(state_of(work)->given.context, values, derivatives);
    return status == AJ_OK ? AJ_OK
                           : fail(status, "%s failed: %s", state_of(work)->name, aj_last_error());
}

/* The context has the modes that are paused meanwhile, or is NULL at a graph's launch. */
static bool has_derivative(const callback_scope *scope, const aj_array *array)
{
    const paused_modes *paused = scope->context;
    if (!paused)
        return array->grad || array->buffer->active_in;
    return (paused->tape && paused->tape->calls->differentiates(paused->tape, array)) ||
           (paused->tangents && array->buffer->shadows);
}

/* A tape refuses only if a gradient arrives at such an output. */
static aj_status check_outputs(const callback_scope *scope, bool is_for_tape)
{
    const op *work = scope->work;
    for (uint32_t i = 0; i < work->count; i++) {
        const aj_array *output = work->arrays[i];
        if (!op_writes(work, i) || !stamp_lost_tangent(output, scope->began))
            continue;
        if (!type_has_floats(output->type)) {
            stamp_clear(output);
            continue;
        }
        char *cause = stamp_cause(output->buffer);
        if (!cause)
            return AJ_ERR_MEMORY;
        aj_status status = fail(AJ_ERR_GRADIENT,
                                "%s depends on an array with a derivative that is not among its "
                                "inputs; make it one, or stop_gradient() it. %s",
                                state_of(work)->name, cause);
        mem_free(cause);
        TRY(is_for_tape ? stamp_untracked(output, aj_last_error()) : status);
    }
    return AJ_OK;
}

static aj_status call_forward(const op *work, aj_array *const *values, aj_array *const *none)
{
    (void)none;
    const callers_op *state = state_of(work);
    if (thread_modes.callback || !state->is_recorded)
        return call_back(state->given.forward, work, values, NULL);
    callback_scope scope = {.work = work, .hides = has_derivative};
    callback_begin(&scope);
    aj_status status = call_back(state->given.forward, work, values, NULL);
    callback_end(&scope);
    return status == AJ_OK ? check_outputs(&scope, false) : status;
}

static aj_status call_jvp(const op *work, aj_array *const *values, aj_array *const *tangents)
{
    return call_back(state_of(work)->given.jvp, work, values, tangents);
}

static aj_status call_vjp(const op *work, aj_array *const *values, aj_array *const *gradients)
{
    return call_back(state_of(work)->given.vjp, work, values, gradients);
}

static aj_status dispatch(custom_function function, const op *work, aj_array *const *values,
                          aj_array *const *derivatives)
{
    bool is_capturable = state_of(work)->given.flags & AJ_CUSTOM_CAPTURABLE;
    return (is_capturable ? custom_call : custom_call_on_host)(function, work, values, derivatives);
}

/* -------------------------------------------------------------------------------------- running */

static bool is_overwritten(const op *work, uint32_t input)
{
    for (uint32_t i = 0; i < work->count; i++) {
        if (op_writes(work, i) && arrays_overlap(work->arrays[i], work->arrays[input]))
            return true;
    }
    return false;
}

/* Replaces an array of the caller's list by a copy. */
static aj_status make_private(aj_array **array)
{
    aj_array *copy = NULL;
    TRY(elements_clone(*array, (*array)->device, &copy));
    aj_array_release(*array);
    *array = copy;
    return AJ_OK;
}

/* `tangents` holds a list for each direction. */
static aj_status claim_operand(const op *work, uint32_t operand, aj_array **tangents)
{
    const tangent_mode *scope = tangent_current();
    for (uint32_t direction = 0; direction < scope->directions;
         direction++, tangents += work->count)
        TRY(scope->claim(work->arrays[operand], direction, &tangents[operand]));
    return AJ_OK;
}

static aj_status find_tangents(const op *work, aj_array **tangents, bool *any)
{
    const tangent_mode *scope = tangent_current();
    for (uint32_t i = 0; scope && i < work->count; i++) {
        bool found = false;
        TRY(scope->has_tangent(work->arrays[i], &found));
        if (found && !op_writes(work, i) && type_has_floats(work->arrays[i]->type)) {
            TRY(claim_operand(work, i, tangents));
            *any = true;
        }
    }
    *any |= scope && work->as.custom->is_collective;
    if (*any && !state_of(work)->given.jvp)
        return fail(AJ_ERR_GRADIENT, "%s has no jvp, so forward mode cannot pass through it",
                    state_of(work)->name);
    for (uint32_t i = 0; scope && i < work->count; i++) {
        if (op_writes(work, i) && type_has_floats(work->arrays[i]->type))
            TRY(claim_operand(work, i, tangents));
    }
    return AJ_OK;
}

static aj_status run_forward(const op *work, aj_array **lists, tangent_mode *tangents)
{
    paused_modes paused = {.tape = recorder_current(), .tangents = tangents};
    if ((!paused.tape && !tangents) || thread_modes.callback)
        return dispatch(call_forward, work, lists, lists + work->count);
    if (paused.tape && capture_current())
        ((callers_op *)work->as.custom)->is_recorded = true;
    callback_scope scope = {.work = work, .hides = has_derivative, .context = &paused};
    callback_begin(&scope);
    aj_status status = dispatch(call_forward, work, lists, lists + work->count);
    callback_end(&scope);
    return status == AJ_OK ? check_outputs(&scope, !tangents) : status;
}

static aj_status run_callbacks(const op *work, aj_array **lists, tangent_mode *tangents, bool moves)
{
    uint32_t directions = tangents ? tangents->directions : 1;
    size_t count = work->count;
    size_t all = (1 + (size_t)directions) * count;
    for (size_t i = 0; i < count; i++)
        lists[i] = aj_array_retain(work->arrays[i]);
    for (size_t i = 0; i < all; i++) {
        uint32_t operand = (uint32_t)(i % count);
        if (lists[i] && !op_writes(work, operand) && is_overwritten(work, operand))
            TRY(make_private(&lists[i]));
    }
    for (size_t i = count; i < all; i++) {
        if (lists[i] && op_writes(work, (uint32_t)(i % count)))
            TRY(elements_fill(lists[i], NULL));
    }
    TRY(run_forward(work, lists, tangents));
    for (size_t first = count; moves && first < all; first += count)
        TRY(dispatch(call_jvp, work, lists, lists + first));
    return AJ_OK;
}

static aj_status run_on_lists(const op *work, aj_array *const *none, aj_array *const *no_more,
                              aj_array **lists)
{
    (void)none;
    (void)no_more;
    bool moves = false;
    TRY(find_tangents(work, lists + work->count, &moves));
    tangent_mode *scope = tangent_pause();
    aj_status status = run_callbacks(work, lists, scope, moves);
    tangent_resume(scope);
    for (uint32_t i = 0; scope && i < work->count && status == AJ_OK; i++)
        status = op_writes(work, i) ? scope->note_write(work->arrays[i]) : AJ_OK;
    return status;
}

static aj_status run(const op *work)
{
    return with_lists(run_on_lists, work, NULL, NULL);
}

/* The vjp works on arrays of its own, as operands may share a gradient. */
static aj_status reverse_on_lists(const op *work, aj_array *const *saved,
                                  aj_array *const *gradients, aj_array **given)
{
    bool is_wanted = work->as.custom->is_collective;
    for (uint32_t i = 0; i < work->count; i++) {
        const aj_array *gradient = gradients[i];
        if (gradient)
            TRY(op_writes(work, i) ? elements_clone(gradient, gradient->device, &given[i])
                                   : array_like(gradient, gradient->device, true, &given[i]));
        is_wanted |= gradient && !op_writes(work, i);
    }
    for (uint32_t i = 0; i < work->count; i++) {
        if (gradients[i] && op_writes(work, i))
            TRY(elements_fill(gradients[i], NULL));
    }
    if (!is_wanted)
        return AJ_OK;
    if (tangent_current() && capture_current() &&
        !(state_of(work)->given.flags & AJ_CUSTOM_CAPTURABLE))
        return fail(AJ_ERR_GRADIENT, "a captured Hessian product needs %s to be capturable",
                    state_of(work)->name);
    TRY(dispatch(call_vjp, work, saved, given));
    for (uint32_t i = 0; i < work->count; i++) {
        if (gradients[i] && !op_writes(work, i))
            TRY(elements_add(gradients[i], given[i]));
    }
    return AJ_OK;
}

static aj_status reverse(const op *work, aj_array *const *saved, aj_array *const *gradients)
{
    return with_lists(reverse_on_lists, work, saved, gradients);
}

static callers_op *state_new(size_t count)
{
    callers_op *state = mem_alloc(sizeof *state + count);
    if (state)
        state->custom = (custom){1, state->name, state->usage, .destroy = destroy};
    return state;
}

static aj_status read_operands(callers_op *state, const aj_operand *operands, size_t count,
                               aj_array **arrays)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t flags = operands[i].flags;
        TRY(abi_check_flags(flags, AJ_OUTPUT | AJ_SAVED, "aj_operand"));
        arrays[i] = operands[i].array;
        if (!arrays[i] || ((flags & AJ_OUTPUT) && arrays[i]->read_only))
            return fail(AJ_ERR_ARGUMENT, "array %zu of %s is %s", i, state->name,
                        arrays[i] ? "an output, but read-only" : "NULL");
        unsigned saved = flags & AJ_OUTPUT ? USE_SAVED_AFTER : USE_SAVED_BEFORE;
        state->usage[i] =
            (flags & AJ_OUTPUT ? USE_WRITE : USE_READ) | (flags & AJ_SAVED ? saved : 0);
    }
    return AJ_OK;
}

static bool outputs_meet(const op *work)
{
    for (uint32_t i = 0; i < work->count; i++) {
        const aj_array *output = work->arrays[i];
        if (!op_writes(work, i))
            continue;
        if (output->layout.self_overlaps)
            return true;
        for (uint32_t j = 0; j < i; j++) {
            if (op_writes(work, j) && arrays_overlap(output, work->arrays[j]) &&
                layouts_surely_meet(&output->layout, &work->arrays[j]->layout))
                return true;
        }
    }
    return false;
}

static aj_status submit(callers_op *state, const op *work)
{
    const char *flaw = NULL;
    if (!state->given.vjp)
        flaw = "has no vjp, so no gradient flows through it";
    else if (outputs_meet(work))
        flaw = "has outputs that share elements, so it is not known which value stayed; give each "
               "output elements of its own";
    (void)snprintf(state->refusal, sizeof state->refusal, "%s %s", state->name, flaw ? flaw : "");
    state->custom.reverse = flaw ? NULL : reverse;
    state->custom.refusal = flaw ? state->refusal : NULL;
    return op_submit(work);
}

/* The caller keeps its context if the call fails. */
static aj_status finish(callers_op *state, aj_status status)
{
    if (status != AJ_OK)
        state->given.release = NULL;
    custom_release(&state->custom);
    return status;
}

aj_status aj_custom_run(const aj_custom_op *custom_op, const aj_operand *operands, size_t count)
{
    REQUIRE(custom_op);
    REQUIRE(operands);
    aj_custom_op given;
    TRY(abi_read(&given, sizeof given, custom_op, "aj_custom_op"));
    TRY(abi_check_flags(given.flags, OP_FLAGS, "aj_custom_op"));
    if (!given.forward || !count || count > UINT32_MAX)
        return fail(AJ_ERR_ARGUMENT, "a custom op needs a forward callback and at least one array");
    callers_op *state = state_new(count);
    if (!state)
        return AJ_ERR_MEMORY;
    state->given = given;
    (void)snprintf(state->name, sizeof state->name, "the custom op '%s'",
                   given.name ? given.name : "");
    state->custom.run = run;
    state->custom.is_collective = given.flags & AJ_CUSTOM_COLLECTIVE;

    scratch room;
    aj_array **arrays = (aj_array **)scratch_get(&room, count * sizeof *arrays);
    aj_status status = arrays ? read_operands(state, operands, count, arrays) : AJ_ERR_MEMORY;
    if (status == AJ_OK)
        status =
            submit(state, &(op){OP_CUSTOM, (uint32_t)count, arrays, {.custom = &state->custom}});
    scratch_free(&room);
    return finish(state, status);
}

/* ---------------------------------------------------------------------------------- record_func */

/* The callback knows only the caller's arrays, so for its time they get their old values back. */
static aj_status call_with_old_values(const op *work, aj_array *const *saved, aj_array *const *none,
                                      aj_array **present)
{
    (void)none;
    aj_status status = AJ_OK;
    for (uint32_t i = 0; i < work->count; i++) {
        aj_array *array = work->arrays[i];
        if (saved[i] && !arrays_equal(saved[i], array))
            TRY(elements_clone(array, array->device, &present[i]));
    }
    for (uint32_t i = 0; i < work->count && status == AJ_OK; i++)
        status = present[i] ? elements_copy(work->arrays[i], saved[i]) : AJ_OK;
    const callers_op *state = state_of(work);
    if (status == AJ_OK && (status = state->backward(state->given.context)) != AJ_OK)
        set_error(NULL, "a function given to record_func failed during backward");
    for (uint32_t i = 0; i < work->count; i++) {
        aj_status restored = present[i] ? elements_copy(work->arrays[i], present[i]) : AJ_OK;
        status = status == AJ_OK ? restored : status;
    }
    return status;
}

static aj_status reverse_func(const op *work, aj_array *const *saved, aj_array *const *gradients)
{
    return with_lists(call_with_old_values, work, saved, gradients);
}

aj_status aj_tape_record_func(aj_tape *tape, aj_status (*backward)(void *context),
                              void (*release)(void *context), void *context,
                              aj_array *const *arrays, size_t count)
{
    REQUIRE(tape);
    REQUIRE(backward);
    if (aj_is_forward())
        return fail(AJ_ERR_GRADIENT,
                    "a step from record_func cannot be differentiated again, so forward mode and "
                    "Hessian products refuse it; use a custom op with a jvp instead");
    if (count > UINT32_MAX || (count && !arrays))
        return fail(AJ_ERR_ARGUMENT, "aj_tape_record_func: 'arrays' does not hold %zu arrays",
                    count);
    for (size_t i = 0; i < count; i++) {
        if (arrays[i])
            TRY(array_follow_gradient(arrays[i]));
        if (!arrays[i] || !arrays[i]->grad)
            return fail(AJ_ERR_ARGUMENT,
                        "array %zu of record_func has no gradient; create it with requires_grad",
                        i);
    }

    callers_op *state = state_new(count);
    if (!state)
        return AJ_ERR_MEMORY;
    state->given = (aj_custom_op){.release = release, .context = context};
    state->backward = backward;
    state->custom.name = "a step from record_func";
    state->custom.reverse = reverse_func;
    memset(state->usage, USE_READ | USE_SAVED_AFTER, count);
    op done = {OP_CUSTOM, (uint32_t)count, arrays, {.custom = &state->custom}};
    return finish(state, tape_record_after(tape, &done));
}
