#include "support/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "support/memory.h"

enum {
    SMALLEST_BLOCK = 4 << 10,
    LARGEST_SHARED_BLOCK = 1 << 20,
    LARGEST_ARENA = 1 << 30, /* bounds what any source text can make the compiler use */
    FIRST_LIST_CAPACITY = 8
};

struct arena_block {
    struct arena_block *older;
    max_align_t bytes[];
};

static void add_block(arena *memory, size_t needed)
{
    size_t bytes = memory->total < LARGEST_SHARED_BLOCK ? memory->total : LARGEST_SHARED_BLOCK;
    if (bytes < SMALLEST_BLOCK)
        bytes = SMALLEST_BLOCK;
    if (bytes < needed)
        bytes = needed;

    struct arena_block *block = mem_alloc(sizeof *block + bytes);
    if (!block)
        raise_status(AJ_ERR_MEMORY);
    block->older = memory->blocks;
    memory->blocks = block;
    memory->next = (char *)block->bytes;
    memory->left = bytes;
    memory->total += bytes;
}

void *arena_alloc(arena *memory, size_t count, size_t size)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > LARGEST_ARENA ||
        memory->total + bytes > LARGEST_ARENA)
        raise_error(AJ_ERR_MEMORY, "compiling this needs over 1 GiB; split the kernel");

    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (bytes > memory->left || !memory->blocks)
        add_block(memory, bytes);
    void *result = memory->next;
    memory->next += bytes;
    memory->left -= bytes;
    return result;
}

void *arena_copy(arena *memory, const void *from, size_t count, size_t size)
{
    void *copy = arena_alloc(memory, count, size);
    return count ? memcpy(copy, from, count * size) : copy;
}

char *arena_strndup(arena *memory, const char *text, size_t length)
{
    char *copy = arena_alloc(memory, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_printf(arena *memory, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *text = arena_alloc(memory, length + 1, 1);
    va_start(arguments, format);
    (void)vsnprintf(text, length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(arena *memory)
{
    while (memory->blocks) {
        struct arena_block *older = memory->blocks->older;
        mem_free(memory->blocks);
        memory->blocks = older;
    }
    *memory = (arena){0};
}

void *list_reserve(arena *memory, void *items, uint32_t count, uint32_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    uint32_t larger = count ? 2 * count : FIRST_LIST_CAPACITY;
    void *moved = arena_alloc(memory, larger, size);
    *capacity = larger;
    return count ? memcpy(moved, items, count * size) : moved;
}
