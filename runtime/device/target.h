/* What a bundle's binaries are for: a CPU level, such as "avx2", a GPU architecture, such as
 * "sm_90", or PTX, such as "compute_90". */
#pragma once

#include "runtime/device/backend.h"
#include "runtime/device/cpu/level.h"
#include "runtime/device/cuda/architecture.h"

enum {
    MOST_TARGETS = 64,
    NO_TARGET = -1,
    TARGETS_TEXT_BYTES = 2048
};

typedef struct {
    const char *name;
    const cpu_level *level; /* NULL for a GPU */
    binary_kind gpu;        /* its architecture is 0 for a CPU */
    int nvrtc_version;
} bundle_target;

typedef LIST(bundle_target) target_list;

/* Fills in what the target's name says. False if it is no target's. */
bool target_identify(bundle_target *target);

codegen_target target_model(const bundle_target *target);

/* The targets in a list with commas, and PTX for the newest GPU if it names none. NULL means every
 * level of this machine's CPU architecture, and its GPUs. Raises. */
target_list targets_parse(arena *memory, const char *names);

/* The position of the best target that the device can run, or NO_TARGET. */
int targets_choose(const target_list *targets, const aj_device *device);

typedef struct {
    char text[TARGETS_TEXT_BYTES];
} targets_text;

void targets_text_add(targets_text *out, const char *format, ...) PRINTF_LIKE(2);

/* "sse2, avx2" */
targets_text spell_targets(const target_list *targets);

/* What the device could run: "sse2 or avx2". */
targets_text spell_needs(const aj_device *device);
