/* From CUDA source to a binary that the driver loads, through the cache. NVRTC is opened at run
 * time, and only on a miss. */
#pragma once

#include "cache/cache.h"
#include "runtime/device/cuda/architecture.h"

typedef unsigned nvrtc_result;
typedef struct _nvrtcProgram *nvrtc_program; /* NOLINT: the name is NVRTC's */

typedef struct {
    int architecture;   /* the GPU's */
    int driver_version; /* 0 if any driver is to be assumed */
} gpu_model;

/* Whether there is an NVRTC to try for this GPU. AJ_ERR_COMPILER lists the places tried. */
aj_status compiler_find(gpu_model gpu);

/* Finds and loads it. The version is 1000 * major + 10 * minor. */
aj_status compiler_describe(gpu_model gpu, const char **path, int *version);

/* `label` names the kernel in messages. The caller frees `out->data`. */
aj_status compiler_build(gpu_model gpu, const char *label, const char *source, bool fast_math,
                         blob *out);

/* The same for exactly this kind of binary, and the version of the NVRTC that makes it. */
aj_status compiler_build_kind(binary_kind kind, const char *label, const char *source,
                              bool fast_math, blob *out);
aj_status compiler_version_for(binary_kind kind, int *version);
