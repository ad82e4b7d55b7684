#include "runtime/tape/reverse.h"

#include "runtime/graph/capture.h"
#include "runtime/op/adjoint.h"
#include "runtime/op/elements.h"
#include "runtime/tangent/mode.h"
#include "runtime/tape/gradients.h"

aj_status entry_check(const entry *step)
{
    if (!entry_has_adjoint(step))
        return AJ_OK;
    const launch_entry *launch = &step->as.launch;
    const derivation *derived = launch->derivation;
    if (derived->result.refusal)
        return fail(AJ_ERR_GRADIENT, "%s", derived->result.refusal);

    const ir_root *roots = derived->signature->roots.items;
    for (uint32_t i = 0; i < derived->signature->roots.count; i++) {
        watch *on = launch->kept[i].values;
        const aj_array *values = on ? watch_values(on) : NULL;
        if (values && values == on->array)
            TRY(capture_rely_on(on));
        TRY(capture_keep(values ? values : launch->kept[i].log));
        if (!on || values)
            continue;
        const kernel_info *info = launch->kernel->info;
        const char *name = roots[roots[i].role == IR_ROOT_ARGUMENT ? i : roots[i].source].name;
        return fail_at(AJ_ERR_GRADIENT, info->loc,
                       "the tape is stale: the gradient of kernel '%s' needs '%s', which was "
                       "overwritten after the last backward; call tape.replay() (aj_tape_replay "
                       "in C) to run the recorded work on the present values",
                       info->name, name);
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
        const kept_root *kept = &launch->kept[i];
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
    TRY(expect_roots(&expected, &launch->call, derived));
    bind_kept(step, expected.roots);
    aj_status status = AJ_OK;
    for (uint32_t i = 0; i < derived->result.stage_count && status == AJ_OK; i++)
        status =
            function_request(&derived->stages[i], &launch->call.spec, expected.roots, false, queue);
    scratch_free(&expected.room);
    return status;
}

static aj_status make_temporary(const entry *step, uint32_t index, const layout *expected,
                                aj_array **out)
{
    const launch_entry *launch = &step->as.launch;
    const ir_root *root = &launch->derivation->signature->roots.items[index];
    aj_device *device = launch->call.spec.device;
    if (!derivation_usage(launch->derivation, index))
        return AJ_OK;
    if (root->role == IR_ROOT_PARAM_GRADIENT)
        return array_of_scalars(device, IR_F64, 1, expected->view.shape, true, out);

    bool unclaimed = root->role == IR_ROOT_GRADIENT && !step->operands[root->source].differentiated;
    if ((root->role == IR_ROOT_SCRATCH || unclaimed) && launch->call.arrays[root->source])
        return array_like(launch->call.arrays[root->source], device, true, out);
    return AJ_OK;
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
    aj_status status = host ? add_sums(task, host, (char *)(host + sums->count)) : AJ_ERR_MEMORY;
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
    aj_array *const *grads = launch->call.value_grads;
    for (uint32_t i = 0; grads && i < launch->kernel->info->param_count; i++) {
        if (!grads[i])
            continue;
        value_gradient task = {launch->derivation->signature, i, sums, grads[i]};
        TRY(before_write(grads[i]));
        if (tangent_current() && !capture_current()) {
            TRY(tangent_apply(add_with_tangent, false, grads[i], sums, &task));
            continue;
        }
        TRY(tangent_refuse(sums, "a captured gradient of a value", "pass the value in an array"));
        TRY(submit(NULL, add_value_gradient, &task, sizeof task));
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
        TRY(function_run(&derived->stages[i], &launch->call.spec, roots));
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
    TRY(expect_roots(&expected, &step->as.launch.call, step->as.launch.derivation));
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

static aj_status reverse_func(const entry *step)
{
    for (uint32_t i = 0; i < step->count; i++)
        TRY(gradient_export(step->operands[i].use));
    aj_status status =
        step->as.func.backward ? step->as.func.backward(step->as.func.context) : AJ_OK;
    if (status != AJ_OK)
        return fail(status, "a function given to record_func failed during backward");
    for (uint32_t i = 0; i < step->count; i++)
        TRY(gradient_import(step->operands[i].use));
    return AJ_OK;
}

static aj_status reverse(const entry *step)
{
    if (step->kind == ENTRY_FUNC)
        return reverse_func(step);
    if (entry_has_adjoint(step))
        return with_arrays(step->as.launch.derivation->signature->roots.count, reverse_launch,
                           step);
    if (step->kind == ENTRY_LAUNCH || !step->operands[0].differentiated)
        return AJ_OK;
    if (step->kind == ENTRY_COPY)
        return with_arrays(1, reverse_copy, step);

    const aj_array *gradient = step->operands[0].use->gradient;
    if (step->kind == ENTRY_FILL)
        return elements_fill(gradient, NULL);
    return elements_clear_where(gradient, step->as.edit.before, step->as.edit.after, false);
}

/* ---------------------------------------------------------------------------------- retain_grad */

static bool retains(const entry *step, uint32_t index)
{
    const operand *used = &step->operands[index];
    if (!used->differentiated || !used->written || !used->use->array->retain_grad ||
        !used->use->own)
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
    uint32_t count = step->count;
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
            seen->used_up = array_retain(before[i]);
    }
    return AJ_OK;
}

aj_status entry_reverse(const entry *step)
{
    return with_arrays(step->count, reverse_and_retain, step);
}
