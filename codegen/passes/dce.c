/* Dead code elimination.
 * Invariant: effects survive, in their original order.
 * Leaves:    nothing that no effect depends on, and an accumulation for each unused atomic add. */
#include "codegen/ir/liveness.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

ir_func *pass_dce(arena *memory, const ir_func *fn)
{
    liveness live = liveness_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if ((ir_ops[inst->op].traits & IR_OP_EFFECT) && !(inst->flags & IR_REMOVABLE))
            liveness_keep(&live, v);
    }

    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (!live.kept[v])
            continue;
        if (ir_at(fn, v)->op == IR_ATOMIC_ADD && !live.used[v]) {
            ir_inst sum = rewrite_operands(&r, v);
            sum.op = IR_ACCUMULATE;
            ir_emit(r.to, sum);
        } else {
            rewrite_copy(&r, v);
        }
    }
    return r.to;
}
