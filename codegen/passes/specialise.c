/* Applying what a launch knows: its rank, and the facts of its arrays.
 * Leaves: equal loads from constant arrays merged, and 32-bit indices for arrays that are not wide.
 */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

enum {
    DEEPEST_NARROWING = 8
};

static void apply_facts(ir_func *fn, const ir_facts *facts)
{
    for (uint32_t i = 0; i < fn->roots.count; i++)
        fn->roots.items[i].facts = facts[i];
    for (uint32_t i = 0; i < fn->roots.count; i++)
        fn->roots.items[i].constant = !(ir_shared_usage(fn, (int32_t)i) & IR_WRITES);
}

/* The low 32 bits of an index, computed in 32 bits as far as that is the same. */
static ir_value narrow(ir_func *fn, ir_value index, int depth)
{
    ir_inst inst = *ir_at(fn, index);
    bool wraps_alike = inst.op == IR_ADD || inst.op == IR_SUB || inst.op == IR_MUL;
    if (inst.type != IR_I64 || !wraps_alike || depth == DEEPEST_NARROWING)
        return ir_cast(fn, IR_I32, index);
    ir_value a = narrow(fn, inst.arg[0], depth + 1);
    return ir_binary(fn, inst.op, a, narrow(fn, inst.arg[1], depth + 1));
}

static ir_value specialise(rewriter *r, ir_value v)
{
    ir_func *fn = r->to;
    ir_inst inst = rewrite_operands(r, v);
    bool is_narrow = inst.root != IR_NO_ROOT && !fn->roots.items[inst.root].facts.wide;

    if ((inst.op == IR_TID || inst.op == IR_DIM) && inst.bits >= fn->rank)
        return ir_int(fn, IR_I32, inst.op == IR_DIM);
    if (inst.op == IR_POINTER && !fn->roots.items[inst.root].facts.contiguous)
        raise_at(AJ_ERR_ARGUMENT, inst.loc,
                 "native code needs the elements of '%s' side by side; pass a contiguous copy",
                 fn->roots.items[inst.root].name);
    if (inst.op == IR_SHAPE && is_narrow && inst.type == IR_I64) {
        inst.type = IR_I32;
        return ir_cast(fn, IR_I64, ir_emit(fn, inst));
    }
    if (inst.op == IR_ELEMENT && is_narrow) {
        for (uint32_t axis = 0; axis < fn->roots.items[inst.root].ndim; axis++)
            inst.arg[axis] = narrow(fn, inst.arg[axis], 0);
        return ir_emit(fn, inst);
    }
    return rewrite_copy(r, v);
}

ir_func *pass_specialise(arena *memory, const ir_func *fn, const ir_facts *facts, uint32_t rank)
{
    rewriter r = rewrite_begin(memory, fn);
    r.to->rank = rank;
    apply_facts(r.to, facts);
    for (ir_value v = 1; v < fn->insts.count; v++)
        r.map[v] = specialise(&r, v);
    return r.to;
}
