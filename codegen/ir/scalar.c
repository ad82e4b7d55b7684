#include "codegen/ir/scalar.h"

#include <math.h>
#include <string.h>

enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7C00,
    HALF_NAN = 0x7E00,
    HALF_FRACTION_BITS = 10,
    HALF_LEAST_EXPONENT = -14
};

static const struct {
    const char *name;
    size_t size;
} types[IR_TYPE_COUNT] = {
    [IR_VOID] = {"void", 0}, [IR_BOOL] = {"bool", 1},       [IR_I8] = {"i8", 1},
    [IR_I16] = {"i16", 2},   [IR_I32] = {"i32", 4},         [IR_I64] = {"i64", 8},
    [IR_U8] = {"u8", 1},     [IR_U16] = {"u16", 2},         [IR_U32] = {"u32", 4},
    [IR_U64] = {"u64", 8},   [IR_F16] = {"f16", 2},         [IR_F32] = {"f32", 4},
    [IR_F64] = {"f64", 8},   [IR_ADDRESS] = {"address", 8},
};

const char *ir_type_name(ir_type type)
{
    return types[type].name;
}

size_t ir_type_size(ir_type type)
{
    return types[type].size;
}

ir_type ir_unsigned_like(ir_type type)
{
    static const ir_type by_size[] = {[1] = IR_U8, [2] = IR_U16, [4] = IR_U32, [8] = IR_U64};
    return by_size[ir_type_size(type)];
}

ir_bits ir_wrap(ir_type type, uint64_t bits)
{
    if (type == IR_BOOL)
        return bits & 1;
    size_t width = 8 * ir_type_size(type);
    if (width == 0 || width == 64)
        return bits;

    uint64_t sign = (uint64_t)1 << (width - 1);
    uint64_t low = bits & (2 * sign - 1);
    return ir_is_signed(type) ? (low ^ sign) - sign : low;
}

static double half_to_double(ir_bits bits)
{
    int exponent = (int)((bits & HALF_INFINITY) >> HALF_FRACTION_BITS);
    int fraction = (int)(bits & ((1U << HALF_FRACTION_BITS) - 1));
    int least_unit = HALF_LEAST_EXPONENT - HALF_FRACTION_BITS;

    double magnitude = ldexp(fraction, least_unit);
    if ((bits & HALF_INFINITY) == HALF_INFINITY)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent > 0)
        magnitude = ldexp(fraction + (1 << HALF_FRACTION_BITS), least_unit + exponent - 1);
    return bits & HALF_SIGN ? -magnitude : magnitude;
}

static ir_bits half_from_double(double value)
{
    ir_bits sign = signbit(value) ? HALF_SIGN : 0;
    double magnitude = fabs(value);
    if (isnan(value))
        return sign | HALF_NAN;
    if (magnitude >= 0x1p16)
        return sign | HALF_INFINITY;

    int exponent = magnitude < 0x1p-14 ? HALF_LEAST_EXPONENT : ilogb(magnitude);
    ir_bits significand = (ir_bits)rint(ldexp(magnitude, HALF_FRACTION_BITS - exponent));
    /* The significand's leading bit, and any carry out of it, add to the exponent field. */
    return sign | (((ir_bits)(exponent - HALF_LEAST_EXPONENT) << HALF_FRACTION_BITS) + significand);
}

static ir_bits single_bits(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

double ir_to_double(ir_type type, ir_bits bits)
{
    if (type == IR_F16)
        return half_to_double(bits);
    if (type == IR_F32) {
        uint32_t low = (uint32_t)bits;
        float single = 0;
        memcpy(&single, &low, sizeof single);
        return single;
    }
    if (type == IR_F64) {
        double value = 0;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    return ir_is_signed(type) ? (double)(int64_t)bits : (double)bits;
}

static ir_bits saturate(ir_type type, double value)
{
    int magnitude_bits = (int)(8 * ir_type_size(type)) - ir_is_signed(type);
    double limit = ldexp(1, magnitude_bits);
    ir_bits largest = UINT64_MAX >> (64 - magnitude_bits);
    if (isnan(value))
        return 0;
    if (value >= limit)
        return largest;
    if (!ir_is_signed(type))
        return value > 0 ? (ir_bits)value : 0;
    return value <= -limit ? ~largest : (ir_bits)(int64_t)value;
}

ir_bits ir_from_double(ir_type type, double value)
{
    if (type == IR_BOOL)
        return value != 0;
    if (type == IR_F16)
        return half_from_double(value);
    if (type == IR_F32)
        return single_bits((float)value);
    if (type == IR_F64) {
        ir_bits bits = 0;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    return saturate(type, value);
}

ir_bits ir_convert(ir_type to, ir_type from, ir_bits bits)
{
    if (to == from)
        return bits;
    if (ir_is_integer(to) && !ir_is_float(from))
        return ir_wrap(to, bits);
    /* Going through a double would round a large integer twice. */
    if (to == IR_F32 && ir_is_integer(from))
        return single_bits(ir_is_signed(from) ? (float)(int64_t)bits : (float)bits);
    return ir_from_double(to, ir_to_double(from, bits));
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a scalar is the low bytes of its bits");

ir_bits ir_read_scalar(ir_type type, const void *memory)
{
    ir_bits bits = 0;
    memcpy(&bits, memory, ir_type_size(type));
    return type == IR_BOOL ? bits != 0 : ir_wrap(type, bits);
}

void ir_write_scalar(ir_type type, void *memory, ir_bits bits)
{
    memcpy(memory, &bits, ir_type_size(type));
}
