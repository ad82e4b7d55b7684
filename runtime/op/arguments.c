#include "runtime/op/arguments.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "codegen/ir/collisions.h"
#include "runtime/kernel/generics.h"
#include "runtime/op/blocks.h"
#include "runtime/op/lookup.h"
#include "support/abi.h"

enum {
    LONGEST_COMPLAINT = 1024
};

PRINTF_LIKE(4)
static aj_status refuse(aj_status status, const aj_kernel *kernel, const char *name,
                        const char *format, ...)
{
    char complaint[LONGEST_COMPLAINT];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);
    return fail(status, "argument '%s' of kernel '%s' %s", name, kernel->info->name, complaint);
}

static aj_status wrong_type(const aj_kernel *kernel, const char *name, const type *element,
                            uint32_t ndim, const aj_arg *arg)
{
    char needs[LONGEST_COMPLAINT];
    if (ndim)
        (void)snprintf(needs, sizeof needs, "needs a %uD array of %s", ndim, element->name);
    else
        (void)snprintf(needs, sizeof needs, "needs a value of type %s", element->name);

    const type *given = NULL;
    switch (arg->kind) {
    case AJ_ARG_ARRAY:
        if (!arg->as.array)
            return refuse(AJ_ERR_TYPE, kernel, name, "%s, but got a null array", needs);
        given = arg->as.array->type;
        return refuse(AJ_ERR_TYPE, kernel, name, "%s, but got a %uD array of %s%s", needs,
                      arg->as.array->layout.ndim, given->name,
                      given != element && strcmp(given->name, element->name) == 0
                          ? ", another type of that name"
                          : "");
    case AJ_ARG_INT:
    case AJ_ARG_UINT:
        return refuse(AJ_ERR_TYPE, kernel, name, "%s, but got an integer", needs);
    case AJ_ARG_FLOAT:
        return refuse(AJ_ERR_TYPE, kernel, name, "%s, but got a float", needs);
    case AJ_ARG_VALUE:
        if (arg->type)
            return refuse(AJ_ERR_TYPE, kernel, name, "%s, but got one of type %s", needs,
                          arg->type);
        return refuse(AJ_ERR_TYPE, kernel, name, "%s, but got a value of %u bytes", needs,
                      arg->bytes);
    default:
        return refuse(AJ_ERR_ARGUMENT, kernel, name, "%s, but its kind, %u, is no aj_arg_kind",
                      needs, arg->kind);
    }
}

static bool names_type(const char *spelling, const type *wanted)
{
    const type *given = NULL;
    return strcmp(spelling, wanted->spelling) == 0 ||
           (type_parse(spelling, &given) == AJ_OK && given == wanted);
}

static bool kind_fits(const type *wanted, const aj_arg *arg)
{
    switch (arg->kind) {
    case AJ_ARG_ARRAY:
        return wanted->kind == TYPE_ARRAY;
    case AJ_ARG_INT:
    case AJ_ARG_UINT:
        return wanted->kind == TYPE_SCALAR;
    case AJ_ARG_FLOAT:
        return wanted->kind == TYPE_SCALAR && ir_is_float(wanted->scalar);
    case AJ_ARG_VALUE:
        return wanted->kind != TYPE_ARRAY && (!arg->type || names_type(arg->type, wanted));
    default:
        return false;
    }
}

static aj_status check_value_gradient(const aj_kernel *kernel, const char *name, const type *wanted,
                                      const aj_array *grad)
{
    if (wanted->kind == TYPE_ARRAY)
        return refuse(AJ_ERR_ARGUMENT, kernel, name,
                      "is an array, so its gradient is set with aj_array_set_grad()");
    if (!type_has_floats(wanted))
        return refuse(AJ_ERR_TYPE, kernel, name, "has type %s, which has no gradient",
                      wanted->name);
    bool both_floats = wanted->kind == TYPE_SCALAR && grad->type->kind == TYPE_SCALAR &&
                       ir_is_float(grad->type->scalar);
    if ((grad->type != wanted && !both_floats) || grad->layout.count != 1 || grad->read_only)
        return refuse(AJ_ERR_TYPE, kernel, name,
                      "needs one writable %s for its gradient, but got %" PRId64 " of %s%s",
                      wanted->name, grad->layout.count, grad->type->name,
                      grad->read_only ? ", read-only" : "");
    return AJ_OK;
}

