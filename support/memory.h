/* The library's only way to the host's heap. */
#pragma once

#include <stddef.h>

/* Each returns NULL and sets the error message when memory runs out. */
void *mem_alloc(size_t bytes); /* zeroed */
void *mem_resize(void *memory, size_t bytes);
char *mem_strdup(const char *text);

void mem_free(void *memory);
