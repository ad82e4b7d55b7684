#include "runtime/tape/reverse.h"

#include <string.h>

#include "runtime/memory/stamp.h"
#include "runtime/op/adjoint.h"
#include "runtime/op/callback.h"
#include "runtime/op/capture.h"
#include "runtime/op/claims.h"
#include "runtime/op/elements.h"
#include "runtime/op/modes.h"
#include "runtime/tape/gradients.h"

/* Has a graph keep the values that the root needs. Sets `*lost` if they are gone. */
static aj_status check_kept(const kept_root *kept, bool *lost)
{
    const aj_array *values = kept->values ? watch_values(kept->values) : NULL;
    *lost = kept->values && !values;
    if (values && values == kept->values->array)
        TRY(capture_rely_on(kept->values));
    return capture_keep(values ? values : kept->log);
}

static aj_status check_custom(const entry *step)
{
    const custom *state = step->op.as.custom;
    bool is_differentiated = false;
    for (uint32_t i = 0; i < step->op.count; i++) {
        bool lost = false;
        TRY(check_kept(&step->kept[i], &lost));
        if (lost)
            return fail(AJ_ERR_GRADIENT,
                        "the tape is stale: the gradient of %s needs an array that was overwritten "
                        "after the last backward; record the work again",
                        state->name);
        is_differentiated |= step->operands[i].differentiated;
    }
    return is_differentiated && !state->reverse ? fail(AJ_ERR_GRADIENT, "%s", state->refusal)
                                                : AJ_OK;
}

static aj_status refuse_as_stale(const launch_entry *launch, uint32_t root)
{
    const ir_root *roots = launch->derivation->signature->roots.items;
    const char *name = roots[roots[root].role == IR_ROOT_ARGUMENT ? root : roots[root].source].name;
    const char *remedy =
        launch->is_of_earlier_round
            ? "the tape has recorded more since, and still holds the earlier work: call "
              "tape.reset() (aj_tape_reset in C) before each iteration, or use a new tape"
            : "call tape.replay() (aj_tape_replay in C) to run the recorded work on the present "
              "values";
    const kernel_info *info = launch->kernel->info;
    return fail_at(AJ_ERR_GRADIENT, info->loc,
                   "the tape is stale: the gradient of kernel '%s' needs '%s', which was "
                   "overwritten after the last backward; %s",
                   info->name, name, remedy);
}

aj_status entry_check(const entry *step)
{
    if (op_is_custom(&step->op))
        return check_custom(step);
    if (!entry_has_adjoint(step))
        return AJ_OK;
    const launch_entry *launch = &step->as.launch;
    const derivation *derived = launch->derivation;
    if (derived->result.refusal)
        return fail(AJ_ERR_GRADIENT, "%s", derived->result.refusal);

    for (uint32_t i = 0; i < derived->signature->roots.count; i++) {
        bool lost = false;
        TRY(check_kept(&step->kept[i], &lost));
        if (lost)
            return refuse_as_stale(launch, i);
    }
    return AJ_OK;
}

/* ------------------------------------------------------------------------------------- launches */

/* Binds all that the tape and the plan hold, for an entry that has passed entry_check(). Scratch,
 * parameter gradients and gradients that are not yet lent stay as expected. */
static void bind_kept(const entry *step, const layout **roots)
{
    const launch_entry *launch = &step->as.launch;
    const ir_func *fn = launch->derivation->signature;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        const kept_root *kept = &step->kept[i];
        const operand *source =
            root->role == IR_ROOT_GRADIENT ? &step->operands[root->source] : NULL;
        if (kept->restored)
            roots[i] = kept->restored;
        else if (kept->values)
            roots[i] = &watch_values(kept->values)->layout;
        else if (kept->log)
            roots[i] = &kept->log->layout;
        else if (source && source->differentiated && source->use->gradient)
            roots[i] = &source->use->gradient->layout;
    }
}

aj_status entry_request(const entry *step, build_queue *queue)
{
    if (!entry_has_adjoint(step))
        return AJ_OK;
    const launch_entry *launch = &step->as.launch;
    derivation *derived = launch->derivation;
    expected_roots expected;
    TRY(expect_roots(&expected, launch->call, derived));
    bind_kept(step, expected.roots);
    aj_status status = AJ_OK;
    for (uint32_t i = 0; i < derived->result.stage_count && status == AJ_OK; i++)
        status =
            function_expect(&derived->stages[i], &launch->call->spec, expected.roots, false, queue);
    scratch_free(&expected.room);
    return status;
}

