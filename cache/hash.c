#include "cache/hash.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

cache_key hash_bytes(blob bytes)
{
    XXH128_hash_t hash = XXH3_128bits(bytes.data, bytes.size);
    return (cache_key){hash.high64, hash.low64};
}

cache_key cache_key_of(const char *const *parts, size_t count)
{
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);

    /* Each part brings its NUL, so that ("ab", "c") and ("a", "bc") differ. */
    for (size_t i = 0; i < count; i++)
        XXH3_128bits_update(&state, parts[i], strlen(parts[i]) + 1);
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    return (cache_key){hash.high64, hash.low64};
}
