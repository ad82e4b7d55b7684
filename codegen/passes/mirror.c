/* Mirroring of the thread indices, so that threads that run in order take the last index first. */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

ir_func *pass_mirror(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    r.to->mirrored = true;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        rewrite_copy(&r, v);
        if (ir_at(fn, v)->op != IR_TID)
            continue;
        ir_value extent = ir_dim(r.to, (uint32_t)ir_at(fn, v)->bits);
        ir_value last = ir_binary(r.to, IR_SUB, extent, ir_int(r.to, IR_I32, 1));
        r.map[v] = ir_binary(r.to, IR_SUB, last, r.map[v]);
    }
    return r.to;
}
