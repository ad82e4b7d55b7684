/* The instruction sets that kernels are compiled for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "adjit.h"

typedef struct {
    const char *name; /* as ADJIT_CPU_LEVEL spells it */
    const char *const *flags;
    uint32_t register_bytes;
    bool fuses;
    bool masked_memory;
} cpu_level;

enum {
    CPU_MOST_LEVELS = 3
};

/* Those of this architecture, from the lowest. The machine can run the first cpu_level_count(). */
extern const cpu_level cpu_levels[];
uint32_t cpu_level_count(void);

/* The highest that the machine can run, or the lower one that ADJIT_CPU_LEVEL names. */
aj_status cpu_choose_level(uint32_t *out);
