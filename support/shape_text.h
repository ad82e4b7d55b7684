/* A shape, for messages. */
#pragma once

#include <stdint.h>

enum {
    SHAPE_TEXT_BYTES = 96
};

typedef struct {
    char text[SHAPE_TEXT_BYTES];
} shape_text;

/* "(3, 4)" */
shape_text spell_shape(const int64_t *shape, uint32_t ndim);
