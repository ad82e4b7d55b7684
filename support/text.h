/* Text that grows in an arena. */
#pragma once

#include "support/arena.h"

/* Start from {.memory = ...}. */
typedef struct {
    arena *memory;
    char *data;
    size_t length;
    size_t capacity;
} text;

void text_append(text *out, const char *bytes, size_t length);
void text_puts(text *out, const char *string);

/* Not for floats, whose spelling depends on the locale: use text_hex_float(). */
void text_printf(text *out, const char *format, ...) PRINTF_LIKE(2);

/* A finite value, exactly, as a C hexadecimal literal without a suffix. */
void text_hex_float(text *out, double value);

/* NUL-terminated; valid until the next append. */
const char *text_string(const text *in);
