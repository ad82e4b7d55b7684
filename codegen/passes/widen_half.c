/* Half-precision arithmetic, done in f32 and rounded after each operation.
 * Leaves: f16 only where codegen_specialise() allows it. */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

static bool needs_widening(const ir_func *fn, const ir_inst *inst)
{
    ir_type operand = ir_operand_type(fn, inst);
    if (inst->op != IR_CAST)
        return ir_is_arithmetic(inst->op) && inst->op != IR_SELECT && ir_is_half(operand);
    return ir_is_half(operand) || (ir_is_half(inst->type) && !ir_is_float(operand));
}

static ir_value widen(ir_func *fn, ir_inst inst)
{
    for (int i = 0; i < IR_MAX_OPERANDS && inst.arg[i]; i++)
        inst.arg[i] = ir_cast(fn, IR_F32, inst.arg[i]);
    ir_value wide = inst.arg[0];
    if (inst.op != IR_CAST)
        wide = ir_ternary(fn, inst.op, inst.arg[0], inst.arg[1], inst.arg[2]);
    return ir_cast(fn, inst.type, wide);
}

ir_func *pass_widen_half(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (needs_widening(fn, ir_at(fn, v)))
            r.map[v] = widen(r.to, rewrite_operands(&r, v));
        else
            rewrite_copy(&r, v);
    }
    return r.to;
}
