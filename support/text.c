#include "support/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void reserve(text *out, size_t more)
{
    if (out->length + more < out->capacity)
        return;
    size_t capacity = 2 * (out->length + more) + 32;
    char *data = arena_alloc(out->memory, capacity, 1);
    if (out->length)
        memcpy(data, out->data, out->length);
    out->data = data;
    out->capacity = capacity;
}

void text_append(text *out, const char *bytes, size_t length)
{
    reserve(out, length);
    if (length)
        memcpy(out->data + out->length, bytes, length);
    out->length += length;
    out->data[out->length] = '\0';
}

void text_puts(text *out, const char *string)
{
    text_append(out, string, strlen(string));
}

void text_printf(text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    reserve(out, length);
    va_start(arguments, format);
    (void)vsnprintf(out->data + out->length, length + 1, format, arguments);
    va_end(arguments);
    out->length += length;
}

void text_hex_float(text *out, double value)
{
    if (signbit(value))
        text_puts(out, "-");
    if (value == 0) {
        text_puts(out, "0.0");
        return;
    }

    int exponent = 0;
    double significand = 2 * frexp(fabs(value), &exponent);
    uint64_t fraction = (uint64_t)ldexp(significand - 1, 52);
    int digits = 13;
    for (; digits > 1 && fraction % 16 == 0; digits--)
        fraction /= 16;
    text_printf(out, "0x1.%0*" PRIx64 "p%d", digits, fraction, exponent - 1);
}

const char *text_string(const text *in)
{
    return in->data ? in->data : "";
}
