#include "codegen/sums/fixed_point.h"

#include <float.h>
#include <math.h>

enum {
    FIRST_WORD_BITS = 30,
    SECOND_WORD_BITS = 31
};

typedef struct {
    ir_type integer;
    int fraction_bits;
    int bias;
} float_format;

static float_format format_of(ir_type type)
{
    if (type == IR_F64)
        return (float_format){IR_I64, DBL_MANT_DIG - 1, DBL_MAX_EXP - 1};
    return (float_format){IR_I32, FLT_MANT_DIG - 1, FLT_MAX_EXP - 1};
}

static ir_value number(ir_func *fn, int value)
{
    return ir_int(fn, IR_I32, value);
}

ir_value is_finite(ir_func *fn, ir_value term)
{
    ir_value infinity = ir_real(fn, ir_type_of(fn, term), INFINITY);
    return ir_binary(fn, IR_LT, ir_unary(fn, IR_ABS, term), infinity);
}

static ir_value finite_part(ir_func *fn, ir_value term)
{
    ir_value zero = ir_real(fn, ir_type_of(fn, term), 0);
    return ir_ternary(fn, IR_SELECT, is_finite(fn, term), term, zero);
}

/* It is the biased exponent of the least power of two that is above the term. */
ir_value fixed_exponent(ir_func *fn, ir_value term)
{
    float_format format = format_of(ir_type_of(fn, term));
    ir_value bits = ir_bitcast(fn, format.integer, ir_unary(fn, IR_ABS, finite_part(fn, term)));
    ir_value field = ir_binary(fn, IR_SHR, bits, ir_int(fn, format.integer, format.fraction_bits));
    ir_value is_nonzero = ir_binary(fn, IR_NE, bits, ir_int(fn, format.integer, 0));
    return ir_binary(fn, IR_ADD, ir_cast(fn, IR_I32, field), ir_cast(fn, IR_I32, is_nonzero));
}

/* In two steps, as the power itself may not fit the type. */
static ir_value times_power_of_two(ir_func *fn, ir_value value, ir_value power)
{
    ir_type type = ir_type_of(fn, value);
    float_format format = format_of(type);
    ir_value half = ir_binary(fn, IR_SHR, power, number(fn, 1));
    const ir_value steps[] = {half, ir_binary(fn, IR_SUB, power, half)};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        ir_value field = ir_binary(fn, IR_ADD, steps[i], number(fn, format.bias));
        ir_value bits = ir_binary(fn, IR_SHL, ir_cast(fn, format.integer, field),
                                  ir_int(fn, format.integer, format.fraction_bits));
        value = ir_binary(fn, IR_MUL, value, ir_bitcast(fn, type, bits));
    }
    return value;
}

static ir_value as_word(ir_func *fn, ir_value whole)
{
    return ir_cast(fn, IR_I64, ir_cast(fn, IR_I32, whole));
}

void fixed_from_float(ir_func *fn, ir_value term, ir_value exponent, ir_value words[MOST_WORDS])
{
    ir_type type = ir_type_of(fn, term);
    ir_value top = number(fn, format_of(type).bias + FIRST_WORD_BITS);
    ir_value power = ir_binary(fn, IR_SUB, top, exponent);
    ir_value scaled = times_power_of_two(fn, finite_part(fn, term), power);
    ir_value whole = ir_unary(fn, IR_RINT, scaled);
    words[0] = as_word(fn, whole);
    if (fixed_words(type) == 1)
        return;
    ir_value rest = ir_binary(fn, IR_SUB, scaled, whole);
    rest = ir_binary(fn, IR_MUL, rest, ir_real(fn, type, ldexp(1, SECOND_WORD_BITS)));
    words[1] = as_word(fn, ir_unary(fn, IR_RINT, rest));
}

ir_value fixed_to_float(ir_func *fn, ir_type type, ir_value exponent,
                        const ir_value words[MOST_WORDS])
{
    ir_value sum = ir_cast(fn, type, words[0]);
    if (fixed_words(type) > 1) {
        ir_value unit = ir_real(fn, type, ldexp(1, -SECOND_WORD_BITS));
        sum = ir_ternary(fn, IR_FMA, ir_cast(fn, type, words[1]), unit, sum);
    }
    ir_value top = number(fn, format_of(type).bias + FIRST_WORD_BITS);
    return times_power_of_two(fn, sum, ir_binary(fn, IR_SUB, exponent, top));
}
