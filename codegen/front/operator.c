#include "codegen/front/operator.h"

#include <limits.h>
#include <math.h>

#include "codegen/front/call.h"
#include "codegen/front/overflow.h"
#include "codegen/front/scope.h"
#include "codegen/front/tile.h"

enum {
    MOST_OPERANDS = 3,
    LITERAL_BITS = 64,
    LARGEST_FLOAT_EXPONENT = 4 /* more products would lose more than pow() does */
};

/* ------------------------------------------------------------------------------------- literals */

static double literal_real(const value *literal)
{
    return literal->kind == VALUE_REAL ? literal->real : (double)literal->integer;
}

static const value *fold_reals(lowering *l, operator_id op, double a, double b)
{
    switch (op) {
    case OPERATOR_ADD:
        return value_real(l, a + b);
    case OPERATOR_SUB:
        return value_real(l, a - b);
    case OPERATOR_MUL:
        return value_real(l, a * b);
    case OPERATOR_DIV:
        return value_real(l, a / b);
    case OPERATOR_FLOORDIV:
        return value_real(l, floor(a / b));
    case OPERATOR_MOD:
        return value_real(l, fmod(a, b));
    case OPERATOR_POW:
        return value_real(l, pow(a, b));
    case OPERATOR_NEG:
        return value_real(l, -a);
    case OPERATOR_POS:
        return value_real(l, a);
    default:
        return NULL;
    }
}

static wide_int checked_product(lowering *l, wide_int a, wide_int b)
{
    wide_int limit = (wide_int)1 << (LITERAL_BITS + 1);
    wide_int magnitude = a < 0 ? -a : a;
    bool is_huge = magnitude && (b < 0 ? -b : b) > limit / magnitude;
    return value_integer(l, is_huge ? limit : a * b)->integer;
}

static const value *fold_power(lowering *l, wide_int base, wide_int exponent)
{
    if (exponent < 0)
        return value_real(l, pow((double)base, (double)exponent));
    wide_int power = 1;
    for (; exponent; exponent /= 2) {
        if (exponent % 2)
            power = checked_product(l, power, base);
        if (exponent > 1)
            base = checked_product(l, base, base);
    }
    return value_integer(l, power);
}

static const value *fold_division(lowering *l, operator_id op, wide_int a, wide_int b)
{
    if (!b)
        return NULL;
    if (op == OPERATOR_MOD)
        return value_integer(l, a % b);
    bool rounds_down = op == OPERATOR_FLOORDIV && a % b != 0 && (a < 0) != (b < 0);
    return value_integer(l, a / b - rounds_down);
}

static const value *fold_integers(lowering *l, operator_id op, wide_int a, wide_int b)
{
    bool shifts_in_range = b >= 0 && b <= LITERAL_BITS;
    switch (op) {
    case OPERATOR_ADD:
        return value_integer(l, a + b);
    case OPERATOR_SUB:
        return value_integer(l, a - b);
    case OPERATOR_MUL:
        return value_integer(l, checked_product(l, a, b));
    case OPERATOR_DIV:
    case OPERATOR_FLOORDIV:
    case OPERATOR_MOD:
        return fold_division(l, op, a, b);
    case OPERATOR_POW:
        return fold_power(l, a, b);
    case OPERATOR_BIT_AND:
        return value_integer(l, a & b);
    case OPERATOR_BIT_OR:
        return value_integer(l, a | b);
    case OPERATOR_BIT_XOR:
        return value_integer(l, a ^ b);
    case OPERATOR_LSHIFT:
        return shifts_in_range ? value_integer(l, checked_product(l, a, (wide_int)1 << b)) : NULL;
    case OPERATOR_RSHIFT:
        return shifts_in_range ? value_integer(l, a >> b) : NULL;
    case OPERATOR_NEG:
        return value_integer(l, -a);
    case OPERATOR_POS:
        return value_integer(l, a);
    case OPERATOR_INVERT:
        return value_integer(l, ~a);
    default:
        return NULL;
    }
}

static const value *mark_truncation(lowering *l, operator_id op, const value *a, const value *b,
                                    const value *folded)
{
    if (!folded)
        return NULL;
    value marked = *folded;
    marked.is_truncated =
        a->is_truncated || b->is_truncated || (op == OPERATOR_DIV && a->integer % b->integer != 0);
    if (marked.kind == VALUE_REAL)
        value_check_not_truncated(l, &marked);
    return marked.is_truncated ? value_new(l, marked) : folded;
}

