/* "Did you mean ...?" for misspelt names. */
#pragma once

#include <stddef.h>

/* Start from {.wanted = ...}, offer each known name, and read `best`: NULL if none is close. */
typedef struct {
    const char *wanted;
    const char *best;
    size_t distance;
} suggestion;

void suggestion_offer(suggestion *search, const char *candidate);
