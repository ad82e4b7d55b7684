/* What every emitter of C-like source needs. Strings live in `memory`.
 *
 * Generated code spells scalar types as the IR does (i32, f64), so each target declares those, with
 * f16 as its 16 bits. */
#pragma once

#include "codegen/ir/ir.h"
#include "support/text.h"

/* Source that is written line by line. Start from {.body.memory = ...}. */
typedef struct {
    text body;
    unsigned depth;
} source_writer;

/* Writes one indented line. One that ends in '{' indents those after it, up to one that starts
 * with '}'. Not for floats: use c_constant(). */
void write_line(source_writer *out, const char *format, ...) PRINTF_LIKE(2);

/* A hint of the user's name, made safe, and the value's number: "speed_12", or "v_12". */
const char *c_value_name(arena *memory, const ir_func *fn, ir_value value);

/* The ASCII letters and digits of `name`, with single underscores between them. It starts with a
 * letter, and is `fallback` if `name` is NULL or has none. */
const char *c_safe_name(arena *memory, const char *name, const char *fallback);

/* An exact constant of this type that needs no parentheses. A bool is 0 or 1. An infinity or NaN
 * is a call of the target's primitive aj_f32_from_bits or aj_f64_from_bits. */
const char *c_constant(arena *memory, ir_type type, ir_bits bits);

/* A quoted literal, in ASCII, that holds exactly these bytes. */
const char *c_string(arena *memory, const char *bytes);

/* A row of ops.def applied to `operands`: its C template, or else a call of the primitive
 * <prefix><name>_<type>, such as "aj_min_f32(a, b)". `type` is ir_operand_type(). */
const char *c_operation(arena *memory, const char *prefix, ir_op op, ir_type type,
                        const char *const *operands);