/* NULL where the operands must first take types. */
static const value *fold_literals(lowering *l, operator_id op, const value *a, const value *b)
{
    if (a->kind == VALUE_INTEGER && b->kind == VALUE_INTEGER)
        return mark_truncation(l, op, a, b, fold_integers(l, op, a->integer, b->integer));
    if (!value_is_literal(a) || !value_is_literal(b) || a->kind == VALUE_BOOL ||
        b->kind == VALUE_BOOL)
        return NULL;
    value_check_not_truncated(l, a);
    value_check_not_truncated(l, b);
    double x = literal_real(a);
    double y = literal_real(b);
    const value *folded = fold_reals(l, op, x, y);
    if (folded && isinf(folded->real) && isnormal(x) && isnormal(y))
        overflow_note(l, IR_F64);
    return folded;
}

/* ---------------------------------------------------------------------------------------- types */

const type *operator_common_type(lowering *l, const value *const *values, uint32_t count)
{
    const type *common = NULL;
    for (uint32_t i = 0; i < count; i++) {
        if (!value_is_adaptable(values[i]))
            return value_data_type(l, values[i]);
        if (!common || !value_fits(l, values[i], common))
            common = value_type_of(l, values[i]);
    }
    return common;
}

static _Noreturn void refuse_operands(lowering *l, const char *name, const value *const *operands,
                                      uint32_t count, const char *advice)
{
    const char *given = value_describe(l, operands[0]);
    for (uint32_t i = 1; i < count; i++)
        given = arena_printf(l->memory, "%s and %s", given, value_describe(l, operands[i]));
    lower_error(l, "'%s' cannot take %s%s", name, given, advice);
}

/* Operands with one scalar type, each a scalar or of the type `shape`. */
typedef struct {
    const type *shape;
    const value *operands[MOST_OPERANDS];
} aligned_operands;

static const type *widest_shape(lowering *l, ir_op op, const value *const *operands, uint32_t count)
{
    bool all_literals = true;
    for (uint32_t i = 0; i < count; i++) {
        if (operands[i]->kind != VALUE_NUMERIC && !value_is_literal(operands[i]))
            return NULL;
        all_literals &= value_is_literal(operands[i]);
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!value_is_scalar(operands[i]))
            return operands[i]->type;
    }
    const type *common = operator_common_type(l, operands, count);
    bool needs_float =
        all_literals && ir_is_integer(common->scalar) && !ir_op_accepts(op, common->scalar);
    return needs_float ? intern_scalar(IR_F32) : common;
}

static aligned_operands align_operands(lowering *l, ir_op op, const char *name,
                                       const value *const *operands, uint32_t count)
{
    aligned_operands aligned = {.shape = widest_shape(l, op, operands, count)};
    if (!aligned.shape)
        refuse_operands(l, name, operands, count, "");
    const type *scalar = intern_scalar(aligned.shape->scalar);
    for (uint32_t i = 0; i < count; i++) {
        const type *wanted = value_is_scalar(operands[i]) ? scalar : aligned.shape;
        if (!value_fits(l, operands[i], wanted))
            refuse_operands(l, name, operands, count,
                            value_type_of(l, operands[i])->scalar == scalar->scalar &&
                                    !value_is_literal(operands[i])
                                ? ""
                                : "; convert one to the other's type");
        aligned.operands[i] = value_convert(l, operands[i], wanted, name);
    }
    if (!ir_op_accepts(op, scalar->scalar))
        refuse_operands(l, name, operands, count,
                        ir_op_accepts(op, IR_F32) ? "; convert to a float, as in f32(i)"
                                                  : "; it needs integers");
    return aligned;
}

/* Whether the result of these operands should stay adaptable. If so, gives them as f64. */
static bool find_precise(lowering *l, const value *result, const value *const *operands,
                         uint32_t count, const value **precise)
{
    bool adapts = result->type == intern_scalar(IR_F32);
    for (uint32_t i = 0; i < count; i++)
        adapts &= value_is_adaptable(operands[i]);
    for (uint32_t i = 0; adapts && i < count; i++)
        precise[i] = value_precise(l, operands[i]);
    return adapts;
}

static ir_value component(const value *v, uint32_t index)
{
    return v ? v->scalars[v->type->kind == TYPE_SCALAR ? 0 : index] : 0;
}

/* ----------------------------------------------------------------------------------- arithmetic */

