#include "codegen/ir/verify.h"

static bool is_within(const ir_func *fn, ir_value region, ir_value outer)
{
    while (region > outer)
        region = ir_at(fn, region)->region;
    return region == outer;
}

/* Whether an operand is defined before `position` and visible in `region`. */
static bool is_visible(const ir_func *fn, ir_value operand, ir_value position, ir_value region)
{
    if (operand >= position)
        return false;
    const ir_inst *inst = ir_at(fn, operand);
    return is_within(fn, region, inst->op == IR_LOOP ? operand : inst->region);
}

static bool operand_is_visible(const ir_func *fn, ir_value v, int i)
{
    const ir_inst *inst = ir_at(fn, v);
    ir_value operand = inst->arg[i];
    switch (inst->op) {
    case IR_PHI:
        return is_visible(fn, operand, v, i == 0 ? inst->link : ir_at(fn, inst->link)->link);
    case IR_CARRY:
        if (i == 0)
            return is_visible(fn, operand, inst->region, ir_at(fn, inst->region)->region);
        return is_visible(fn, operand, ir_end_of(fn, inst->region), inst->region);
    case IR_END:
    case IR_RESULT:
        return is_visible(fn, operand, v, inst->link);
    default:
        return is_visible(fn, operand, v, inst->region);
    }
}

static bool is_well_placed(const ir_func *fn, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    ir_op before = ir_at(fn, v - 1)->op;
    switch (inst->op) {
    case IR_PHI:
        return (before == IR_END || before == IR_PHI) && ir_at(fn, inst->link)->op == IR_IF;
    case IR_RESULT:
        return (before == IR_END || before == IR_RESULT) &&
               ir_at(fn, inst->arg[0])->op == IR_CARRY &&
               ir_at(fn, inst->arg[0])->region == inst->link;
    case IR_CARRY:
        return before == IR_LOOP || before == IR_CARRY;
    case IR_ELSE:
        return ir_at(fn, ir_opener(fn, v))->op == IR_IF;
    default:
        return inst->op != IR_NONE;
    }
}

static bool arithmetic_is_typed(const ir_func *fn, const ir_inst *inst)
{
    ir_type type = ir_operand_type(fn, inst);
    const char *signature = ir_ops[inst->op].signature;
    unsigned count = ir_operand_count(inst->op);
    for (unsigned i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_type wanted = IR_VOID;
        if (i < count)
            wanted = signature[i] == 'B' ? IR_BOOL : type;
        if (ir_type_of(fn, inst->arg[i]) != wanted)
            return false;
    }
    return ir_op_accepts(inst->op, type) &&
           inst->type == (signature[count + 2] == 'B' ? IR_BOOL : type);
}

static bool is_index_type(ir_type type)
{
    return type == IR_I32 || type == IR_I64;
}

static bool element_is_typed(const ir_func *fn, const ir_inst *inst)
{
    for (uint32_t axis = 0; axis < fn->roots.items[inst->root].ndim; axis++) {
        if (!is_index_type(ir_type_of(fn, inst->arg[axis])))
            return false;
    }
    ir_value offset = inst->arg[IR_BYTE_OFFSET];
    return !offset || ir_type_of(fn, offset) == IR_I32;
}

static bool access_is_typed(const ir_func *fn, const ir_inst *inst)
{
    if (ir_type_of(fn, inst->arg[0]) != IR_ADDRESS)
        return false;
    if (inst->bits + ir_type_size(inst->type) > fn->roots.items[inst->root].element_size)
        return false;
    if (inst->op == IR_ATOMIC_CAS && ir_type_of(fn, inst->arg[2]) != inst->type)
        return false;
    return inst->op == IR_LOAD || ir_type_of(fn, inst->arg[1]) == inst->type;
}

static bool is_typed(const ir_func *fn, const ir_inst *inst)
{
    if (ir_is_arithmetic(inst->op))
        return arithmetic_is_typed(fn, inst);
    if (ir_is_access(inst->op))
        return access_is_typed(fn, inst);

    ir_type a = ir_type_of(fn, inst->arg[0]);
    ir_type b = ir_type_of(fn, inst->arg[1]);
    bool of_local = ir_at(fn, inst->arg[0])->op == IR_LOCAL && a == inst->type && b == IR_I32;
    switch (inst->op) {
    case IR_ELEMENT:
        return element_is_typed(fn, inst);
    case IR_INDEX:
        return is_index_type(a) && a == b && a == inst->type;
    case IR_CAST:
        return a != IR_VOID && a != IR_ADDRESS;
    case IR_BITCAST:
        return ir_type_size(a) == ir_type_size(inst->type) && a != IR_BOOL;
    case IR_IF:
    case IR_ASSERT:
        return a == IR_BOOL;
    case IR_END:
        return a == IR_VOID || (a == IR_BOOL && ir_at(fn, inst->link)->op == IR_LOOP);
    case IR_LOOP:
        return a == IR_VOID || is_index_type(a);
    case IR_PHI:
    case IR_CARRY:
    case IR_REPLAYED:
    case IR_PROPAGATE:
        return a == inst->type && b == inst->type && a != IR_ADDRESS;
    case IR_LOCAL_LOAD:
        return of_local;
    case IR_LOCAL_STORE:
        return of_local && ir_type_of(fn, inst->arg[2]) == a;
    default:
        return true;
    }
}

static const char *find_problem(const ir_func *fn, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    if (inst->root < IR_NO_ROOT || inst->root >= (int32_t)fn->roots.count)
        return "names no array";
    if (!is_well_placed(fn, v))
        return "is misplaced";
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        if (inst->arg[i] && !operand_is_visible(fn, v, i))
            return "uses a value that is out of scope";
    }
    return is_typed(fn, inst) ? NULL : "has a missing operand or one of the wrong type";
}

void ir_verify(const ir_func *fn, const char *after)
{
    if (fn->region)
        raise_error(AJ_ERR_INTERNAL, "internal error in kernel '%s' after %s: a region is open",
                    fn->name, after);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const char *problem = find_problem(fn, v);
        if (problem)
            raise_at(AJ_ERR_INTERNAL, ir_at(fn, v)->loc,
                     "internal error in kernel '%s' after %s: %%%u (%s) %s", fn->name, after, v,
                     ir_ops[ir_at(fn, v)->op].name, problem);
    }
}
