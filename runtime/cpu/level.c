#include "runtime/cpu/level.h"

#include <string.h>

#include "support/arena.h"
#include "support/system.h"

#if defined(__x86_64__)

#define LEVEL_NAMES "sse2, avx2 or avx512"

/* The psABI's levels, so that one binary serves every CPU of a level. */
const cpu_level cpu_levels[] = {
    {"sse2", (const char *const[]){"-march=x86-64", NULL}, 16, false, false},
    {"avx2", (const char *const[]){"-march=x86-64-v3", NULL}, 32, true, true},
    {"avx512", (const char *const[]){"-march=x86-64-v4", "-mprefer-vector-width=512", NULL}, 64,
     true, true},
};

/* These also ask whether the operating system saves the wider registers. */
uint32_t cpu_level_count(void)
{
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2"))
        return 1;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl") ||
        !__builtin_cpu_supports("avx512cd"))
        return 2;
    return 3;
}

#elif defined(__aarch64__)

#define LEVEL_NAMES "neon"

const cpu_level cpu_levels[] = {
    {"neon", (const char *const[]){"-march=armv8-a", "-fsigned-char", "-mno-outline-atomics", NULL},
     16, true, false},
};

uint32_t cpu_level_count(void)
{
    return 1;
}

#else
#error "adjit runs on x86-64 and AArch64"
#endif

aj_status cpu_choose_level(uint32_t *out)
{
    const char *wanted = system_setting("ADJIT_CPU_LEVEL");
    uint32_t highest = cpu_level_count() - 1;
    *out = highest;
    if (!wanted)
        return AJ_OK;
    for (uint32_t level = 0; level < COUNT_OF(cpu_levels); level++) {
        if (strcmp(wanted, cpu_levels[level].name) == 0) {
            *out = level < highest ? level : highest;
            return AJ_OK;
        }
    }
    return fail(AJ_ERR_ARGUMENT, "ADJIT_CPU_LEVEL is '%s'; unset it, or set it to " LEVEL_NAMES,
                wanted);
}