static const value *map_components(lowering *l, ir_op op, const char *name,
                                   const value *const *operands, uint32_t count)
{
    aligned_operands in = align_operands(l, op, name, operands, count);
    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, in.shape->leaf_count);
    for (uint32_t i = 0; i < in.shape->leaf_count; i++)
        scalars[i] = ir_ternary(l->fn, op, component(in.operands[0], i),
                                component(in.operands[1], i), component(in.operands[2], i));
    return value_numeric(l, in.shape, scalars);
}

const value *operator_map(lowering *l, ir_op op, const char *name, const value *const *operands)
{
    uint32_t count = ir_operand_count(op);
    const value *result = map_components(l, op, name, operands, count);
    const value *precise[MOST_OPERANDS] = {NULL};
    if (!find_precise(l, result, operands, count, precise))
        return result;
    return value_adaptable(l, result, map_components(l, op, name, precise, count));
}

static ir_value divide(ir_func *fn, operator_id op, ir_value a, ir_value b)
{
    ir_type scalar = ir_type_of(fn, a);
    if (ir_is_integer(scalar))
        b = ir_unary(fn, IR_DIVISOR, b);
    ir_value result = ir_binary(fn, syntax_operators[op].op, a, b);
    if (op != OPERATOR_FLOORDIV || (ir_is_integer(scalar) && !ir_is_signed(scalar)))
        return result;
    if (ir_is_float(scalar))
        return ir_unary(fn, IR_FLOOR, result);

    /* In bits, where the test of bounds can see that operands of one sign need no correction. */
    ir_value rest = ir_binary(fn, IR_REM, a, b);
    ir_value sign_bit = ir_int(fn, scalar, (int64_t)ir_type_size(scalar) * CHAR_BIT - 1);
    if (ir_is_constant(fn, b) && (int64_t)ir_at(fn, b)->bits > 0) {
        ir_value is_negative = ir_binary(fn, IR_SHR, rest, sign_bit);
        return ir_binary(fn, IR_SUB, result,
                         ir_binary(fn, IR_AND, is_negative, ir_int(fn, scalar, 1)));
    }
    ir_value signs_differ = ir_binary(fn, IR_SHR, ir_binary(fn, IR_XOR, rest, b), sign_bit);
    ir_value inexact = ir_cast(fn, scalar, ir_binary(fn, IR_NE, rest, ir_int(fn, scalar, 0)));
    return ir_binary(fn, IR_SUB, result, ir_binary(fn, IR_AND, inexact, signs_differ));
}

static ir_value repeated_product(ir_func *fn, ir_value base, uint64_t exponent)
{
    if (exponent <= 1)
        return exponent ? base : ir_real(fn, ir_type_of(fn, base), 1);
    ir_value half = repeated_product(fn, base, exponent / 2);
    ir_value square = ir_binary(fn, IR_MUL, half, half);
    return exponent % 2 ? ir_binary(fn, IR_MUL, square, base) : square;
}

static ir_value power(lowering *l, ir_value base, ir_value exponent)
{
    ir_func *fn = l->fn;
    ir_type scalar = ir_type_of(fn, base);
    ir_bits bits = ir_at(fn, exponent)->bits;
    double known = ir_is_constant(fn, exponent) ? ir_to_double(scalar, bits) : NAN;
    if (!ir_is_float(scalar)) {
        if (isnan(known) || known < 0)
            lower_error(l, "an integer's exponent must be a constant that is not negative; "
                           "convert both to a float");
        return repeated_product(fn, base, bits);
    }
    if (known >= 0 && known <= LARGEST_FLOAT_EXPONENT && known == floor(known))
        return repeated_product(fn, base, (uint64_t)known);
    if (known == -1)
        return ir_binary(fn, IR_DIV, ir_real(fn, scalar, 1), base);
    return ir_binary(fn, IR_POW, base, exponent);
}

static ir_value scalar_result(lowering *l, operator_id op, ir_value a, ir_value b)
{
    if (op == OPERATOR_DIV || op == OPERATOR_FLOORDIV || op == OPERATOR_MOD)
        return divide(l->fn, op, a, b);
    if (op == OPERATOR_POW)
        return power(l, a, b);
    return op == OPERATOR_POS ? a : ir_binary(l->fn, syntax_operators[op].op, a, b);
}

