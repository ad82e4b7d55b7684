#include "codegen/sums/fixed_point.h"

#include <float.h>
#include <limits.h>
#include <math.h>

enum {
    WORD_BITS = 32,
    FIRST_WORD_BITS = 30,
    SECOND_WORD_BITS = 31,

    /* A byte is an f32's exponent field less 2. The fields below 3 count as 3, whose scale still
     * takes their terms to whole numbers. That leaves 0 for no term, and three bytes at the top. */
    FIELD_SHIFT = 24,
    BYTE_BELOW_FIELD = 2,
    BYTE_OF_INFINITY = UINT8_MAX - 2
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

/* The first 32 bits, with the sign last. The other bits of an f64 count as the last of its own. */
ir_value magnitude_of(ir_func *fn, ir_value term)
{
    ir_value bits = ir_bitcast(fn, ir_type_of(fn, term) == IR_F64 ? IR_U64 : IR_U32, term);
    if (ir_type_of(fn, term) == IR_F64) {
        ir_value high = ir_binary(fn, IR_SHR, bits, ir_int(fn, IR_U64, WORD_BITS));
        ir_value has_more = ir_cast(fn, IR_BOOL, ir_cast(fn, IR_U32, bits));
        bits = ir_binary(fn, IR_OR, ir_cast(fn, IR_U32, high), ir_cast(fn, IR_U32, has_more));
    }
    return ir_binary(fn, IR_OR, ir_binary(fn, IR_SHL, bits, ir_int(fn, IR_U32, 1)),
                     ir_binary(fn, IR_SHR, bits, ir_int(fn, IR_U32, WORD_BITS - 1)));
}

static ir_value magnitude_of_infinity(ir_func *fn, ir_type type, double sign)
{
    return magnitude_of(fn, ir_real(fn, type, sign * INFINITY));
}

static ir_value word(ir_func *fn, int value)
{
    return ir_int(fn, IR_U32, value);
}

ir_value magnitude_to_byte(ir_func *fn, ir_value magnitude)
{
    ir_value field = ir_binary(fn, IR_SHR, magnitude, word(fn, FIELD_SHIFT));
    field = ir_binary(fn, IR_MAX, field, word(fn, BYTE_BELOW_FIELD + 1));
    ir_value byte = ir_binary(fn, IR_SUB, field, word(fn, BYTE_BELOW_FIELD));

    ir_value infinity = magnitude_of_infinity(fn, IR_F32, 1);
    ir_value past = ir_binary(fn, IR_SUB, ir_binary(fn, IR_MAX, magnitude, infinity), infinity);
    past = ir_binary(fn, IR_MIN, past, word(fn, UINT8_MAX - BYTE_OF_INFINITY));
    return ir_binary(fn, IR_MIN, ir_binary(fn, IR_ADD, byte, past), magnitude);
}

ir_value magnitude_from_byte(ir_func *fn, ir_value byte)
{
    ir_value capped = ir_binary(fn, IR_MIN, byte, word(fn, BYTE_OF_INFINITY));
    ir_value field = ir_binary(fn, IR_ADD, capped, word(fn, BYTE_BELOW_FIELD));
    ir_value magnitude = ir_binary(fn, IR_OR, ir_binary(fn, IR_SHL, field, word(fn, FIELD_SHIFT)),
                                   ir_binary(fn, IR_SUB, byte, capped));
    return ir_ternary(fn, IR_SELECT, ir_cast(fn, IR_BOOL, byte), magnitude, byte);
}

/* The power of two that takes the terms to integers. If one is not finite, it takes all that are
 * finite to zero. */
static ir_value scale_for(ir_func *fn, ir_type type, ir_value largest)
{
    float_format format = format_of(type);
    int exponent_bits = (int)ir_type_size(type) * CHAR_BIT - 1 - format.fraction_bits;
    ir_value shift = ir_int(fn, IR_U32, WORD_BITS - exponent_bits);
    ir_value field = ir_cast(fn, IR_I32, ir_binary(fn, IR_SHR, largest, shift));
    ir_value is_finite = ir_binary(fn, IR_LT, largest, magnitude_of_infinity(fn, type, 1));
    return ir_ternary(fn, IR_SELECT, is_finite,
                      ir_binary(fn, IR_SUB, number(fn, format.bias + FIRST_WORD_BITS - 1), field),
                      number(fn, -format.bias - 3));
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

/* Of the terms that are not finite, only a positive infinity leaves a trace. */
void fixed_from_float(ir_func *fn, ir_value term, ir_value largest, ir_value words[MOST_WORDS])
{
    ir_type type = ir_type_of(fn, term);
    ir_value counts = ir_binary(fn, IR_LT, ir_real(fn, type, -INFINITY), term);
    term = ir_ternary(fn, IR_SELECT, counts, term, ir_real(fn, type, 0));
    ir_value scaled = times_power_of_two(fn, term, scale_for(fn, type, largest));
    ir_value whole = ir_unary(fn, IR_RINT, scaled);
    words[0] = as_word(fn, whole);
    if (fixed_words(type) == 1)
        return;
    ir_value rest = ir_binary(fn, IR_SUB, scaled, whole);
    rest = ir_binary(fn, IR_MUL, rest, ir_real(fn, type, ldexp(1, SECOND_WORD_BITS)));
    words[1] = as_word(fn, ir_unary(fn, IR_RINT, rest));
}

ir_value fixed_to_float(ir_func *fn, ir_type type, ir_value largest,
                        const ir_value words[MOST_WORDS])
{
    ir_value sum = ir_cast(fn, type, words[0]);
    if (fixed_words(type) > 1) {
        ir_value unit = ir_real(fn, type, ldexp(1, -SECOND_WORD_BITS));
        sum = ir_ternary(fn, IR_FMA, ir_cast(fn, type, words[1]), unit, sum);
    }
    sum = times_power_of_two(fn, sum, ir_unary(fn, IR_NEG, scale_for(fn, type, largest)));

    ir_value positive = magnitude_of_infinity(fn, type, 1);
    ir_value only_negative =
        ir_binary(fn, IR_AND, ir_binary(fn, IR_EQ, largest, magnitude_of_infinity(fn, type, -1)),
                  ir_binary(fn, IR_EQ, words[0], ir_int(fn, IR_I64, 0)));
    ir_value infinite = ir_ternary(fn, IR_SELECT, only_negative, ir_real(fn, type, -INFINITY),
                                   ir_real(fn, type, NAN));
    infinite = ir_ternary(fn, IR_SELECT, ir_binary(fn, IR_EQ, largest, positive),
                          ir_real(fn, type, INFINITY), infinite);
    return ir_ternary(fn, IR_SELECT, ir_binary(fn, IR_LT, largest, positive), sum, infinite);
}
