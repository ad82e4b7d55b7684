/* Removal of what serves only differentiation.
 * Leaves: no rule, and plain values in place of DETACH, RULE_OUTPUT and REPLAYED. */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

ir_func *pass_strip(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE)
            v = inst->link;
        else if (inst->op == IR_DETACH || inst->op == IR_RULE_OUTPUT)
            r.map[v] = r.map[inst->arg[0]];
        else if (inst->op == IR_REPLAYED)
            r.map[v] = r.map[inst->arg[1]];
        else
            rewrite_copy(&r, v);
    }
    return r.to;
}