/* Refuses the pairs whose meaning component by component would surprise. */
static void check_shapes(lowering *l, operator_id op, const value *const *operands)
{
    const char *symbol = syntax_operators[op].symbol;
    unsigned scalars = value_is_scalar(operands[0]) + value_is_scalar(operands[1]);
    bool are_numeric = operands[0]->kind == VALUE_NUMERIC && operands[1]->kind == VALUE_NUMERIC;
    if (op == OPERATOR_MATMUL || ((op == OPERATOR_ADD || op == OPERATOR_SUB) && scalars == 1))
        refuse_operands(l, symbol, operands, 2, "");
    if ((op == OPERATOR_MUL || op == OPERATOR_DIV) && !scalars && are_numeric)
        refuse_operands(l, symbol, operands, 2,
                        operands[0]->type == operands[1]->type
                            ? "; for components, use cw_mul() or cw_div()"
                            : "");
}

/* A shift's count may be any integer type. */
static const value *shift_count(lowering *l, const value *shifted, const value *count)
{
    bool are_integers = shifted->kind == VALUE_NUMERIC && ir_is_integer(shifted->type->scalar) &&
                        value_is_scalar(count) && ir_is_integer(value_type_of(l, count)->scalar);
    return are_integers ? value_scalar(l, value_cast(l, count, shifted->type->scalar)) : count;
}

const value *operator_native(lowering *l, operator_id op, const value *left, const value *right)
{
    if (value_is_tile(left) || value_is_tile(right))
        return tile_operator(l, op, left, right);
    const value *folded = fold_literals(l, op, left, right ? right : left);
    if (folded)
        return folded;

    if (right && (op == OPERATOR_LSHIFT || op == OPERATOR_RSHIFT))
        right = shift_count(l, left, right);
    const value *operands[] = {left, right};
    if (right)
        check_shapes(l, op, operands);
    ir_op checked = op == OPERATOR_POW ? IR_MUL : syntax_operators[op].op;
    aligned_operands in =
        align_operands(l, checked, syntax_operators[op].symbol, operands, right ? 2 : 1);

    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, in.shape->leaf_count);
    for (uint32_t i = 0; i < in.shape->leaf_count; i++)
        scalars[i] =
            scalar_result(l, op, component(in.operands[0], i), component(in.operands[1], i));
    const value *result = value_numeric(l, in.shape, scalars);
    const value *precise[2] = {NULL};
    if (!find_precise(l, result, operands, right ? 2 : 1, precise))
        return result;
    return value_adaptable(l, result, operator_native(l, op, precise[0], precise[1]));
}

const value *operator_apply(lowering *l, operator_id op, const value *left, const value *right)
{
    if (value_is_scalar(left) && (!right || value_is_scalar(right)))
        return operator_native(l, op, left, right);
    const char *name = syntax_operators[op].function;
    argument arguments[] = {{.value = left}, {.value = right}};
    call made = {.name = name, .arguments = arguments, .count = right ? 2 : 1};
    return call_function(l, scope_find_function(l, name, false), &made);
}

const value *operator_select(lowering *l, ir_value condition, const value *a, const value *b)
{
    if (a->kind == b->kind && value_has_items(a) && a->count == b->count && a->type == b->type) {
        const value **items = NEW_ARRAY(l->memory, const value *, a->count);
        for (uint32_t i = 0; i < a->count; i++)
            items[i] = operator_select(l, condition, a->items[i], b->items[i]);
        value made = *a;
        made.items = items;
        return value_new(l, made);
    }
    if (a->kind != VALUE_NUMERIC && !value_is_literal(a)) {
        slot *merged = slot_new(l, b, (slot_traits){.home = anchor_here(l)});
        ir_if(l->fn, condition);
        slot_write(l, merged, a, "the other side of this choice");
        ir_end(l->fn);
        return slot_read(l, merged);
    }

    const type *common = operator_common_type(l, (const value *[]){a, b}, 2);
    if (!value_fits(l, a, common) || !value_fits(l, b, common))
        lower_error(l, "the two sides of this choice need one type, not %s and %s",
                    value_describe(l, a), value_describe(l, b));
    const ir_value *if_true = value_convert(l, a, common, "")->scalars;
    const ir_value *if_false = value_convert(l, b, common, "")->scalars;
    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, common->leaf_count);
    for (uint32_t i = 0; i < common->leaf_count; i++)
        scalars[i] = ir_ternary(l->fn, IR_SELECT, condition, if_true[i], if_false[i]);
    const value *result = value_numeric(l, common, scalars);
    if (!value_can_be_float(a) || !value_can_be_float(b))
        return result;
    return value_adaptable(l, result,
                           operator_select(l, condition, value_precise(l, a), value_precise(l, b)));
}
