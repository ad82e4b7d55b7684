#include "runtime/op/planned.h"

#include <string.h>

#include "runtime/op/capture.h"
#include "runtime/op/elements.h"

enum {
    TEMPORARY_ALIGNMENT = 256
};

static int64_t size_at(const ir_bits *sizes, plan_size size)
{
    return size ? (int64_t)ir_to_double(IR_F64, sizes[size]) : 1;
}

/* Lays the temporaries out one after another from `start`, and gives their bytes. */
static int64_t lay_out(const loop_plan *plan, const ir_bits *sizes, const ir_root *roots,
                       char *start, ir_array *views)
{
    int64_t offset = 0;
    for (uint32_t i = 0; i < plan->temporaries.count; i++) {
        int64_t bytes = roots[i].element_size;
        views[i] = (ir_array){.data = start ? start + offset : NULL, .shape = {1, 1, 1, 1}};
        for (uint32_t axis = roots[i].ndim; axis-- > 0;) {
            views[i].shape[axis] = size_at(sizes, plan->temporaries.items[i].shape[axis]);
            views[i].strides[axis] = bytes;
            bytes *= views[i].shape[axis];
        }
        offset += (bytes + TEMPORARY_ALIGNMENT - 1) / TEMPORARY_ALIGNMENT * TEMPORARY_ALIGNMENT;
    }
    return offset;
}

static aj_status launch_steps_of(const planned_launch *chosen, const ir_bits *sizes,
                                 ir_arguments arguments, binary_launcher launch)
{
    for (uint32_t i = 0; i < chosen->plan.steps.count; i++) {
        for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
            arguments.dim[axis] = (int32_t)size_at(sizes, chosen->plan.steps.items[i].dim[axis]);
        TRY(launch(&chosen->parts[i], &arguments, NULL));
    }
    return AJ_OK;
}

static aj_status bind_and_launch(const kernel_binary *found, const planned_launch *chosen,
                                 const ir_bits *sizes, const ir_arguments *arguments,
                                 binary_launcher launch, bool *launched)
{
    const loop_plan *plan = &chosen->plan;
    const ir_func *fn = plan->steps.items[0].fn;
    uint32_t own_roots = found->fn->roots.count;
    uint32_t own_params = found->fn->params.count;
    scratch room;
    ir_array *views =
        scratch_get(&room, fn->roots.count * sizeof(ir_array) + fn->params.count * sizeof(ir_bits));
    if (!views)
        return AJ_ERR_MEMORY;
    ir_bits *params = (ir_bits *)(views + fn->roots.count);
    memcpy(views, arguments->roots, own_roots * sizeof *views);
    for (uint32_t i = 0; i < fn->params.count; i++)
        params[i] = i < own_params ? arguments->params[i]
                                   : (ir_bits)size_at(sizes, plan->params.items[i - own_params]);

    /* Without memory for the temporaries, the launch can still run as it is. */
    const ir_root *added = fn->roots.items + own_roots;
    int64_t words =
        lay_out(plan, sizes, added, NULL, views + own_roots) / (int64_t)sizeof(uint64_t);
    aj_array *memory = NULL;
    *launched =
        !words || array_of_scalars(found->device, IR_U64, 1, &words, false, &memory) == AJ_OK;
    aj_status status = capture_keep(memory);
    if (memory)
        lay_out(plan, sizes, added, memory->layout.view.data, views + own_roots);
    if (*launched && status == AJ_OK)
        status = launch_steps_of(chosen, sizes, (ir_arguments){.params = params, .roots = views},
                                 launch);
    aj_array_release(memory);
    scratch_free(&room);
    return status;
}

aj_status launch_planned(const kernel_binary *found, const ir_arguments *arguments,
                         binary_launcher launch, bool *launched)
{
    scratch room;
    const ir_bits *sizes = NULL;
    const planned_launch *chosen = NULL;
    aj_status status =
        planned_launch_get(found, arguments, capture_current() != NULL, &room, &sizes, &chosen);
    if (status == AJ_OK && chosen)
        status = bind_and_launch(found, chosen, sizes, arguments, launch, launched);
    scratch_free(&room);
    return status;
}
