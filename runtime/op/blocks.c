#include "runtime/op/blocks.h"

#include "support/shape_text.h"

static bool runs_on_host(const call *launch, const aj_arg *args, size_t count)
{
    const aj_device *device = launch->spec.device;
    for (size_t i = 0; i < count && !device; i++) {
        if (args[i].kind == AJ_ARG_ARRAY && args[i].as.array)
            device = args[i].as.array->device;
    }
    return !device || device_is_host(device);
}

aj_status blocks_choose(call *launch, typed_kernel **of, const aj_arg *args, size_t count)
{
    launch_spec *spec = &launch->spec;
    settings in_effect;
    options_resolve(&(*of)->kernel->options, &in_effect);
    if (!launch->block_dim)
        launch->block_dim = (int32_t)in_effect.of[OPTION_BLOCK_DIM];
    if (!in_effect.of[OPTION_ENABLE_CPU_BLOCKS] && runs_on_host(launch, args, count))
        launch->block_dim = 1;

    if (launch->flags & AJ_LAUNCH_TILED) {
        if (spec->rank == AJ_MAX_DIMS)
            return fail(AJ_ERR_ARGUMENT,
                        "a tiled launch has at most %d dimensions, as its threads are one more",
                        AJ_MAX_DIMS - 1);
        spec->dim[spec->rank++] = launch->block_dim;
        launch->flags &= ~(uint32_t)AJ_LAUNCH_TILED;
    }
    if ((*of)->lowered)
        return AJ_OK;

    ir_block block = {.threads = (uint16_t)launch->block_dim};
    if (spec->dim[spec->rank - 1] == block.threads)
        block.lane_axis = (uint8_t)(spec->rank - 1);
    else if (block.threads == 1)
        block.lane_axis = (uint8_t)spec->rank;
    else
        block.flat_rank = (uint8_t)spec->rank;
    return typed_kernel_in_blocks(of, block);
}

aj_status blocks_arrange(call *launch, const ir_func *fn)
{
    launch_spec *spec = &launch->spec;
    int64_t extents[AJ_MAX_DIMS];
    int64_t threads = 1;
    for (uint32_t axis = 0; axis < fn->block.flat_rank; axis++) {
        ((ir_bits *)spec->params)[axis] = (ir_bits)spec->dim[axis];
        extents[axis] = spec->dim[axis];
        threads *= spec->dim[axis];
    }
    if (fn->block.form == IR_ONE_THREAD)
        return AJ_OK;
    if (threads > INT32_MAX - fn->block.threads)
        return fail(AJ_ERR_ARGUMENT,
                    "kernel '%s' has tiles, so a launch of %s threads needs block_dim as its last "
                    "extent; use launch_tiled",
                    fn->name, spell_shape(extents, fn->block.flat_rank).text);

    uint32_t axes = fn->block.lane_axis;
    for (uint32_t axis = axes; axis < AJ_MAX_DIMS; axis++)
        spec->dim[axis] = 1;
    if (fn->block.flat_rank)
        spec->dim[0] = (int32_t)((threads + fn->block.threads - 1) / fn->block.threads);
    spec->rank = axes ? axes : 1;
    return AJ_OK;
}
