/* Running threads one after another along some axes.
 * Leaves: the first thread on each of those axes looping over the indices, and the others idle. */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

ir_func *pass_order_threads(arena *memory, const ir_func *fn, unsigned axes)
{
    rewriter r = rewrite_begin(memory, fn);
    r.to->ordered_axes |= (uint8_t)axes;
    ir_value is_first = ir_int(r.to, IR_BOOL, true);
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++) {
        if (axes >> axis & 1) {
            ir_value is_zero = ir_binary(r.to, IR_EQ, ir_tid(r.to, axis), ir_int(r.to, IR_I32, 0));
            is_first = ir_binary(r.to, IR_AND, is_first, is_zero);
        }
    }
    ir_if(r.to, is_first);

    ir_value counters[AJ_MAX_DIMS] = {0};
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++) {
        if (axes >> axis & 1)
            counters[axis] = ir_loop(r.to, ir_dim(r.to, axis));
    }
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_TID && counters[inst->bits])
            r.map[v] = counters[inst->bits];
        else
            rewrite_copy(&r, v);
    }
    while (r.to->region)
        ir_end(r.to);
    return r.to;
}
