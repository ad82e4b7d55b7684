/* XXH3-128 with no seed, as xxHash's specification defines it. Bundles are sealed with it, so its
 * values may never change. It finds accidents, and is no defence against an adversary. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t high;
    uint64_t low;
} hash128;

hash128 hash_of(const void *data, size_t size);

/* The hash of a sequence of parts, from that of the parts so far and the next. Start from {0}. */
hash128 hash_after(hash128 so_far, const void *data, size_t size);
