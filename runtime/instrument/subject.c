#include "runtime/instrument/subject.h"

#include <string.h>

#include "runtime/api/launch.h"
#include "runtime/graph/capture.h"
#include "runtime/op/elements.h"
#include "runtime/tangent/mode.h"
#include "runtime/tape/tape.h"

/* A GPU's room for checkpoints, which every device can afford. */
static const codegen_target common_target = {.checkpoint_bytes = 512, .keeps_branches = true};

aj_status subject_bind(call *out, scratch *room, aj_kernel *kernel, const aj_launch_config *config,
                       const aj_arg *args, size_t count, const char *action)
{
    TRY(call_bind(out, room, kernel, config, args, count, &common_target));
    if (tape_current())
        return fail(AJ_ERR_STATE, "cannot %s while a tape records; end the recording first",
                    action);
    if (capture_current())
        return fail(AJ_ERR_STATE, "cannot %s while a graph is captured; end the capture first",
                    action);
    if (tangent_current())
        return fail(AJ_ERR_STATE, "cannot %s in forward mode; end that first", action);

    settings *in_effect = &out->spec.settings;
    in_effect->of[OPTION_CHECK_BOUNDS] = true;
    in_effect->of[OPTION_CHECK_RACES] = false;
    in_effect->of[OPTION_FAST_MATH] = false;
    in_effect->of[OPTION_VERIFY_FP] = false;
    TRY(prepared_kernel_get(out->prepared->typed, &common_target, in_effect, &out->prepared));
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
