/* Memory that is freed all at once, and lists that grow in it.
 * Allocation raises when memory runs out, so it must run under attempt(). */
#pragma once

#include "support/error.h"

/* Start from {0}. */
typedef struct {
    struct arena_block *blocks;
    char *next;
    size_t left;
    size_t total;
} arena;

/* Zeroed, and aligned for any type. */
void *arena_alloc(arena *memory, size_t count, size_t size);
void *arena_copy(arena *memory, const void *from, size_t count, size_t size);
char *arena_strndup(arena *memory, const char *text, size_t length);
char *arena_printf(arena *memory, const char *format, ...) PRINTF_LIKE(2);

/* Leaves the arena empty and usable. */
void arena_free(arena *memory);

#define NEW(memory, T) ((T *)arena_alloc((memory), 1, sizeof(T)))
#define NEW_ARRAY(memory, T, count) ((T *)arena_alloc((memory), (count), sizeof(T)))

/* A growing list. Start from {0}. Pushing may move the items. */
#define LIST(T)            \
    struct {               \
        T *items;          \
        uint32_t count;    \
        uint32_t capacity; \
    }

void *list_reserve(arena *memory, void *items, uint32_t count, uint32_t *capacity, size_t size);

/* `item` must not itself push to the list. */
#define PUSH(memory, list, item)                                                                \
    do {                                                                                        \
        (list)->items = list_reserve((memory), (list)->items, (list)->count, &(list)->capacity, \
                                     sizeof(__typeof__(*(list)->items)));                       \
        (list)->items[(list)->count] = (item);                                                  \
        (list)->count++;                                                                        \
    } while (0)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
