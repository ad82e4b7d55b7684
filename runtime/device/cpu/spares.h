/* Heap blocks of middling size, kept when freed. A tape frees many at once, and the C library would
 * give their pages back to the system, to be faulted in again for the next. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    LEAST_SPARE = 32 << 10,
    MOST_SPARE = 2 << 20
};

/* For `bytes` between those two: a block from mem_alloc() with any contents unless `zeroed`, or
 * NULL with the error set. */
void *spare_take(size_t bytes, bool zeroed);

/* `bytes` is as taken. */
void spare_give(void *block, size_t bytes);

/* Frees all that are kept. */
void spares_drop(void);
