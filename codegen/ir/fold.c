#include "codegen/ir/fold.h"

#include <math.h>

#include "codegen/ir/build.h"
#include "codegen/ir/evaluate.h"

static ir_bits bits_of(const ir_func *fn, ir_value value)
{
    return ir_at(fn, value)->bits;
}

/* For floats, tells the two zeros apart. */
static bool equals(const ir_func *fn, ir_value value, double number)
{
    return ir_is_constant(fn, value) &&
           bits_of(fn, value) == ir_from_double(ir_type_of(fn, value), number);
}

/* The operand of `value`, if that is an `op`. */
static ir_value operand_of(const ir_func *fn, ir_value value, ir_op op)
{
    return ir_at(fn, value)->op == op ? ir_at(fn, value)->arg[0] : 0;
}

static ir_value emit_instead(ir_func *fn, const ir_inst *inst, ir_op op, ir_value a, ir_value b)
{
    ir_inst other = *inst;
    other.op = op;
    other.arg[0] = a;
    other.arg[1] = b;
    return ir_emit(fn, other);
}

static ir_value fold_constants(ir_func *fn, const ir_inst *inst)
{
    for (int i = 0; i < 3; i++) {
        if (inst->arg[i] && !ir_is_constant(fn, inst->arg[i]))
            return 0;
    }
    ir_bits bits = ir_evaluate(fn, inst, bits_of(fn, inst->arg[0]), bits_of(fn, inst->arg[1]),
                               bits_of(fn, inst->arg[2]));
    return ir_constant(fn, inst->type, bits);
}

/* A constant goes last, and otherwise the older value first, so that equal values look equal. */
static void order_operands(const ir_func *fn, ir_inst *inst)
{
    ir_value a = inst->arg[0];
    ir_value b = inst->arg[1];
    bool a_constant = ir_is_constant(fn, a);
    if (a_constant == ir_is_constant(fn, b) ? a > b : a_constant) {
        inst->arg[0] = b;
        inst->arg[1] = a;
    }
}

static ir_value fold_integer_add(ir_func *fn, ir_value a, ir_value b)
{
    if (equals(fn, b, 0))
        return a;
    ir_inst inner = *ir_at(fn, a);
    if (inner.op == IR_ADD && ir_is_constant(fn, inner.arg[1]) && ir_is_constant(fn, b))
        return ir_binary(fn, IR_ADD, inner.arg[0], ir_binary(fn, IR_ADD, inner.arg[1], b));
    return 0;
}

static ir_value fold_integer_sub(ir_func *fn, const ir_inst *inst, ir_value a, ir_value b)
{
    if (a == b)
        return ir_int(fn, inst->type, 0);
    if (ir_is_constant(fn, b))
        return ir_binary(fn, IR_ADD, a, ir_unary(fn, IR_NEG, b));
    const ir_inst *sum = ir_at(fn, a);
    if (sum->op == IR_ADD && (sum->arg[0] == b || sum->arg[1] == b))
        return sum->arg[sum->arg[0] == b];
    return 0;
}

static ir_value fold_integer(ir_func *fn, const ir_inst *inst)
{
    ir_value a = inst->arg[0];
    ir_value b = inst->arg[1];
    bool all_ones = ir_is_constant(fn, b) && bits_of(fn, b) == ir_wrap(inst->type, UINT64_MAX);
    switch (inst->op) {
    case IR_ADD:
        return fold_integer_add(fn, a, b);
    case IR_SUB:
        return fold_integer_sub(fn, inst, a, b);
    case IR_MUL:
        if (equals(fn, b, 0))
            return b;
        return equals(fn, b, 1) ? a : 0;
    case IR_DIV:
        return equals(fn, b, 1) ? a : 0;
    case IR_REM:
        return equals(fn, b, 1) ? ir_int(fn, inst->type, 0) : 0;
    case IR_AND:
        if (equals(fn, b, 0))
            return b;
        return all_ones || a == b ? a : 0;
    case IR_OR:
        if (all_ones)
            return b;
        return equals(fn, b, 0) || a == b ? a : 0;
    case IR_XOR:
    case IR_SHL:
    case IR_SHR:
        return equals(fn, b, 0) ? a : 0;
    case IR_MIN:
    case IR_MAX:
        return a == b ? a : 0;
    case IR_NOT:
    case IR_NEG:
        return operand_of(fn, a, inst->op);
    case IR_EQ:
    case IR_LE:
    case IR_NE:
    case IR_LT:
        return a == b ? ir_int(fn, IR_BOOL, inst->op == IR_EQ || inst->op == IR_LE) : 0;
    default:
        return 0;
    }
}

