/* XXH3-128, for keys (cache_key_of) and checksums. */
#pragma once

#include "cache/cache.h"

cache_key hash_bytes(blob bytes);
