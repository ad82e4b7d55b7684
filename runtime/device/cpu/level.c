#include "runtime/device/cpu/level.h"

#include <string.h>

#include "support/arena.h"
#include "support/system.h"

#define X86 "x86_64-linux-gnu"
#define ARM "aarch64-linux-gnu"

/* Those of x86-64 are the psABI's, so that one binary serves every CPU of a level. */
static const cpu_level all_levels[] = {
    {"sse2", X86, (const char *const[]){"-march=x86-64", NULL}, 16, false, false},
    {"avx2", X86, (const char *const[]){"-march=x86-64-v3", NULL}, 32, true, true},
    {"avx512", X86, (const char *const[]){"-march=x86-64-v4", "-mprefer-vector-width=512", NULL},
     64, true, true},
    {"neon", ARM,
     (const char *const[]){"-march=armv8-a", "-fsigned-char", "-mno-outline-atomics", NULL}, 16,
     true, false},
};

#if defined(__x86_64__)

#include <cpuid.h>

#define LEVEL_NAMES "sse2, avx2 or avx512"

const cpu_level *const cpu_levels = &all_levels[0];

/* The registers that the operating system saves, as XGETBV gives them. */
enum {
    SAVES_AVX = 0x06,
    SAVES_AVX512 = 0xE6,
    EXTENDED_FEATURES = 7
};

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

/* Not __builtin_cpu_supports(), which finds no AVX2 when Zig's runtime library is linked. */
static uint32_t ask_processor(void)
{
    unsigned unused = 0;
    unsigned basic = 0;
    unsigned extended = 0;
    unsigned saved = 0;
    if (!__get_cpuid(1, &unused, &unused, &basic, &unused) ||
        !has_all(basic, bit_OSXSAVE | bit_FMA) ||
        !__get_cpuid_count(EXTENDED_FEATURES, 0, &unused, &extended, &unused, &unused))
        return 1;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    if (!has_all(saved, SAVES_AVX) || !has_all(extended, bit_AVX2 | bit_BMI | bit_BMI2))
        return 1;
    unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL | bit_AVX512CD;
    return has_all(saved, SAVES_AVX512) && has_all(extended, avx512) ? 3 : 2;
}

/* The answer is kept, as a virtual machine is slow to give it. */
uint32_t cpu_level_count(void)
{
    static _Atomic uint32_t known;
    if (!known)
        known = ask_processor();
    return known;
}

#elif defined(__aarch64__)

#define LEVEL_NAMES "neon"

const cpu_level *const cpu_levels = &all_levels[3];

uint32_t cpu_level_count(void)
{
    return 1;
}

#else
#error "adjit runs on x86-64 and AArch64"
#endif

const cpu_level *cpu_level_at(size_t index)
{
    return index < COUNT_OF(all_levels) ? &all_levels[index] : NULL;
}

const cpu_level *cpu_level_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(all_levels); i++) {
        if (strcmp(name, all_levels[i].name) == 0)
            return &all_levels[i];
    }
    return NULL;
}

bool cpu_level_is_native(const cpu_level *level)
{
    return strcmp(level->triple, cpu_levels->triple) == 0;
}

aj_status cpu_choose_level(uint32_t *out)
{
    const char *wanted = system_setting("ADJIT_CPU_LEVEL");
    *out = cpu_level_count() - 1;
    if (!wanted)
        return AJ_OK;
    const cpu_level *level = cpu_level_named(wanted);
    if (!level || !cpu_level_is_native(level))
        return fail(AJ_ERR_ARGUMENT, "ADJIT_CPU_LEVEL is '%s'; unset it, or set it to " LEVEL_NAMES,
                    wanted);
    if (level < &cpu_levels[*out])
        *out = (uint32_t)(level - cpu_levels);
    return AJ_OK;
}
