/* A short list of results by key, which only grows. Threads find and add entries without a lock,
 * so a warm launch never waits, and a fork cannot leave the list stuck. */
#pragma once

#include <stdatomic.h>

#include "support/arena.h"

/* The start of each kind of entry. */
typedef struct memo_entry {
    struct memo_entry *next;
    const uint64_t *key;
    size_t words;
    arena memory; /* dies with the entry */
} memo_entry;

/* Start from {0}. */
typedef struct {
    memo_entry *_Atomic first;
} memo;

static inline bool memo_entry_has(const memo_entry *entry, const uint64_t *key, size_t words)
{
    if (entry->words != words)
        return false;
    for (size_t i = 0; i < words; i++) {
        if (entry->key[i] != key[i])
            return false;
    }
    return true;
}

/* NULL if the key is absent. */
static inline void *memo_find(const memo *in, const uint64_t *key, size_t words)
{
    memo_entry *entry = in->first;
    while (entry && !memo_entry_has(entry, key, words))
        entry = entry->next;
    return entry;
}

/* A zeroed entry of `size` bytes with a copy of the key, or NULL with the error set. */
void *memo_entry_new(size_t size, const uint64_t *key, size_t words);

/* Releases what an entry holds beyond its arena. NULL if it holds nothing more. */
typedef void (*memo_cleanup)(void *entry);

void memo_entry_free(void *entry, memo_cleanup cleanup);

/* Adds a finished entry and returns it. If another thread added that key first, frees the entry
 * and returns theirs. */
void *memo_publish(memo *in, void *entry, memo_cleanup cleanup);

void memo_clear(memo *in, memo_cleanup cleanup);

/* memo_add() makes an entry of `size` bytes, has `fill` complete it under attempt(), and
 * publishes it. */
typedef struct {
    size_t size;
    void (*fill)(void *entry, void *context);
    memo_cleanup cleanup;
} memo_kind;

aj_status memo_add(memo *in, const memo_kind *kind, const uint64_t *key, size_t words,
                   void *context, void **out);
