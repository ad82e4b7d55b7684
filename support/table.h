/* A hash table from strings to pointers, in an arena. */
#pragma once

#include "support/arena.h"

/* Start from {0}. */
typedef struct {
    struct table_entry *entries;
    uint32_t count;
    uint32_t capacity;
} table;

/* NULL if the key is absent. */
void *table_get(const table *in, const char *key);

/* The key is not copied. */
void table_set(arena *memory, table *in, const char *key, void *value);
