/* The instruction sets that kernels are compiled for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "adjit.h"

typedef struct {
    const char *name; /* as ADJIT_CPU_LEVEL spells it */
    const char *triple;
    const char *const *flags;
    uint32_t register_bytes;
    bool fuses;
    bool masked_memory;
} cpu_level;

enum {
    CPU_MOST_LEVELS = 3
};

/* Those of this architecture, from the lowest. The machine can run the first cpu_level_count(). */
extern const cpu_level *const cpu_levels;
uint32_t cpu_level_count(void);

/* These two know the levels of every architecture. They return NULL if there is no such level. */
const cpu_level *cpu_level_at(size_t index);
const cpu_level *cpu_level_named(const char *name);

/* Whether it is one of `cpu_levels`. */
bool cpu_level_is_native(const cpu_level *level);

/* The highest that the machine can run, or the lower one that ADJIT_CPU_LEVEL names. */
aj_status cpu_choose_level(uint32_t *out);