static bool needs_temporary(const entry *step, uint32_t index)
{
    const launch_entry *launch = &step->as.launch;
    const ir_root *root = &launch->derivation->signature->roots.items[index];
    bool unclaimed = root->role == IR_ROOT_GRADIENT && !step->operands[root->source].differentiated;
    bool is_like_array =
        (root->role == IR_ROOT_SCRATCH || unclaimed) && launch->call->arrays[root->source];
    return (is_like_array || root->role == IR_ROOT_PARAM_GRADIENT) &&
           derivation_usage(launch->derivation, index);
}

static aj_status make_temporary(const entry *step, uint32_t index, const layout *expected,
                                aj_array **out)
{
    const launch_entry *launch = &step->as.launch;
    const ir_root *root = &launch->derivation->signature->roots.items[index];
    aj_device *device = launch->call->spec.device;
    if (!needs_temporary(step, index))
        return AJ_OK;
    if (root->role == IR_ROOT_PARAM_GRADIENT)
        return array_of_scalars(device, IR_F64, 1, expected->view.shape, true, out);
    return array_like(launch->call->arrays[root->source], device, true, out);
}

/* Adds the sums for one argument's scalars to its gradient, on the host. */
typedef struct {
    const ir_func *fn;
    uint32_t argument;
    const aj_array *sums;
    const aj_array *grad;
} value_gradient;

static aj_status add_sums(const value_gradient *task, double *sums, char *element)
{
    const type *of = task->grad->type;
    TRY(elements_read(task->sums, sums));
    TRY(elements_read(task->grad, element));
    for (uint32_t i = 0; i < task->fn->params.count; i++) {
        const ir_param *param = &task->fn->params.items[i];
        if (param->argument != task->argument || !ir_is_float(param->type))
            continue;
        ir_type scalar = of->kind == TYPE_SCALAR ? of->scalar : param->type;
        double before = ir_to_double(scalar, ir_read_scalar(scalar, element + param->offset));
        ir_write_scalar(scalar, element + param->offset, ir_from_double(scalar, before + sums[i]));
    }
    return elements_write(task->grad, element);
}

static aj_status add_value_gradient(void *payload)
{
    const value_gradient *task = payload;
    const layout *sums = &task->sums->layout;
    scratch room;
    double *host = scratch_get(&room, layout_bytes(sums) + task->grad->type->size);
    turn shared = {&(claim){.memory = task->grad->buffer}, 1, NULL};
    aj_status status = host ? turn_begin(&shared) : AJ_ERR_MEMORY;
    if (status == AJ_OK) {
        status = add_sums(task, host, (char *)(host + sums->count));
        turn_end(&shared);
    }
    scratch_free(&room);
    return status;
}

static aj_status add_with_tangent(const aj_array *grad, const aj_array *sums, const void *model)
{
    value_gradient task = *(const value_gradient *)model;
    task.grad = grad;
    task.sums = sums;
    return add_value_gradient(&task);
}

static aj_status hand_out_value_gradients(const launch_entry *launch, const aj_array *sums)
{
    aj_array *const *grads = launch->call->value_grads;
    for (uint32_t i = 0; grads && i < launch->kernel->info->param_count; i++) {
        if (!grads[i])
            continue;
        value_gradient task = {launch->derivation->signature, i, sums, grads[i]};
        TRY(before_write(grads[i]));
        if (tangent_current() && !capture_current()) {
            TRY(tangent_current()->apply(add_with_tangent, false, grads[i], sums, &task));
            continue;
        }
        TRY(tangent_refuse(sums, "a captured gradient of a value", "pass the value in an array"));
        TRY(step_submit(NULL, add_value_gradient, &task, sizeof task));
    }
    return AJ_OK;
}

static aj_status run_stages(const entry *step, const layout **roots, aj_array **temporaries)
{
    const launch_entry *launch = &step->as.launch;
    derivation *derived = launch->derivation;
    const aj_array *sums = NULL;
    bind_kept(step, roots);
    for (uint32_t i = 0; i < derived->signature->roots.count; i++) {
        TRY(make_temporary(step, i, roots[i], &temporaries[i]));
        if (temporaries[i])
            roots[i] = &temporaries[i]->layout;
        if (derived->signature->roots.items[i].role == IR_ROOT_PARAM_GRADIENT)
            sums = temporaries[i];
    }
    for (uint32_t i = 0; i < derived->result.stage_count; i++)
        TRY(function_run(&derived->stages[i], &launch->call->spec, roots));
    return sums ? hand_out_value_gradients(launch, sums) : AJ_OK;
}

