#include "runtime/op/stand_ins.h"

enum {
    STAND_IN_EXTENT = 2
};

void call_bind_stand_ins(call *launch, arena *memory, aj_kernel *kernel, aj_device *device,
                         const codegen_target *target)
{
    const kernel_info *info = kernel->info;
    if (kernel->generic_count)
        raise_error(AJ_ERR_TYPE, "kernel '%s' is generic, so its code depends on its arguments",
                    info->name);
    typed_kernel *of = NULL;
    or_raise(typed_kernel_get(kernel, NULL, &of));
    or_raise(typed_kernel_in_usual_blocks(&of));
    const ir_func *fn = of->lowered;

    const int64_t shape[] = {STAND_IN_EXTENT, STAND_IN_EXTENT, STAND_IN_EXTENT, STAND_IN_EXTENT};
    const layout **layouts = NEW_ARRAY(memory, const layout *, fn->roots.count);
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        layout *where = NEW(memory, layout);
        or_raise(layout_make(where, NULL, root->element_size, root->ndim, shape, NULL));
        where->high = where->low;
        layouts[i] = where;
    }
    *launch = (call){
        .spec = {.device = device, .rank = fn->rank ? fn->rank : 1, .dim = {1, 1, 1, 1}},
        .layouts = layouts,
    };
    launch->spec.params = NEW_ARRAY(memory, ir_bits, fn->params.count);
    or_raise(call_settle(launch, of, target));
}
