#include "cache/hash.h"

#include <string.h>

cache_key hash_bytes(blob bytes)
{
    return hash_of(bytes.data, bytes.size);
}

cache_key cache_key_of(const char *const *parts, size_t count)
{
    cache_key key = {0};
    for (size_t i = 0; i < count; i++)
        key = hash_after(key, parts[i], strlen(parts[i]));
    return key;
}
