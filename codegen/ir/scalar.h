/* Scalar types, and their values as bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    IR_VOID,
    IR_BOOL, /* one byte in memory; any but zero is true */
    IR_I8,
    IR_I16,
    IR_I32,
    IR_I64,
    IR_U8,
    IR_U16,
    IR_U32,
    IR_U64,
    IR_BF16,
    IR_F16,
    IR_F32,
    IR_F64,
    IR_ADDRESS, /* of an array element; never passes through a local, select, phi or carry */
    IR_TYPE_COUNT
} ir_type;

/* A scalar: signed integers are sign-extended; all else, floats too, is zero-extended. */
typedef uint64_t ir_bits;

const char *ir_type_name(ir_type type); /* "f32" */
size_t ir_type_size(ir_type type);

static inline bool ir_is_float(ir_type type)
{
    return type >= IR_BF16 && type <= IR_F64;
}

/* A float of 16 bits. It is held as those, and computed with as an f32. */
static inline bool ir_is_half(ir_type type)
{
    return type == IR_BF16 || type == IR_F16;
}

static inline bool ir_is_integer(ir_type type)
{
    return type >= IR_I8 && type <= IR_U64;
}

/* An integer type that keeps every value below 2^31. */
static inline bool ir_holds_indices(ir_type type)
{
    return ir_is_integer(type) && ir_type_size(type) >= sizeof(int32_t);
}

static inline bool ir_is_signed(ir_type type)
{
    return type >= IR_I8 && type <= IR_I64;
}

/* The unsigned integer type of the same size. */
ir_type ir_unsigned_like(ir_type type);

/* Truncates to the type's width, and extends as ir_bits asks. */
ir_bits ir_wrap(ir_type type, uint64_t bits);

/* For any scalar type. From a double, floats round to nearest; integers truncate and saturate,
 * and NaN gives zero. */
double ir_to_double(ir_type type, ir_bits bits);
ir_bits ir_from_double(ir_type type, double value);

/* What IR_CAST computes. */
ir_bits ir_convert(ir_type to, ir_type from, ir_bits bits);

ir_bits ir_read_scalar(ir_type type, const void *memory);
void ir_write_scalar(ir_type type, void *memory, ir_bits bits);
