/* The files under builtins/, which the build embeds in the library. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *path; /* relative to builtins/ */
    const char *text; /* NUL-terminated */
    size_t length;
} embedded_file;

/* Sorted by path, and ended by a NULL path. */
extern const embedded_file embedded_files[];

/* The SHA-256 of the library's sources, in hexadecimal. */
extern const char source_hash[];
