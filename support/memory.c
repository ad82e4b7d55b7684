#include "support/memory.h"

#include <stdlib.h>
#include <string.h>

#include "support/error.h"

static void *checked(void *memory, size_t bytes)
{
    if (!memory)
        (void)fail(AJ_ERR_MEMORY, "out of host memory (asked for %zu bytes)", bytes);
    return memory;
}

void *mem_alloc(size_t bytes)
{
    return checked(calloc(1, bytes ? bytes : 1), bytes);
}

void *mem_resize(void *memory, size_t bytes)
{
    return checked(realloc(memory, bytes ? bytes : 1), bytes);
}

char *mem_strdup(const char *text)
{
    size_t bytes = strlen(text) + 1;
    char *copy = mem_alloc(bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

void mem_free(void *memory)
{
    free(memory);
}
