/* sysconf() would be shorter, but on AMD's processors it adds up caches that no core shares. */
#include "runtime/device/cpu/caches.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

#include "support/system.h"

enum {
    NAME_BYTES = 32
};

/* 0 past the last cache. The file gives KiB. */
static size_t size_of_cache(int index)
{
    char name[NAME_BYTES];
    (void)snprintf(name, sizeof name, "index%d/size", index);
    long long numbers[2];
    system_read_numbers("/sys/devices/system/cpu/cpu0/cache", name, numbers);
    return (size_t)numbers[0] << 10;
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
