#include "codegen/sums/fixed_point.h"

#include <float.h>
#include <math.h>

#include "codegen/ir/idioms.h"

enum {
    WORD_BITS = 32,
    FIRST_WORD_BITS = 30,
    SECOND_WORD_BITS = 31,
    NAN_AS_WORD = (1 << FLT_MANT_DIG) - 1 /* far from any small count, and odd */
};

/* The first 32 bits, without the sign. The other bits of an f64 count as the last of those. */
ir_value magnitude_of(ir_func *fn, ir_value term)
{
    ir_value bits = ir_bitcast(fn, ir_type_of(fn, term) == IR_F64 ? IR_U64 : IR_U32, term);
    if (ir_type_of(fn, term) == IR_F64) {
        ir_value high = ir_binary(fn, IR_SHR, bits, ir_int(fn, IR_U64, WORD_BITS));
        ir_value has_more = ir_cast(fn, IR_BOOL, ir_cast(fn, IR_U32, bits));
        bits = ir_binary(fn, IR_OR, ir_cast(fn, IR_U32, high), ir_cast(fn, IR_U32, has_more));
    }
    return ir_binary(fn, IR_AND, bits, ir_int(fn, IR_U32, INT32_MAX));
}

/* The magnitude of the least normal number. */
static int64_t least_field(ir_type type)
{
    return INT64_C(1) << (type == IR_F64 ? DBL_MANT_DIG - 1 - WORD_BITS : FLT_MANT_DIG - 1);
}

/* That of infinity, which has all of the exponent's bits. */
static ir_value top_field(ir_func *fn, ir_type type)
{
    return ir_int(fn, IR_U32, INT32_MAX - (least_field(type) - 1));
}

/* A magnitude's exponent field, where it is. Subnormal numbers scale as the least normal ones. */
static ir_value field_of(ir_func *fn, ir_type type, ir_value magnitude)
{
    ir_value normal = ir_binary(fn, IR_MAX, magnitude, ir_int(fn, IR_U32, least_field(type)));
    return ir_binary(fn, IR_AND, normal, top_field(fn, type));
}

/* Times the float with that exponent field and no fraction. */
static ir_value times_field(ir_func *fn, ir_value value, ir_value field)
{
    ir_type type = ir_type_of(fn, value);
    if (type == IR_F64)
        field = ir_binary(fn, IR_SHL, ir_cast(fn, IR_U64, field), ir_int(fn, IR_U64, WORD_BITS));
    return ir_binary(fn, IR_MUL, value, ir_bitcast(fn, type, field));
}

static ir_value times_power_of_two(ir_func *fn, ir_value value, int power)
{
    return ir_binary(fn, IR_MUL, value, ir_real(fn, ir_type_of(fn, value), ldexp(1, power)));
}

/* If a term is not finite, the scale is zero for the others. An infinity then adds the greatest or
 * least i32, as its cast gives. */
void fixed_from_float(ir_func *fn, ir_value term, ir_value largest, bool is_whole_magnitude,
                      ir_value words[MOST_WORDS])
{
    ir_type type = ir_type_of(fn, term);
    ir_value inverse = ir_binary(fn, IR_XOR, field_of(fn, type, largest), top_field(fn, type));
    ir_value below_four = times_field(fn, term, inverse);
    ir_value scaled = times_power_of_two(fn, below_four, FIRST_WORD_BITS - 2);

    ir_value unscaled = term;
    if (!is_whole_magnitude)
        unscaled = ir_ternary(fn, IR_SELECT, ir_binary(fn, IR_EQ, term, term), term,
                              ir_real(fn, type, NAN_AS_WORD));
    ir_value chosen = ir_ternary(fn, IR_SELECT, is_finite(fn, term), scaled, unscaled);
    ir_value whole = ir_unary(fn, IR_RINT, chosen);
    words[0] = ir_cast(fn, IR_I64, ir_cast(fn, IR_I32, whole));
    if (fixed_words(type) == 1)
        return;
    ir_value rest = times_power_of_two(fn, ir_binary(fn, IR_SUB, scaled, whole), SECOND_WORD_BITS);
    words[1] = ir_cast(fn, IR_I64, ir_cast(fn, IR_I32, ir_unary(fn, IR_RINT, rest)));
}

/* Infinities of one sign alone leave a multiple of -2^31, or of 2^31 - 1. The latter is one short
 * of a multiple of 2^31 for each. */
static ir_value sum_of_infinities(ir_func *fn, ir_type type, ir_value largest, ir_value sum)
{
    ir_value zero = ir_int(fn, IR_I64, 0);
    ir_value is_positive = ir_binary(fn, IR_LT, zero, sum);
    ir_value count = ir_binary(fn, IR_SHR, sum, ir_int(fn, IR_I64, WORD_BITS - 1));
    count = ir_binary(fn, IR_ADD, count, ir_int(fn, IR_I64, 1));
    ir_value multiple =
        ir_binary(fn, IR_ADD, sum, ir_ternary(fn, IR_SELECT, is_positive, count, zero));
    ir_value is_mixed =
        ir_cast(fn, IR_BOOL, ir_binary(fn, IR_AND, multiple, ir_int(fn, IR_I64, INT32_MAX)));
    ir_value is_nan =
        ir_binary(fn, IR_OR, is_mixed, ir_binary(fn, IR_LT, top_field(fn, type), largest));
    ir_value infinity = ir_ternary(fn, IR_SELECT, is_positive, ir_real(fn, type, INFINITY),
                                   ir_real(fn, type, -INFINITY));
    return ir_ternary(fn, IR_SELECT, is_nan, ir_real(fn, type, NAN), infinity);
}

ir_value fixed_to_float(ir_func *fn, ir_type type, ir_value largest,
                        const ir_value words[MOST_WORDS])
{
    ir_value sum = ir_cast(fn, type, words[0]);
    if (fixed_words(type) > 1) {
        ir_value unit = ir_real(fn, type, ldexp(1, -SECOND_WORD_BITS));
        sum = ir_ternary(fn, IR_FMA, ir_cast(fn, type, words[1]), unit, sum);
    }
    ir_value field = field_of(fn, type, largest);
    sum = times_field(fn, times_power_of_two(fn, sum, 1 - FIRST_WORD_BITS), field);
    return ir_ternary(fn, IR_SELECT, ir_binary(fn, IR_LT, field, top_field(fn, type)), sum,
                      sum_of_infinities(fn, type, largest, words[0]));
}