static aj_status check_argument(const typed_kernel *of, uint32_t index, const aj_arg *arg)
{
    const aj_kernel *kernel = of->kernel;
    const char *name = kernel->info->params[index].name;
    const type *wanted = of->types[index];
    if (!kind_fits(wanted, arg))
        return wanted->kind == TYPE_ARRAY
                   ? wrong_type(kernel, name, wanted->element, wanted->ndim, arg)
                   : wrong_type(kernel, name, wanted, 0, arg);

    if (arg->kind == AJ_ARG_VALUE && (arg->bytes != wanted->size || !arg->as.value))
        return refuse(AJ_ERR_TYPE, kernel, name, "needs a value of type %s (%u bytes), but got %u",
                      wanted->name, wanted->size, arg->as.value ? arg->bytes : 0);
    bool integer = arg->kind == AJ_ARG_INT || arg->kind == AJ_ARG_UINT;
    if (integer && !ir_is_float(wanted->scalar) && !integer_fits(wanted->scalar, arg)) {
        bool negative = arg->kind == AJ_ARG_INT && arg->as.integer < 0;
        return refuse(AJ_ERR_ARGUMENT, kernel, name,
                      "needs a value of type %s, but got %s%" PRIu64 ", which does not fit",
                      wanted->name, negative ? "-" : "",
                      negative ? 0 - arg->as.natural : arg->as.natural);
    }
    return arg->grad ? check_value_gradient(kernel, name, wanted, arg->grad) : AJ_OK;
}

ir_bits argument_scalar(const aj_arg *arg, ir_type scalar, uint32_t offset)
{
    if (arg->kind == AJ_ARG_VALUE)
        return ir_read_scalar(scalar, (const char *)arg->as.value + offset);
    if (arg->kind == AJ_ARG_FLOAT)
        return ir_from_double(scalar, arg->as.real);
    if (ir_is_float(scalar))
        return ir_convert(scalar, arg->kind == AJ_ARG_INT ? IR_I64 : IR_U64, arg->as.natural);
    return scalar == IR_BOOL ? arg->as.natural != 0 : arg->as.natural;
}

static aj_status read_root(const aj_kernel *kernel, const ir_root *root, const aj_arg *arg,
                           aj_array **out)
{
    aj_array *array = arg->as.array;
    if (arg->kind == AJ_ARG_VALUE)
        memcpy((void *)&array, (const char *)arg->as.value + root->offset, sizeof(aj_array *));
    *out = array;
    if (!array || (array->type == root->element && array->layout.ndim == root->ndim))
        return AJ_OK;
    aj_arg field = aj_arg_array(array);
    return wrong_type(kernel, root->name, root->element, root->ndim, &field);
}

static aj_status check_reach(const aj_device *accessor, const aj_device *owner, const void *data)
{
    if (accessor->backend != owner->backend)
        return fail(AJ_ERR_ARGUMENT, "copy it there");
    return accessor->backend->check_reach(accessor, owner, data);
}

static aj_status check_placement(call *launch)
{
    const aj_kernel *kernel = launch->prepared->typed->kernel;
    const ir_func *fn = launch->prepared->primal.fn;
    const aj_device *device = launch->spec.device;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        const aj_array *array = launch->arrays[i];
        if (!array)
            continue;
        TRY(buffer_settle(array->buffer));
        const void *data = array->layout.count ? array->layout.view.data : NULL;
        if (array->device != device && check_reach(device, array->device, data) != AJ_OK) {
            launch->needs_uploads = is_borrowed_from_host(array) &&
                                    !(launch->flags & (AJ_LAUNCH_UNRECORDED | AJ_LAUNCH_ADJOINT));
            return refuse(AJ_ERR_ARGUMENT, kernel, root->name,
                          "needs to be on %s, where the launch runs, but is on %s; %s",
                          device->name, array->device->name, aj_last_error());
        }
        if (array->read_only && (root->usage & IR_WRITES))
            return refuse(AJ_ERR_ARGUMENT, kernel, root->name,
                          "needs to be writable, as the kernel writes it, but is read-only");
    }
    return AJ_OK;
}

