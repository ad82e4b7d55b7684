/* Options: one table, set at three levels. docs/options.md describes them. */
#pragma once

#include <stdatomic.h>

#include "support/error.h"

typedef enum {
    OPTION_ENABLE_BACKWARD,
    OPTION_FAST_MATH,
    OPTION_MAX_UNROLL,
    OPTION_BLOCK_DIM,
    OPTION_CHECK_BOUNDS,
    OPTION_CHECK_RACES,
    OPTION_SERIAL,
    OPTION_SIMD,
    OPTION_INTERPRET,
    OPTION_FUSE_FP,
    OPTION_CHECK_CUDA,
    OPTION_LOG_POOL_BYTES,
    OPTION_VERIFY_FP,
    OPTION_DETERMINISTIC,
    OPTION_ENABLE_CPU_BLOCKS,
    OPTION_REORDER_LOOPS,
    OPTION_FUSE_LAUNCHES,
    OPTION_COUNT
} option;

/* The options set on a module or kernel. Start from {.outer = ...}. */
typedef struct option_level {
    const struct option_level *outer; /* NULL for the process's */
    _Atomic uint32_t set;             /* a bit per option */
    _Atomic int64_t values[OPTION_COUNT];
} option_level;

/* The values in effect. */
typedef struct {
    int64_t of[OPTION_COUNT];
} settings;

/* Reads ADJIT_OPTIONS once, and fails each time if that is malformed. Comes before the rest. */
aj_status options_start(void);

/* `loc` is where the source sets it, or NULL. */
aj_status options_set(option_level *level, const char *name, int64_t value, const source_loc *loc);
aj_status options_get(const option_level *level, const char *name, int64_t *out);
aj_status options_check(option which, int64_t value, const source_loc *loc);

/* The default, before ADJIT_OPTIONS. */
int64_t options_initial(option which);

/* It grows after each change of an option, at any level, and is never 0. */
extern _Atomic uint64_t options_version;

void options_resolve(const option_level *level, settings *out);

/* The level whose setting is in effect, or NULL if it is the process's. */
const option_level *options_source(const option_level *level, option which);
