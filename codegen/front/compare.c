/* Comparisons. Unlike arithmetic, they take two numbers of different types. */
#include <string.h>

#include "codegen/front/operator.h"

bool operator_same_constant(const value *a, const value *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind == VALUE_STRING)
        return strcmp(a->string, b->string) == 0;
    if (a->kind != VALUE_FUNCTION)
        return a->type == b->type;
    const overloads *f = a->function;
    const overloads *g = b->function;
    return f->own == g->own && f->library == g->library && f->intrinsic == g->intrinsic &&
           f->derivatives == g->derivatives && f->matrix == g->matrix;
}

/* Whether `op` holds for two numbers in this order. All three are false for a NaN. */
static bool holds(operator_id op, bool less, bool equal, bool greater)
{
    switch (op) {
    case OPERATOR_EQ:
        return equal;
    case OPERATOR_NE:
        return !equal;
    case OPERATOR_LT:
        return less;
    case OPERATOR_LE:
        return less || equal;
    case OPERATOR_GT:
        return greater;
    default:
        return greater || equal;
    }
}

static bool compare_literals(operator_id op, const value *a, const value *b)
{
    if (a->kind != VALUE_REAL && b->kind != VALUE_REAL)
        return holds(op, (a->integer < b->integer), a->integer == b->integer,
                     (a->integer > b->integer));
    double x = a->kind == VALUE_REAL ? a->real : (double)a->integer;
    double y = b->kind == VALUE_REAL ? b->real : (double)b->integer;
    return holds(op, (x < y), x == y, (x > y));
}

static ir_type promoted(ir_type a, ir_type b)
{
    if (a == IR_F64 || b == IR_F64)
        return IR_F64;
    if (ir_is_float(a) || ir_is_float(b))
        return IR_F32;
    if (a == IR_U64 || b == IR_U64)
        return IR_U64;
    bool needs_64_bits = a == IR_I64 || b == IR_I64 || a == IR_U32 || b == IR_U32;
    return needs_64_bits ? IR_I64 : IR_I32;
}

static ir_value is_negative(lowering *l, const value *v, ir_type scalar)
{
    return ir_binary(l->fn, IR_LT, value_cast(l, v, scalar), ir_int(l->fn, scalar, 0));
}

static ir_value compare_scalars(lowering *l, operator_id op, const value *a, const value *b)
{
    ir_func *fn = l->fn;
    const type *common = operator_common_type(l, (const value *[]){a, b}, 2);
    ir_type first = value_type_of(l, a)->scalar;
    ir_type second = value_type_of(l, b)->scalar;
    ir_op instruction = syntax_operators[op].op;
    bool agree = value_fits(l, a, common) && value_fits(l, b, common) &&
                 ir_op_accepts(instruction, common->scalar);
    ir_type scalar = agree ? common->scalar : promoted(first, second);

    ir_value x = value_cast(l, a, scalar);
    ir_value y = value_cast(l, b, scalar);
    bool swaps = op == OPERATOR_GT || op == OPERATOR_GE;
    ir_value result = ir_binary(fn, instruction, swaps ? y : x, swaps ? x : y);
    if (agree || scalar != IR_U64 || (!ir_is_signed(first) && !ir_is_signed(second)))
        return result;

    /* No type holds both a u64 and a negative integer. */
    bool first_is_signed = ir_is_signed(first);
    ir_value negative = first_is_signed ? is_negative(l, a, first) : is_negative(l, b, second);
    bool if_negative = holds(op, first_is_signed, false, !first_is_signed);
    return ir_ternary(fn, IR_SELECT, negative, ir_int(fn, IR_BOOL, if_negative), result);
}

static _Noreturn void refuse(lowering *l, operator_id op, const value *a, const value *b)
{
    lower_error(l, "'%s' cannot compare %s and %s", syntax_operators[op].symbol,
                value_describe(l, a), value_describe(l, b));
}

/* Whether all parts are equal. It stays a literal for as long as the parts are. */
static const value *equal_parts(lowering *l, const value *const *a, const value *const *b,
                                uint32_t count)
{
    const value *all = value_bool(l, true);
    for (uint32_t i = 0; i < count; i++) {
        const value *equal = operator_compare(l, OPERATOR_EQ, a[i], b[i]);
        if (equal->kind != VALUE_BOOL)
            all = operator_native(l, OPERATOR_BIT_AND, all, equal);
        else if (!equal->integer)
            return equal;
    }
    return all;
}

static const value *equal_wholes(lowering *l, operator_id op, const value *a, const value *b)
{
    if (a->kind != b->kind)
        refuse(l, op, a, b);
    if (a->kind == VALUE_TYPE || a->kind == VALUE_STRING || a->kind == VALUE_FUNCTION)
        return value_bool(l, operator_same_constant(a, b));
    if (a->kind == VALUE_NUMERIC && !a->type->leaf_count && !b->type->leaf_count)
        return value_bool(l, true);
    if (a->type != b->type || (a->kind != VALUE_NUMERIC && !value_has_items(a)))
        refuse(l, op, a, b);
    if (a->kind != VALUE_NUMERIC)
        return a->count == b->count ? equal_parts(l, a->items, b->items, a->count)
                                    : value_bool(l, false);
    return equal_parts(l, value_spread(l, a).items, value_spread(l, b).items, a->type->shape[0]);
}

const value *operator_compare(lowering *l, operator_id op, const value *left, const value *right)
{
    if (value_is_literal(left) && value_is_literal(right))
        return value_bool(l, compare_literals(op, left, right));
    if (value_is_scalar(left) && value_is_scalar(right))
        return value_scalar(l, compare_scalars(l, op, left, right));
    if (op != OPERATOR_EQ && op != OPERATOR_NE)
        refuse(l, op, left, right);

    const value *equal = equal_wholes(l, op, left, right);
    if (op == OPERATOR_EQ)
        return equal;
    return equal->kind == VALUE_BOOL ? value_bool(l, !equal->integer)
                                     : operator_native(l, OPERATOR_INVERT, equal, NULL);
}
