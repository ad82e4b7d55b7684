/* The size of the processor's caches. */
#pragma once

#include <stddef.h>

/* Of the largest that one core can use; SIZE_MAX if it is not known. */
size_t cpu_cache_bytes(void);
