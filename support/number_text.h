/* Numbers for messages, the same in every locale. */
#pragma once

#include <stdint.h>

enum {
    NUMBER_TEXT_BYTES = 64
};

typedef struct {
    char text[NUMBER_TEXT_BYTES];
} number_text;

/* As %g, with at most so many significant digits. */
number_text spell_number(double value, int digits);

/* "100 bytes", or "1572865 bytes (1.51 MiB)". The second figure is rounded up. */
number_text spell_bytes(uint64_t bytes);
