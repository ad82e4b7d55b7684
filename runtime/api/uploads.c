#include "runtime/api/uploads.h"

#include <string.h>

#include "runtime/op/elements.h"
#include "runtime/op/modes.h"
#include "runtime/op/op.h"
#include "support/log.h"
#include "support/memory.h"

static aj_array *borrowed_array(const aj_arg *arg)
{
    return arg->kind == AJ_ARG_ARRAY && is_borrowed_from_host(arg->as.array) ? arg->as.array : NULL;
}

/* An array that is passed twice gets one copy. */
static aj_status upload(const aj_kernel *kernel, const aj_arg *args, size_t index, aj_device *gpu,
                        aj_arg *uploaded)
{
    aj_array *array = args[index].as.array;
    for (size_t earlier = 0; earlier < index; earlier++) {
        const aj_array *other = borrowed_array(&args[earlier]);
        if (!other || !layouts_overlap(&array->layout, &other->layout))
            continue;
        if (other->type != array->type || other->is_constant != array->is_constant ||
            other->read_only != array->read_only || !layouts_equal(&array->layout, &other->layout))
            return fail(AJ_ERR_ARGUMENT,
                        "arguments '%s' and '%s' of kernel '%s' overlap in the CPU's memory, and "
                        "the launch runs on %s; move them there",
                        kernel->info->params[earlier].name, kernel->info->params[index].name,
                        kernel->info->name, gpu->name);
        uploaded[index].as.array = aj_array_retain(uploaded[earlier].as.array);
        return AJ_OK;
    }

    TRY(array_like(array, gpu, false, &uploaded[index].as.array));
    aj_array *copy = uploaded[index].as.array;
    copy->buffer->born_in = recording_serial();
    TRY(aj_array_copy(copy, array));
    copy->read_only = array->read_only;
    return AJ_OK;
}

static aj_status download_written(const call *launch, const aj_arg *args)
{
    const ir_func *fn = launch->prepared->primal.fn;
    for (uint32_t i = 0; i < fn->roots.count - launch->held_count; i++) {
        aj_array *original = borrowed_array(&args[fn->roots.items[i].argument]);
        if (original && call_writes(launch, i))
            TRY(aj_array_copy(original, launch->arrays[i]));
    }
    return AJ_OK;
}

aj_status launch_with_uploads(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                              size_t count, const call *refused, aj_status (*submit)(call *))
{
    aj_device *gpu = refused->spec.device;
    aj_arg *uploaded = mem_alloc(count * sizeof *uploaded);
    if (!uploaded)
        return AJ_ERR_MEMORY;
    aj_status status = AJ_OK;
    for (size_t i = 0; i < count; i++) {
        uploaded[i] = borrowed_array(&args[i]) ? aj_arg_array(NULL) : args[i];
        if (status == AJ_OK && borrowed_array(&args[i]))
            status = upload(kernel, args, i, gpu, uploaded);
    }
    if (status == AJ_OK) {
        call launch;
        scratch room;
        status = call_bind(&launch, &room, kernel, config, uploaded, count, NULL);
        if (status == AJ_OK)
            status = submit(&launch);
        if (status == AJ_OK)
            status = download_written(&launch, args);
        call_unbind(&launch, &room);
    }
    for (size_t i = 0; i < count; i++) {
        if (borrowed_array(&args[i]))
            aj_array_release(uploaded[i].as.array);
    }
    mem_free(uploaded);
    if (status == AJ_OK && !atomic_exchange(&kernel->has_uploaded, true))
        log_message(
            AJ_LOG_WARNING,
            "kernel '%s' runs on %s with a tensor that is on the CPU, so each launch copies "
            "it; move it to the GPU",
            kernel->info->name, gpu->name);
    return status;
}
