/* Choosing the side of each snippet that differs by device.
 * Leaves: a constant in place of each IR_ON_GPU. It raises for one that refuses this target. */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

ir_func *pass_target(arena *memory, const ir_func *fn, bool is_gpu)
{
    ir_func *copy = ir_clone(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        ir_inst *inst = &copy->insts.items[v];
        if (inst->op != IR_ON_GPU)
            continue;
        if (inst->bits == 1U + is_gpu)
            raise_at(AJ_ERR_SOURCE, inst->loc, "%s", inst->text);
        inst->op = IR_CONSTANT;
        inst->bits = is_gpu;
        inst->text = NULL;
    }
    return copy;
}