/* Dividing by a power of two equals multiplying by its reciprocal, if the type holds that. */
static ir_value fold_float_div(ir_func *fn, const ir_inst *inst, ir_value a, ir_value b)
{
    if (!ir_is_constant(fn, b))
        return 0;
    double divisor = ir_to_double(inst->type, bits_of(fn, b));
    int exponent = 0;
    if (fabs(frexp(divisor, &exponent)) != 0.5)
        return 0;
    ir_bits reciprocal = ir_from_double(inst->type, 1 / divisor);
    if (ir_to_double(inst->type, reciprocal) * divisor != 1)
        return 0;
    return ir_binary(fn, IR_MUL, a, ir_constant(fn, inst->type, reciprocal));
}

static ir_value fold_float(ir_func *fn, const ir_inst *inst)
{
    ir_value a = inst->arg[0];
    ir_value b = inst->arg[1];
    ir_value negated_a = operand_of(fn, a, IR_NEG);
    ir_value negated_b = operand_of(fn, b, IR_NEG);
    switch (inst->op) {
    case IR_ADD:
        if (equals(fn, b, -0.0))
            return a;
        if (negated_b)
            return emit_instead(fn, inst, IR_SUB, a, negated_b);
        return negated_a ? emit_instead(fn, inst, IR_SUB, b, negated_a) : 0;
    case IR_SUB:
        if (equals(fn, b, 0))
            return a;
        if (equals(fn, a, -0.0))
            return ir_unary(fn, IR_NEG, b);
        return negated_b ? emit_instead(fn, inst, IR_ADD, a, negated_b) : 0;
    case IR_MUL:
        if (equals(fn, b, 1))
            return a;
        return equals(fn, b, -1) ? ir_unary(fn, IR_NEG, a) : 0;
    case IR_FMA:
        return equals(fn, inst->arg[2], -0.0) ? ir_binary(fn, IR_MUL, a, b) : 0;
    case IR_DIV:
        return fold_float_div(fn, inst, a, b);
    case IR_NEG:
        return negated_a;
    default:
        return 0;
    }
}

static ir_value fold_select(ir_func *fn, const ir_inst *inst)
{
    ir_value condition = inst->arg[0];
    ir_value yes = inst->arg[1];
    ir_value no = inst->arg[2];
    if (ir_is_constant(fn, condition))
        return bits_of(fn, condition) ? yes : no;
    if (yes == no)
        return yes;
    if (inst->type != IR_BOOL)
        return 0;

    if (equals(fn, no, 0) || no == condition)
        return ir_binary(fn, IR_AND, condition, yes);
    if (equals(fn, yes, 1) || yes == condition)
        return ir_binary(fn, IR_OR, condition, no);
    if (equals(fn, yes, 0))
        return ir_binary(fn, IR_AND, ir_unary(fn, IR_NOT, condition), no);
    if (equals(fn, no, 1))
        return ir_binary(fn, IR_OR, ir_unary(fn, IR_NOT, condition), yes);
    return 0;
}

static ir_value fold_arithmetic(ir_func *fn, ir_inst *inst)
{
    unsigned traits = ir_ops[inst->op].traits;
    ir_value folded = traits & IR_OP_EXACT ? fold_constants(fn, inst) : 0;
    if (folded)
        return folded;
    if (traits & IR_OP_COMMUTES)
        order_operands(fn, inst);
    if (inst->op == IR_SELECT)
        return fold_select(fn, inst);
    return ir_is_float(ir_operand_type(fn, inst)) ? fold_float(fn, inst) : fold_integer(fn, inst);
}