/* Runs `work` with room for `count` arrays, and releases those that it leaves there. */
static aj_status with_arrays(uint32_t count, aj_status (*work)(const entry *, aj_array **),
                             const entry *step)
{
    scratch room;
    aj_array **arrays = (aj_array **)scratch_get(&room, count * sizeof *arrays);
    if (!arrays)
        return AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < count; i++)
        arrays[i] = NULL;
    aj_status status = work(step, arrays);
    for (uint32_t i = 0; i < count; i++)
        aj_array_release(arrays[i]);
    scratch_free(&room);
    return status;
}

static aj_status reverse_launch(const entry *step, aj_array **temporaries)
{
    TRY(entry_check(step)); /* again, since a caller's step may have written what it needs */
    expected_roots expected;
    TRY(expect_roots(&expected, step->as.launch.call, step->as.launch.derivation));
    aj_status status = run_stages(step, expected.roots, temporaries);
    scratch_free(&expected.room);
    return status;
}

/* ---------------------------------------------------------------------------------- other kinds */

static aj_status reverse_copy(const entry *step, aj_array **moved)
{
    const aj_array *to = step->operands[0].use->gradient;
    const aj_array *from = step->operands[1].use->gradient;
    if (!step->operands[1].differentiated)
        return elements_fill(to, NULL);
    if (!arrays_overlap(to, from)) {
        TRY(elements_add(from, to));
        return elements_fill(to, NULL);
    }
    TRY(elements_clone(to, to->device, moved));
    TRY(elements_fill(to, NULL));
    return elements_add(from, *moved);
}

static bool has_operand(const entry *step, const aj_array *array, bool is_written)
{
    for (uint32_t i = 0; i < step->op.count; i++) {
        const use *seen = step->operands[i].use;
        if (seen && (step->operands[i].written || !is_written) &&
            seen->array->buffer == array->buffer &&
            layouts_surely_meet(&seen->array->layout, &array->layout))
            return true;
    }
    return false;
}

/* An unrecorded launch that is the first to use the array may be the step's own work. */
static bool is_overwritten_since(const callback_scope *scope, const aj_array *array)
{
    const entry *step = scope->context;
    if (!array->grad && !array->buffer->active_in)
        return false;
    const entry *writer = step->later;
    while (writer && !has_operand(writer, array, true))
        writer = writer->later;
    if (!writer || writer->op.kind != OP_LAUNCH || entry_has_adjoint(writer))
        return writer != NULL;
    const entry *user = step->earlier;
    while (user && !has_operand(user, array, false))
        user = user->earlier;
    return user != NULL;
}

/* An op that the caller did by hand works on the arrays' own gradients. */
static aj_status reverse_by_hand(const entry *step, aj_array **arrays)
{
    uint32_t count = step->op.count;
    for (uint32_t i = 0; i < count; i++)
        TRY(gradient_export(step->operands[i].use));
    callback_scope scope = {.work = &step->op, .hides = is_overwritten_since, .context = step};
    callback_begin(&scope);
    aj_status status = step->op.as.custom->reverse(&step->op, arrays, arrays + count);
    callback_end(&scope);
    TRY(status);
    for (uint32_t i = 0; i < count; i++) {
        const use *seen = step->operands[i].use;
        char *cause = seen->own && stamp_lost_tangent(seen->own, scope.began)
                          ? stamp_cause(seen->own->buffer)
                          : NULL;
        if (cause)
            status = fail(AJ_ERR_GRADIENT,
                          "a function given to record_func made a gradient from an array that the "
                          "tape has overwritten since; list that in its arrays, or give it a "
                          "clone. %s",
                          cause);
        mem_free(cause);
        TRY(status);
        TRY(gradient_import(seen));
    }
    return AJ_OK;
}

/* `arrays` has room for the saved values, and then for the gradients. */
static aj_status reverse_custom(const entry *step, aj_array **arrays)
{
    uint32_t count = step->op.count;
    const custom *state = step->op.as.custom;
    bool is_differentiated = state->is_collective || !state->run;
    TRY(entry_check(step));
    for (uint32_t i = 0; i < count; i++) {
        const kept_root *kept = &step->kept[i];
        const operand *used = &step->operands[i];
        const aj_array *model = used->use->array;
        if (kept->restored)
            TRY(array_over(model->device, model->type, kept->restored, &arrays[i]));
        else if (kept->values)
            arrays[i] = aj_array_retain(watch_values(kept->values));
        if (used->differentiated)
            arrays[count + i] = aj_array_retain(used->use->gradient);
        is_differentiated |= used->differentiated;
    }
    if (!is_differentiated || !state->reverse)
        return AJ_OK;
    return state->run ? state->reverse(&step->op, arrays, arrays + count)
                      : reverse_by_hand(step, arrays);
}

typedef struct {
    const aj_array *gradient;
    char cause[];
} arrival_check;

