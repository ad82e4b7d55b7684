/* sysconf() would be shorter, but on AMD's processors it adds up caches that no core shares. */
#include "runtime/cpu/caches.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LINE_BYTES = 64
};

/* 0 past the last cache. The file gives KiB. */
static size_t size_of_cache(int index)
{
    char line[LINE_BYTES];
    (void)snprintf(line, sizeof line, "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    size_t bytes = fgets(line, sizeof line, file) ? strtoul(line, NULL, 10) << 10 : 0;
    (void)fclose(file);
    return bytes;
}

static size_t find_largest(void)
{
    size_t largest = 0;
    size_t bytes = 0;
    for (int index = 0; (bytes = size_of_cache(index)) != 0; index++)
        largest = bytes > largest ? bytes : largest;
    return largest ? largest : SIZE_MAX;
}

size_t cpu_cache_bytes(void)
{
    static atomic_size_t known;
    if (!atomic_load(&known))
        atomic_store(&known, find_largest());
    return atomic_load(&known);
}
