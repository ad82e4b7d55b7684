/* Holding f16 and bf16 values as f32.
 * Invariant: each value is what it was.
 * Leaves:    those only in what meets memory, bits or native code, and in the casts that round. */
#include "codegen/autodiff/condition.h"
#include "codegen/ir/rewrite.h"

static ir_value narrow(ir_func *fn, ir_type half, ir_value wide)
{
    const ir_inst *inst = ir_at(fn, wide);
    if (inst->op == IR_CAST && ir_type_of(fn, inst->arg[0]) == half)
        return inst->arg[0];
    return ir_cast(fn, half, wide);
}

/* The nearest `half` as an f32, with the derivative of the number itself. */
static ir_value rounded(ir_func *fn, ir_type half, ir_value exact)
{
    ir_value value = ir_cast(fn, IR_F32, ir_cast(fn, half, exact));
    if (!ir_is_float(ir_type_of(fn, exact)))
        return value;
    return ir_binary(fn, IR_REJOIN, ir_unary(fn, IR_DETACH, value), ir_cast(fn, IR_F32, exact));
}

static bool takes_any_float(ir_op op)
{
    switch (op) {
    case IR_CAST:
    case IR_LOCAL:
    case IR_LOCAL_LOAD:
    case IR_LOCAL_STORE:
    case IR_MATRIX:
    case IR_PRODUCT:
    case IR_PHI:
    case IR_CARRY:
    case IR_RESULT:
    case IR_COTANGENT:
    case IR_PROPAGATE:
    case IR_MASKED:
        return true;
    default:
        return ir_is_arithmetic(op) || ir_is_mark(op);
    }
}

static ir_value copy_as_half(rewriter *r, ir_value v)
{
    const ir_inst *old = ir_at(r->from, v);
    ir_inst inst = rewrite_operands(r, v);
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_type given = ir_type_of(r->from, old->arg[i]);
        if (ir_is_half(given))
            inst.arg[i] = narrow(r->to, given, inst.arg[i]);
    }
    ir_value copy = ir_emit(r->to, inst);
    bool has_result = inst.op != IR_STORE && inst.op != IR_ACCUMULATE;
    return ir_is_half(inst.type) && has_result ? ir_cast(r->to, IR_F32, copy) : copy;
}

static ir_value copy_as_single(rewriter *r, ir_value v)
{
    ir_inst inst = rewrite_operands(r, v);
    ir_type half = inst.type;
    if (inst.op == IR_CAST)
        return rounded(r->to, half, inst.arg[0]);
    inst.type = IR_F32;
    ir_value copy = ir_emit(r->to, inst);
    bool rounds = ir_is_arithmetic(inst.op) && inst.op != IR_SELECT && inst.op != IR_NEG;
    return rounds ? rounded(r->to, half, copy) : copy;
}

ir_func *pass_lift_half(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool closes_region = inst->op == IR_ELSE || inst->op == IR_END;
        if (!closes_region && !takes_any_float(inst->op))
            r.map[v] = copy_as_half(&r, v);
        else if (ir_is_half(inst->type))
            r.map[v] = copy_as_single(&r, v);
        else
            rewrite_copy(&r, v);
    }
    return r.to;
}
