#include "runtime/instrument/subject.h"

#include <string.h>

#include "runtime/op/elements.h"
#include "runtime/op/held.h"
#include "runtime/op/modes.h"

/* A GPU's room for checkpoints, which every device can afford. */
static const codegen_target common_target = {.checkpoint_bytes = 512, .keeps_branches = true};

aj_status subject_bind(call *out, scratch *room, aj_kernel *kernel, const aj_launch_config *config,
                       const aj_arg *args, size_t count, const char *action)
{
    TRY(call_bind(out, room, kernel, config, args, count, &common_target));
    const char *mode = modes_name();
    if (mode)
        return fail(AJ_ERR_STATE, "cannot %s %s; end that first", action, mode);

    if (held_are_written(out))
        return fail(AJ_ERR_UNSUPPORTED,
                    "cannot %s in a kernel that writes arrays that elements hold", action);

    settings *in_effect = &out->spec.settings;
    in_effect->of[OPTION_CHECK_BOUNDS] = true;
    in_effect->of[OPTION_CHECK_RACES] = false;
    in_effect->of[OPTION_FAST_MATH] = false;
    in_effect->of[OPTION_VERIFY_FP] = false;
    codegen_target target = common_target;
    target.is_gpu = out->spec.device->target.is_gpu;
    TRY(prepared_kernel_get(out->prepared->typed, &target, in_effect, &out->prepared));
    TRY(call_order_threads(out));
    return aj_device_synchronize(out->spec.device);
}

/* A comparison is named by the type that it compares. */
aj_op_site describe_site(arena *memory, const ir_func *fn, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    ir_type scalar = ir_is_arithmetic(inst->op) ? ir_operand_type(fn, inst) : inst->type;
    aj_op_site site = {.op = ir_ops[inst->op].name, .file = "", .source = ""};
    site.type = scalar == IR_VOID ? "" : ir_type_name(scalar);
    if (!inst->loc)
        return site;
    site.file = inst->loc->file;
    site.line = inst->loc->line;
    if (inst->loc->text) {
        const char *start = inst->loc->text + strspn(inst->loc->text, " \t");
        site.source = arena_strndup(memory, start, strcspn(start, "\r\n"));
    }
    return site;
}

static uint32_t root_count(const call *launch)
{
    return launch->prepared->primal.fn->roots.count;
}

aj_status saved_take(saved_arrays *saved, const call *launch)
{
    saved->copies = (aj_array **)mem_alloc((root_count(launch) + 1) * sizeof *saved->copies);
    if (!saved->copies)
        return AJ_ERR_MEMORY;
    saved->launch = launch;
    for (uint32_t i = 0; i < root_count(launch); i++) {
        const aj_array *array = launch->arrays[i];
        if (call_writes(launch, i) && array->layout.count)
            TRY(elements_clone(array, array->device, &saved->copies[i]));
    }
    return AJ_OK;
}

aj_status saved_restore(const saved_arrays *saved)
{
    for (uint32_t i = 0; i < root_count(saved->launch); i++) {
        if (saved->copies[i])
            TRY(elements_copy(saved->launch->arrays[i], saved->copies[i]));
    }
    return AJ_OK;
}

void saved_free(saved_arrays *saved)
{
    for (uint32_t i = 0; saved->copies && i < root_count(saved->launch); i++)
        aj_array_release(saved->copies[i]);
    mem_free((void *)saved->copies);
}

aj_status instrumented_run(instrumented_function *made, const launch_spec *spec,
                           const layout *const *roots, const ir_bits *params,
                           aj_array *const *arrays)
{
    const ir_func *plain = made->plain->fn;
    const ir_func *fn = made->result.fn;
    scratch room;
    ir_bits *all_params = scratch_get(&room, fn->params.count * sizeof *all_params +
                                                 fn->roots.count * sizeof(const layout *));
    if (!all_params)
        return AJ_ERR_MEMORY;
    const layout **all_roots = (const layout **)(all_params + fn->params.count);
    uint32_t own_params = plain->params.count;
    uint32_t own_roots = plain->roots.count;
    for (uint32_t i = 0; i < fn->params.count; i++)
        all_params[i] = i < own_params ? spec->params[i] : params[i - own_params];
    for (uint32_t i = 0; i < fn->roots.count; i++)
        all_roots[i] = i < own_roots ? roots[i] : &arrays[i - own_roots]->layout;

    launch_spec extended = *spec;
    extended.params = all_params;
    extended.observer = NULL;
    aj_status status = function_run(&made->code, &extended, all_roots);
    scratch_free(&room);
    return status;
}
