/* Holding f16 values as f32.
 * Invariant: each value is what it was.
 * Leaves:    f16 only in what meets memory, bits or native code, and in the casts that round. */
#include "codegen/autodiff/condition.h"
#include "codegen/ir/rewrite.h"

static ir_value narrow(ir_func *fn, ir_value wide)
{
    const ir_inst *inst = ir_at(fn, wide);
    if (inst->op == IR_CAST && ir_type_of(fn, inst->arg[0]) == IR_F16)
        return inst->arg[0];
    return ir_cast(fn, IR_F16, wide);
}

/* The nearest f16 as an f32, with the derivative of the number itself. */
static ir_value rounded(ir_func *fn, ir_value exact)
{
    ir_value value = ir_cast(fn, IR_F32, ir_cast(fn, IR_F16, exact));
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
        if (ir_type_of(r->from, old->arg[i]) == IR_F16)
            inst.arg[i] = narrow(r->to, inst.arg[i]);
    }
    ir_value copy = ir_emit(r->to, inst);
    bool has_result = inst.op != IR_STORE && inst.op != IR_ACCUMULATE;
    return inst.type == IR_F16 && has_result ? ir_cast(r->to, IR_F32, copy) : copy;
}

static ir_value copy_as_single(rewriter *r, ir_value v)
{
    ir_inst inst = rewrite_operands(r, v);
    if (inst.op == IR_CAST)
        return rounded(r->to, inst.arg[0]);
    inst.type = IR_F32;
    ir_value copy = ir_emit(r->to, inst);
    bool rounds = ir_is_arithmetic(inst.op) && inst.op != IR_SELECT && inst.op != IR_NEG;
    return rounds ? rounded(r->to, copy) : copy;
}

ir_func *pass_lift_half(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool closes_region = inst->op == IR_ELSE || inst->op == IR_END;
        if (!closes_region && !takes_any_float(inst->op))
            r.map[v] = copy_as_half(&r, v);
        else if (inst->type == IR_F16)
            r.map[v] = copy_as_single(&r, v);
        else
            rewrite_copy(&r, v);
    }
    return r.to;
}