static aj_status read_config(call *out, const aj_launch_config *theirs)
{
    aj_launch_config config;
    if (theirs->size == sizeof config)
        config = *theirs;
    else
        TRY(abi_read(&config, sizeof config, theirs, "aj_launch_config"));
    if (config.flags)
        TRY(abi_check_flags(config.flags,
                            AJ_LAUNCH_UNRECORDED | AJ_LAUNCH_ADJOINT | AJ_LAUNCH_TILED,
                            "aj_launch_config"));
    if (config.ndim < 0 || config.ndim > AJ_MAX_DIMS)
        return fail(AJ_ERR_ARGUMENT, "a launch has 1 to %d dimensions, not %d", AJ_MAX_DIMS,
                    config.ndim);
    if (config.block_dim)
        TRY(options_check(OPTION_BLOCK_DIM, config.block_dim, NULL));
    out->flags = config.flags;
    out->spec.unrecorded = config.flags & AJ_LAUNCH_UNRECORDED;
    out->untracked = config.untracked;
    out->block_dim = config.block_dim;
    out->spec.device = config.device;
    out->spec.rank = config.ndim ? (uint32_t)config.ndim : 1;

    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
        out->spec.dim[axis] = 1;
    int64_t threads = 1;
    for (uint32_t axis = 0; axis < out->spec.rank; axis++) {
        int64_t extent = config.dim[axis];
        if (extent < 0 || extent > INT32_MAX || __builtin_mul_overflow(threads, extent, &threads))
            return fail(AJ_ERR_ARGUMENT,
                        "cannot launch with dim %s: each extent is from 0 to %d, as tid() gives "
                        "an i32, and their product is below 2^63",
                        spell_shape(config.dim, out->spec.rank).text, INT32_MAX);
        out->spec.dim[axis] = (int32_t)extent;
    }
    return AJ_OK;
}

static aj_status wrong_count(const kernel_info *info, size_t count)
{
    char names[LONGEST_COMPLAINT] = "";
    for (uint32_t i = 0; i < info->param_count; i++) {
        size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "",
                       info->params[i].name);
    }
    return fail(AJ_ERR_ARGUMENT, "kernel '%s' needs %u argument%s (%s), but got %zu", info->name,
                info->param_count, info->param_count == 1 ? "" : "s", names, count);
}

const layout *layout_of(const aj_array *array)
{
    static const layout absent = {.ndim = 1, .dense = true, .contiguous = true};
    return array ? &array->layout : &absent;
}

OUT_OF_LINE static aj_status read_ids(call *out, const typed_kernel *of, ir_bits *params,
                                      aj_array **arrays)
{
    const ir_func *fn = of->lowered;
    const ir_lookup *added = fn->lookups.items;
    for (uint32_t i = added->first_param; i < fn->params.count; i++)
        params[i] = 0;
    for (uint32_t i = added->first_root; i < fn->roots.count; i++) {
        arrays[i] = NULL;
        ((const layout **)out->layouts)[i] = layout_of(NULL);
    }
    out->held = arrays + added->first_root;
    out->held_count = fn->roots.count - added->first_root;
    return lookups_bind(of, &out->spec.device, params, arrays);
}

/* The launch's lists are in the scratch memory of call_bind(), and so can still be written. */
static aj_status finish_ids(const call *launch)
{
    const ir_func *fn = launch->prepared->primal.fn;
    TRY(lookups_bind_directories(launch, (aj_array **)launch->arrays));
    for (uint32_t i = fn->roots.count - launch->held_count; i < fn->roots.count; i++)
        ((const layout **)launch->layouts)[i] = layout_of(launch->arrays[i]);
    return AJ_OK;
}

