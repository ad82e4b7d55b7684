/* Keeping ops, and giving them other arrays. */
#include "runtime/op/op.h"

#include <string.h>

bool op_reads(const op *work, uint32_t index)
{
    if (work->kind == OP_LAUNCH) {
        unsigned usage = work->as.launch->prepared->primal.fn->roots.items[index].usage;
        return work->arrays[index] && (usage & (IR_READS | IR_ATOMICS));
    }
    return op_is_custom(work) ? work->as.custom->usage[index] & USE_READ : index == 1;
}

void custom_release(custom *state)
{
    if (!--state->references)
        state->destroy(state);
}

static uint32_t value_grad_count(const call *launch)
{
    return launch->value_grads ? launch->prepared->typed->kernel->info->param_count : 0;
}

size_t op_bytes(const op *work)
{
    size_t bytes = work->count * sizeof(aj_array *);
    if (work->kind == OP_FILL)
        return bytes + work->arrays[0]->type->size;
    if (work->kind != OP_LAUNCH)
        return bytes;
    const call *launch = work->as.launch;
    return 2 * bytes + sizeof *launch + value_grad_count(launch) * sizeof(aj_array *) +
           launch->prepared->primal.fn->params.count * sizeof(ir_bits);
}

static void *take_copy(char **room, const void *from, size_t bytes)
{
    void *copy = *room;
    *room += bytes;
    return bytes ? memcpy(copy, from, bytes) : copy;
}

static const call *keep_call(const call *launch, aj_array *const *arrays, char *room)
{
    const ir_func *fn = launch->prepared->primal.fn;
    call *copy = take_copy(&room, launch, sizeof *launch);
    copy->arrays = arrays;
    copy->held_count = 0;
    copy->untracked = NULL;
    copy->spec.params = take_copy(&room, launch->spec.params, fn->params.count * sizeof(ir_bits));
    copy->layouts = (const layout **)take_copy(&room, (const void *)launch->layouts,
                                               fn->roots.count * sizeof(layout *));
    uint32_t grads = value_grad_count(launch);
    if (grads)
        copy->value_grads = (aj_array **)take_copy(&room, (const void *)launch->value_grads,
                                                   grads * sizeof(aj_array *));
    for (uint32_t i = 0; i < grads; i++)
        aj_array_retain(copy->value_grads[i]);
    aj_kernel_retain(launch->prepared->typed->kernel);
    return copy;
}

op op_keep(const op *work, void *room)
{
    char *next = room;
    op kept = *work;
    kept.arrays =
        (aj_array **)take_copy(&next, (const void *)work->arrays, work->count * sizeof(aj_array *));
    if (work->kind == OP_LAUNCH)
        kept.as.launch = keep_call(work->as.launch, kept.arrays, next);
    else if (work->kind == OP_FILL && work->as.element)
        kept.as.element = take_copy(&next, work->as.element, work->arrays[0]->type->size);
    else if (op_is_custom(work))
        work->as.custom->references++;
    return kept;
}

void op_release(op *kept)
{
    if (op_is_custom(kept))
        custom_release(kept->as.custom);
    if (kept->kind != OP_LAUNCH)
        return;
    const call *launch = kept->as.launch;
    for (uint32_t i = 0; i < value_grad_count(launch); i++)
        aj_array_release(launch->value_grads[i]);
    aj_kernel_release(launch->prepared->typed->kernel);
}

aj_status op_submit_on(const op *work, aj_array *const *arrays, aj_status (*submit)(const op *))
{
    op moved = *work;
    moved.arrays = arrays;
    if (work->kind != OP_LAUNCH)
        return submit(&moved);

    scratch room;
    const layout **layouts = (const layout **)scratch_get(&room, work->count * sizeof *layouts);
    if (!layouts)
        return AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < work->count; i++)
        layouts[i] = layout_of(arrays[i]);
    call launch = *work->as.launch;
    launch.arrays = arrays;
    launch.layouts = layouts;
    moved.as.launch = &launch;
    aj_status status = submit(&moved);
    scratch_free(&room);
    return status;
}
