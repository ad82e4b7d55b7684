/* Which binary to make for a GPU. Architectures are 10 * major + minor, as in sm_86. Versions are
 * CUDA's: 1000 * major + 10 * minor. */
#pragma once

#include "support/error.h"

enum {
    /* When 12.0 and 12.1 shorten a loop to the trips that an `if` on its counter lets through, they
     * can drop one of its results. Adjoints have such loops. */
    OLDEST_NVRTC_MINOR = 2
};

typedef struct {
    int device;           /* the GPU's architecture */
    const int *supported; /* those that NVRTC compiles for */
    size_t supported_count;
    int nvrtc_version;
    int driver_version;
} cuda_setup;

typedef struct {
    int architecture;
    bool ptx; /* else a cubin */
} binary_kind;

/* An exact cubin; else the highest lower one that runs; else the highest PTX that the GPU
 * and the driver accept; else AJ_ERR_UNSUPPORTED, with what to install. Pure. */
aj_status choose_binary(const cuda_setup *setup, binary_kind *out);

bool gpu_runs_cubin(int device, int architecture);
bool driver_loads(int driver_version, int nvrtc_version, bool ptx);

/* AJ_ERR_COMPILER, with what to install, for an NVRTC that must not be used. */
aj_status check_nvrtc_version(int version, const char *path);

/* The major version of NVRTC, 12 or 13, to look for first. */
int preferred_nvrtc(int architecture, int driver_version);