static aj_status read_arguments(call *out, scratch *room, const typed_kernel *of,
                                const aj_arg *args, size_t count)
{
    const ir_func *fn = of->lowered;
    size_t roots = fn->roots.count;
    ir_bits *params =
        scratch_get(room, fn->params.count * sizeof *params + (2 * roots + count) * sizeof(void *));
    if (!params)
        return AJ_ERR_MEMORY;
    aj_array **arrays = (aj_array **)(params + fn->params.count);
    aj_array **grads = arrays + roots;
    const layout **layouts = (const layout **)(grads + count);
    out->spec.params = params;
    out->arrays = arrays;
    out->layouts = layouts;
    out->value_grads = NULL;

    for (uint32_t i = 0; i < count; i++) {
        TRY(check_argument(of, i, &args[i]));
        grads[i] = args[i].grad;
        if (grads[i])
            out->value_grads = grads;
    }
    const ir_lookup *added = fn->lookups.count ? fn->lookups.items : NULL;
    uint32_t given_params = added ? added->first_param : fn->params.count;
    uint32_t given_roots = added ? added->first_root : fn->roots.count;
    for (uint32_t i = fn->block.flat_rank; i < given_params; i++) {
        const ir_param *param = &fn->params.items[i];
        params[i] = argument_scalar(&args[param->argument], param->type, param->offset);
    }
    for (uint32_t i = 0; i < given_roots; i++) {
        const ir_root *root = &fn->roots.items[i];
        TRY(read_root(of->kernel, root, &args[root->argument], &arrays[i]));
        layouts[i] = layout_of(arrays[i]);
        if (arrays[i] && !out->spec.device)
            out->spec.device = arrays[i]->device;
    }
    if (added)
        return read_ids(out, of, params, arrays);
    return out->spec.device ? AJ_OK : device_cpu(&out->spec.device);
}

static bool takes_place(const ir_meeting *meeting, const call *launch)
{
    const layout *written = launch->layouts[meeting->written];
    const layout *read = launch->layouts[meeting->read];
    return layouts_overlap(read, written) &&
           ir_meeting_takes_place(meeting, launch->spec.dim, read->ndim, &read->view,
                                  &written->view);
}

aj_status call_order_threads(call *launch)
{
    const prepared_kernel *prepared = launch->prepared;
    if (launch->spec.settings.of[OPTION_CHECK_RACES]) /* which is to report them */
        return AJ_OK;
    unsigned axes = 0;
    for (uint32_t i = 0; i < prepared->meetings.count; i++) {
        const ir_meeting *meeting = &prepared->meetings.items[i];
        if (!takes_place(meeting, launch))
            continue;
        if (meeting->axes & IR_TRIP_AXIS)
            return fail_at(AJ_ERR_ARGUMENT, meeting->loc,
                           "threads of a block write cells of '%s' that others read from '%s', the "
                           "same array; write to a separate array, use `+=`, or put a "
                           "block_barrier() between the two",
                           prepared->fn->roots.items[meeting->written].name,
                           prepared->fn->roots.items[meeting->read].name);
        axes |= meeting->axes;
    }
    return prepared_kernel_in_order(&launch->prepared, axes);
}

aj_status call_settle(call *launch, typed_kernel *of, const codegen_target *target)
{
    settings *in_effect = &launch->spec.settings;
    if (target) {
        options_resolve(&of->kernel->options, in_effect);
        TRY(prepared_kernel_get(of, target, in_effect, &launch->prepared));
    } else {
        const launch_setup *setup = NULL;
        TRY(launch_setup_get(of, launch->spec.device, &setup));
        *in_effect = setup->settings;
        launch->prepared = setup->prepared;
    }
    if (launch->block_dim)
        in_effect->of[OPTION_BLOCK_DIM] = launch->block_dim;
    launch->spec.observer = NULL;
    launch->spec.number = in_effect->of[OPTION_VERIFY_FP] ? ++of->kernel->verified_launches : 0;
    return launch->prepared->meetings.count ? call_order_threads(launch) : AJ_OK;
}

aj_status call_bind(call *out, scratch *room, aj_kernel *kernel, const aj_launch_config *config,
                    const aj_arg *args, size_t count, const codegen_target *target)
{
    room->heap = NULL;
    out->held_count = 0;
    out->needs_uploads = false;
    TRY(read_config(out, config));
    if (count != kernel->info->param_count)
        return wrong_count(kernel->info, count);
    if (count && !args)
        return fail(AJ_ERR_ARGUMENT, "the arguments of kernel '%s' are NULL", kernel->info->name);

    typed_kernel *of = NULL;
    TRY(typed_kernel_get(kernel, args, &of));
    if (!of->lowered || (out->flags & AJ_LAUNCH_TILED))
        TRY(blocks_choose(out, &of, args, count));
    TRY(read_arguments(out, room, of, args, count));
    if (of->lowered->block.threads)
        TRY(blocks_arrange(out, of->lowered));
    TRY(call_settle(out, of, target));
    if (out->held_count)
        TRY(finish_ids(out));
    return check_placement(out);
}
