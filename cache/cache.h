/* Compiled binaries on disk, under ADJIT_CACHE_DIR. The cache knows only bytes, and is only an
 * optimisation: without a usable folder, cache_get() just builds. */
#pragma once

#include "adjit.h"
#include "support/hash.h"

typedef struct {
    void *data; /* from mem_alloc() */
    size_t size;
} blob;

typedef hash128 cache_key;

/* A hash of the strings, which must hold everything that decides the binary. */
cache_key cache_key_of(const char *const *parts, size_t count);

typedef aj_status (*cache_builder)(void *context, blob *out);

/* Gives the entry, calling `build` and storing its result on a miss. Of the threads and processes
 * that miss together, one builds. Logs "compiled LABEL ..." or "loaded LABEL ..." as information.
 * The caller frees `out->data`. */
aj_status cache_get(cache_key key, const char *label, cache_builder build, void *context,
                    blob *out);

typedef aj_status (*cache_loader)(void *context, blob contents);

/* The same, but hands the bytes to `load`. An entry that fails there is a miss. */
aj_status cache_load(cache_key key, const char *label, cache_builder build, cache_loader load,
                     void *context);

/* Whether the latest entry that this process asked for had to be built. */
bool cache_is_cold(void);