static aj_status check_no_arrival(void *payload)
{
    const arrival_check *check = payload;
    bool is_zero = true;
    TRY(elements_are_zero(check->gradient, &is_zero));
    return is_zero ? AJ_OK : fail(AJ_ERR_GRADIENT, "%s", check->cause);
}

static aj_status reverse_untracked(const entry *step)
{
    size_t length = strlen(step->as.untracked) + 1;
    arrival_check *check = mem_alloc(sizeof *check + length);
    if (!check)
        return AJ_ERR_MEMORY;
    check->gradient = step->operands[0].use->gradient;
    memcpy(check->cause, step->as.untracked, length);
    aj_status status = tangent_current()
                           ? fail(AJ_ERR_GRADIENT, "%s", check->cause)
                           : step_submit(NULL, check_no_arrival, check, sizeof *check + length);
    mem_free(check);
    return status;
}

/* The caller's step stands for the derivative of the host's write. What it leaves in the gradient
 * may be meant for the old values or not, which matters if recorded work made those. */
static aj_status check_host_write(const entry *step, aj_array **rest)
{
    const aj_array *gradient = step->operands[0].use->gradient;
    bool is_used_up = true;
    if (step->overwrites_path) {
        TRY(elements_are_zero(gradient, &is_used_up));
    } else if (step->op.kind == OP_EDIT) {
        TRY(elements_clone(gradient, gradient->device, rest));
        TRY(elements_clear_where(*rest, step->as.edit.before, step->as.edit.after, false));
        TRY(elements_equal(*rest, gradient, &is_used_up));
    }
    if (is_used_up)
        return AJ_OK;
    return fail(AJ_ERR_GRADIENT,
                "the host read and then wrote an array of record_func, whose function left a "
                "gradient in it; if the old values were replaced, zero that gradient in the "
                "function; if they were updated, write to another array or use a custom op");
}

static aj_status reverse(const entry *step)
{
    if (op_is_custom(&step->op))
        return with_arrays(2 * step->op.count, reverse_custom, step);
    if (step->op.kind == OP_UNTRACKED)
        return reverse_untracked(step);
    if (entry_has_adjoint(step))
        return with_arrays(step->as.launch.derivation->signature->roots.count, reverse_launch,
                           step);
    if (step->op.kind == OP_LAUNCH || !step->operands[0].differentiated)
        return AJ_OK;
    if (step->is_in_callers_step && !capture_current())
        return with_arrays(1, check_host_write, step);
    if (step->op.kind == OP_COPY)
        return with_arrays(1, reverse_copy, step);

    const aj_array *gradient = step->operands[0].use->gradient;
    if (step->op.kind == OP_FILL)
        return elements_fill(gradient, NULL);
    return elements_clear_where(gradient, step->as.edit.before, step->as.edit.after, false);
}

/* ---------------------------------------------------------------------------------- retain_grad */

static bool retains(const entry *step, uint32_t index)
{
    const operand *used = &step->operands[index];
    if (!used->differentiated || !used->written || !used->use->array->retain_grad ||
        !used->use->own || used->use->source_gradient)
        return false;
    for (uint32_t i = 0; i < index; i++) {
        if (step->operands[i].use == used->use && step->operands[i].written)
            return false;
    }
    return true;
}

/* What an entry uses up is the fall in the gradient across its adjoint. */
static aj_status reverse_and_retain(const entry *step, aj_array **before)
{
    uint32_t count = step->op.count;
    for (uint32_t i = 0; i < count; i++) {
        const use *seen = step->operands[i].use;
        if (retains(step, i))
            TRY(elements_clone(seen->gradient, seen->gradient->device, &before[i]));
    }
    TRY(reverse(step));
    for (uint32_t i = 0; i < count; i++) {
        use *seen = step->operands[i].use;
        if (!before[i])
            continue;
        TRY(elements_subtract(before[i], seen->gradient));
        if (seen->used_up)
            TRY(elements_add(seen->used_up, before[i]));
        else
            seen->used_up = aj_array_retain(before[i]);
    }
    return AJ_OK;
}

bool entry_only_launches(const entry *step)
{
    if (!entry_has_adjoint(step) || step->as.launch.call->spec.observer)
        return false;
    const derivation *derived = step->as.launch.derivation;
    for (uint32_t i = 0; i < derived->signature->roots.count; i++) {
        if (needs_temporary(step, i))
            return false;
    }
    for (uint32_t i = 0; i < step->op.count; i++) {
        if (retains(step, i))
            return false;
    }
    return true;
}

aj_status entry_reverse(const entry *step)
{
    return with_arrays(step->op.count, reverse_and_retain, step);
}
