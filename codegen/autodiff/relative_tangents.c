#include "codegen/autodiff/relative_tangents.h"

#include "codegen/ir/build.h"

static ir_value sum_of(ir_func *fn, ir_value a, ir_value b)
{
    return a && b ? ir_binary(fn, IR_ADD, a, b) : a | b;
}

/* Zero if either is, even beside an infinity. */
static ir_value product_of(ir_func *fn, ir_value a, ir_value b)
{
    return b ? zero_unless(fn, a, zero_unless(fn, b, ir_binary(fn, IR_MUL, a, b))) : 0;
}

/* Emits the power of an operand that the result is proportional to; 0 if there is none. */
static ir_value exponent_of(ir_func *fn, ir_op op, unsigned operand,
                            const ir_value inputs[PARTIAL_INPUTS])
{
    ir_type type = ir_type_of(fn, inputs[PARTIAL_RESULT]);
    switch (op) {
    case IR_MUL:
    case IR_NEG:
    case IR_ABS:
        return ir_real(fn, type, 1);
    case IR_DIV:
        return ir_real(fn, type, operand ? -1 : 1);
    case IR_SQRT:
        return ir_real(fn, type, 0.5);
    case IR_POW:
        return !operand && ir_is_constant(fn, inputs[1]) ? inputs[1] : 0;
    default:
        return 0;
    }
}

static ir_value pushed(ir_func *fn, ir_op op, unsigned operand,
                       const ir_value inputs[PARTIAL_INPUTS], ir_value tangent)
{
    return tangent ? partial_push(fn, op, operand, inputs, tangent) : 0;
}

/* What one operand's tangent adds to the two parts. */
static split_tangent term_of(ir_func *fn, ir_op op, unsigned operand,
                             const ir_value inputs[PARTIAL_INPUTS], split_tangent of)
{
    if (op == IR_EXP)
        return (split_tangent){.relative = of.whole};

    ir_type type = ir_type_of(fn, of.whole);
    ir_value exponent = exponent_of(fn, op, operand, inputs);
    if (exponent && ir_to_double(type, ir_at(fn, exponent)->bits) < 0) {
        const ir_value base[PARTIAL_INPUTS] = {inputs[operand]};
        if (of.plain)
            of.plain =
                partial_times(fn, IR_LOG, 0, base, of.plain, ZERO_SEED_WINS | ZERO_PARTIAL_WINS);
        of = (split_tangent){.relative = sum_of(fn, of.plain, of.relative)};
    }
    ir_value plain = pushed(fn, op, operand, inputs, of.plain);
    if (!of.relative)
        return (split_tangent){.plain = plain};
    if (exponent)
        return (split_tangent){.plain = plain,
                               .relative = ir_binary(fn, IR_MUL, of.relative, exponent)};
    if (is_logarithm(op)) {
        const ir_value one[PARTIAL_INPUTS] = {ir_real(fn, type, 1)};
        return (split_tangent){.plain = sum_of(fn, plain, pushed(fn, op, 0, one, of.relative))};
    }
    if (op == IR_FMA && operand < 2) {
        ir_value product = ir_binary(fn, IR_MUL, inputs[0], inputs[1]);
        return (split_tangent){.plain = sum_of(fn, plain, product_of(fn, product, of.relative))};
    }
    return (split_tangent){.plain = pushed(fn, op, operand, inputs, of.whole)};
}

split_tangent push_through(ir_func *fn, ir_op op, const ir_value inputs[PARTIAL_INPUTS],
                           const split_tangent of[PARTIAL_RESULT])
{
    split_tangent made = {0};
    bool takes_relative = false;
    for (unsigned i = 0; i < ir_operand_count(op); i++) {
        if (!of[i].whole || !partial_exists(op, i))
            continue;
        split_tangent term = term_of(fn, op, i, inputs, of[i]);
        made.plain = sum_of(fn, made.plain, term.plain);
        made.relative = sum_of(fn, made.relative, term.relative);
        if (term.relative)
            made.whole = sum_of(fn, made.whole, pushed(fn, op, i, inputs, of[i].whole));
        else
            made.whole = sum_of(fn, made.whole, term.plain);
        takes_relative |= of[i].relative && op != IR_EXP;
    }
    if (takes_relative)
        made.whole = sum_of(fn, made.plain, product_of(fn, inputs[PARTIAL_RESULT], made.relative));
    return made;
}