static ir_value fold_conversion(ir_func *fn, const ir_inst *inst)
{
    ir_value a = inst->arg[0];
    ir_type from = ir_type_of(fn, a);
    if (from == inst->type)
        return a;
    if (ir_is_constant(fn, a))
        return fold_constants(fn, inst);

    ir_value original = operand_of(fn, a, inst->op);
    if (!original)
        return 0;
    if (inst->op == IR_BITCAST)
        return ir_bitcast(fn, inst->type, original);
    bool integers =
        ir_is_integer(ir_type_of(fn, original)) && ir_is_integer(from) && ir_is_integer(inst->type);
    bool truncates = ir_type_size(inst->type) <= ir_type_size(from);
    return integers && truncates ? ir_cast(fn, inst->type, original) : 0;
}

/* Whether an i64 plainly holds an i32. */
static bool fits_i32(const ir_func *fn, ir_value value)
{
    if (ir_type_of(fn, value) != IR_I64)
        return false;
    if (ir_is_constant(fn, value))
        return bits_of(fn, value) == ir_wrap(IR_I32, bits_of(fn, value));
    ir_type from = ir_type_of(fn, operand_of(fn, value, IR_CAST));
    return from == IR_I32 || (ir_is_integer(from) && ir_type_size(from) < sizeof(int32_t));
}

static ir_value fold_index(ir_func *fn, const ir_inst *inst)
{
    ir_value index = inst->arg[0];
    ir_value extent = inst->arg[1];
    if (ir_is_constant(fn, index)) {
        int64_t at = (int64_t)bits_of(fn, index);
        int64_t count = (int64_t)bits_of(fn, extent);
        if (at >= 0 && (inst->flags & IR_UNCHECKED))
            return index;
        if (ir_is_constant(fn, extent) && count > 0 && at >= -count && at < count)
            return ir_int(fn, inst->type, at < 0 ? at + count : at);
    }
    if (!fits_i32(fn, index) || !fits_i32(fn, extent))
        return 0;

    ir_inst narrow = *inst;
    narrow.type = IR_I32;
    narrow.arg[0] = ir_cast(fn, IR_I32, index);
    narrow.arg[1] = ir_cast(fn, IR_I32, extent);
    return ir_cast(fn, IR_I64, ir_emit(fn, narrow));
}

static void narrow_element(ir_func *fn, ir_inst *inst)
{
    for (int axis = 0; axis < AJ_MAX_DIMS; axis++) {
        if (fits_i32(fn, inst->arg[axis]))
            inst->arg[axis] = ir_cast(fn, IR_I32, inst->arg[axis]);
    }
}

/* A constant byte offset moves into the access, so that an element has one address. */
static void fold_byte_offset(ir_func *fn, ir_inst *access)
{
    ir_inst element = *ir_at(fn, access->arg[0]);
    if (element.op != IR_ELEMENT || !ir_is_constant(fn, element.arg[IR_BYTE_OFFSET]))
        return;
    access->bits += bits_of(fn, element.arg[IR_BYTE_OFFSET]);
    access->arg[0] = ir_element(fn, element.root, element.arg, 0);
}

ir_value ir_fold(ir_func *fn, ir_inst *inst)
{
    if (ir_is_arithmetic(inst->op))
        return fold_arithmetic(fn, inst);
    if (ir_is_access(inst->op))
        fold_byte_offset(fn, inst);

    ir_value a = inst->arg[0];
    switch (inst->op) {
    case IR_CAST:
    case IR_BITCAST:
        return fold_conversion(fn, inst);
    case IR_INDEX:
        return fold_index(fn, inst);
    case IR_ELEMENT:
        narrow_element(fn, inst);
        return 0;
    case IR_DIVISOR:
    case IR_ASSERT:
        return ir_is_constant(fn, a) && bits_of(fn, a) ? a : 0;
    case IR_LANE_MAX:
    case IR_DETACH:
        return ir_is_constant(fn, a) ? a : 0;
    case IR_REFUSED:
        return ir_is_constant(fn, a) || equals(fn, inst->arg[1], 0) ? a : 0;
    case IR_REJOIN:
    case IR_UNIT:
    case IR_NEARBY:
        return ir_is_constant(fn, a) && ir_is_constant(fn, inst->arg[1]) ? a : 0;
    case IR_PHI:
        return a == inst->arg[1] ? a : 0;
    default:
        return 0;
    }
}
