/* Names, constants, literals and lines for generated source. */
#include "codegen/emit/common.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_NAME_LENGTH = 24,
    MAX_INDENT = 32 /* deep nesting must not make the source grow quadratically */
};

void write_line(source_writer *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *line = arena_alloc(out->body.memory, length + 1, 1);
    va_start(arguments, format);
    (void)vsnprintf(line, length + 1, format, arguments);
    va_end(arguments);

    if (line[0] == '}' && out->depth > 0)
        out->depth--;
    for (unsigned level = 0; length && level < out->depth && level < MAX_INDENT; level++)
        text_puts(&out->body, "    ");
    text_append(&out->body, line, length);
    text_puts(&out->body, "\n");
    if (length && line[length - 1] == '{')
        out->depth++;
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

const char *c_safe_name(arena *memory, const char *name, const char *fallback)
{
    char safe[MAX_NAME_LENGTH + 1];
    size_t length = 0;
    bool gap = false;
    for (const char *at = name; at && *at && length < MAX_NAME_LENGTH; at++) {
        bool is_digit = *at >= '0' && *at <= '9';
        if (!is_letter(*at) && !(is_digit && length)) {
            gap = length > 0;
            continue;
        }
        if (gap)
            safe[length++] = '_';
        safe[length++] = *at;
        gap = false;
    }
    return length ? arena_strndup(memory, safe, length) : fallback;
}

const char *c_value_name(arena *memory, const ir_func *fn, ir_value value)
{
    return arena_printf(memory, "%s_%" PRIu32, c_safe_name(memory, ir_at(fn, value)->text, "v"),
                        value);
}

static const char *float_constant(arena *memory, ir_type type, ir_bits bits)
{
    double value = ir_to_double(type, bits);
    if (!isfinite(value))
        return arena_printf(memory, "aj_%s_from_bits(0x%" PRIx64 "u)", ir_type_name(type), bits);
    text digits = {.memory = memory};
    text_hex_float(&digits, value);
    text_puts(&digits, type == IR_F32 ? "f" : "");
    const char *literal = text_string(&digits);
    return signbit(value) ? arena_printf(memory, "(%s)", literal) : literal;
}

const char *c_constant(arena *memory, ir_type type, ir_bits bits)
{
    int64_t number = (int64_t)bits;
    if (type == IR_F32 || type == IR_F64)
        return float_constant(memory, type, bits);
    if (type == IR_BOOL || (type == IR_I32 && number >= 0))
        return arena_printf(memory, "%" PRId64, number);
    if (type == IR_U32)
        return arena_printf(memory, "%" PRIu64 "u", bits);
    if (ir_is_signed(type) && number != INT64_MIN)
        return arena_printf(memory, "((%s)%" PRId64 ")", ir_type_name(type), number);
    return arena_printf(memory, "((%s)0x%" PRIx64 "u)", ir_type_name(type), bits);
}

const char *c_string(arena *memory, const char *bytes)
{
    text out = {.memory = memory};
    text_puts(&out, "\"");
    for (const char *at = bytes; *at; at++) {
        /* A question mark could start a trigraph. */
        bool is_plain = *at >= ' ' && *at <= '~' && !strchr("\"\\?", *at);
        if (is_plain)
            text_append(&out, at, 1);
        else if (*at == '\n')
            text_puts(&out, "\\n");
        else
            text_printf(&out, "\\%03o", (unsigned char)*at);
    }
    text_puts(&out, "\"");
    return text_string(&out);
}

const char *c_operation(arena *memory, const char *prefix, ir_op op, ir_type type,
                        const char *const *operands)
{
    text out = {.memory = memory};
    const ir_op_info *info = &ir_ops[op];
    for (const char *at = info->c; *at; at++) {
        if (*at == '$')
            text_puts(&out, operands[*++at - 'a']);
        else
            text_append(&out, at, 1);
    }
    if (out.length)
        return text_string(&out);

    text_printf(&out, "%s%s_%s(", prefix, info->name, ir_type_name(type));
    for (unsigned i = 0; i < ir_operand_count(op); i++)
        text_printf(&out, "%s%s", i ? ", " : "", operands[i]);
    text_puts(&out, ")");
    return text_string(&out);
}
