#include "codegen/ir/scalar.h"

#include <math.h>
#include <string.h>

enum {
    HALF_SIGN = 0x8000
};

typedef struct {
    int fraction_bits;
    int least_exponent;
    ir_bits infinity;
} half_format;

static half_format format_of(ir_type type)
{
    return type == IR_F16 ? (half_format){10, -14, 0x7C00} : (half_format){7, -126, 0x7F80};
}

static const struct {
    const char *name;
    size_t size;
} types[IR_TYPE_COUNT] = {
    [IR_VOID] = {"void", 0}, [IR_BOOL] = {"bool", 1},       [IR_I8] = {"i8", 1},
    [IR_I16] = {"i16", 2},   [IR_I32] = {"i32", 4},         [IR_I64] = {"i64", 8},
    [IR_U8] = {"u8", 1},     [IR_U16] = {"u16", 2},         [IR_U32] = {"u32", 4},
    [IR_U64] = {"u64", 8},   [IR_F16] = {"f16", 2},         [IR_F32] = {"f32", 4},
    [IR_F64] = {"f64", 8},   [IR_ADDRESS] = {"address", 8}, [IR_BF16] = {"bf16", 2},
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

static double half_to_double(half_format format, ir_bits bits)
{
    int exponent = (int)((bits & format.infinity) >> format.fraction_bits);
    int fraction = (int)(bits & ((1U << format.fraction_bits) - 1));
    int least_unit = format.least_exponent - format.fraction_bits;

    double magnitude = ldexp(fraction, least_unit);
    if ((bits & format.infinity) == format.infinity)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent > 0)
        magnitude = ldexp(fraction + (1 << format.fraction_bits), least_unit + exponent - 1);
    return bits & HALF_SIGN ? -magnitude : magnitude;
}

static ir_bits half_from_double(half_format format, double value)
{
    ir_bits sign = signbit(value) ? HALF_SIGN : 0;
    double magnitude = fabs(value);
    if (isnan(value))
        return sign | format.infinity | 1U << (format.fraction_bits - 1);
    if (magnitude >= ldexp(1, 2 - format.least_exponent))
        return sign | format.infinity;

    bool is_subnormal = magnitude < ldexp(1, format.least_exponent);
    int exponent = is_subnormal ? format.least_exponent : ilogb(magnitude);
    ir_bits significand = (ir_bits)rint(ldexp(magnitude, format.fraction_bits - exponent));
    /* The significand's leading bit, and any carry out of it, add to the exponent field. */
    ir_bits field = (ir_bits)(exponent - format.least_exponent) << format.fraction_bits;
    return sign | (field + significand);
}

static ir_bits single_bits(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

double ir_to_double(ir_type type, ir_bits bits)
{
    if (ir_is_half(type))
        return half_to_double(format_of(type), bits);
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
    if (ir_is_half(type))
        return half_from_double(format_of(type), value);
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
    if (ir_is_half(to) && ir_is_integer(from))
        return ir_convert(to, IR_F32, ir_convert(IR_F32, from, bits));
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
