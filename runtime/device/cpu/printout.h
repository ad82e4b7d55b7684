/* What a share of a launch prints, held until the shares before it have printed. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "support/error.h"

/* Start from zeros. It must not move while it holds text. */
typedef struct {
    FILE *stream;
    char *text;
    size_t length;
    bool lost; /* some, for want of memory */
} printout;

void printout_add(printout *held, const char *format, va_list arguments);

/* Prints each in turn up to number `last`, and empties them all. */
aj_status printouts_finish(printout *all, size_t count, uint64_t last);
