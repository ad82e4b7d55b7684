/* Choosing a snippet's side.
 * Leaves: a constant in place of each IR_ON_GPU. */
#include "codegen/passes/target.h"

#include "codegen/ir/rewrite.h"

const ir_func *pass_target(arena *memory, const ir_func *fn, bool is_gpu)
{
    ir_func *copy = NULL;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op != IR_ON_GPU)
            continue;
        copy = copy ? copy : ir_clone(memory, fn);
        copy->insts.items[v].op = IR_CONSTANT;
        copy->insts.items[v].bits = is_gpu;
    }
    return copy ? copy : fn;
}
