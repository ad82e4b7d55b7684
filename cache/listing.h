/* The entries in a cache folder, the least recently used first. */
#pragma once

#include <time.h>

#include "support/arena.h"

typedef struct {
    const char *name;
    uint64_t bytes;
    struct timespec used;
    bool removed;
} listed_entry;

typedef struct {
    int folder;
    arena memory;
    LIST(listed_entry) entries;
    uint64_t total; /* the bytes of those not removed */
} listing;

/* Lists only the files that the cache itself names. On failure there is nothing to free. */
aj_status listing_read(int folder, listing *out);

/* Returns 0 or an errno value. */
int listing_remove(listing *all, listed_entry *entry);

/* Removes the least recently used until at most `goal` bytes are left. Goes on past a failure, and
 * returns 0 or the last errno value. */
int listing_evict(listing *all, uint64_t goal);

void listing_free(listing *all);
