/* Values as bytes, in both directions, so that one description of a format reads and writes it.
 *
 * Each function passes one value. When writing, it stores its argument and returns that. When
 * reading, it ignores the argument and returns what is stored. All raise: for bytes that are not as
 * described, AJ_ERR_SOURCE, and for a value that cannot be written, AJ_ERR_UNSUPPORTED. */
#pragma once

#include "cache/cache.h"
#include "support/table.h"
#include "support/text.h"

/* Start from {.out.memory = ...} to write. To read, also set `reading`, `next` and `end`. */
typedef struct {
    bool reading;
    text out; /* its arena also takes all that is read */
    const uint8_t *next;
    const uint8_t *end;

    /* Equal strings and blobs are stored once. */
    LIST(blob) pieces;
    table positions;
} archive;

void archive_require(const archive *file, bool condition, const char *what);

uint64_t archive_number(archive *file, uint64_t value, uint64_t most);
int64_t archive_signed(archive *file, int64_t value, int64_t least, int64_t most);
bool archive_flag(archive *file, bool value);
double archive_real(archive *file, double value); /* finite, and not negative */

/* An index into a list of `count` items. */
uint32_t archive_index(archive *file, uint32_t value, uint32_t count);

/* What is read is aligned for any type, and followed by a NUL. */
blob archive_blob(archive *file, blob value);
const char *archive_text(archive *file, const char *value);
const char *archive_optional_text(archive *file, const char *value);

/* Stores nothing. Gives items that the caller may change: a copy, or zeros when reading. Each must
 * then pass at least one value. */
void *archive_items(archive *file, const void *items, uint32_t count, size_t size);

/* Passes a LIST's count, and makes its items the caller's to change. */
#define ARCHIVE_LIST(file, list, most)                                           \
    do {                                                                         \
        (list)->count = (uint32_t)archive_number((file), (list)->count, (most)); \
        (list)->capacity = (list)->count;                                        \
        (list)->items = archive_items((file), (list)->items, (list)->count,      \
                                      sizeof(__typeof__(*(list)->items)));       \
    } while (0)
