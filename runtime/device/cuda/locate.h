/* Finding NVRTC without loading it, which a warm cache never needs. */
#pragma once

#include "support/arena.h"

typedef struct {
    const char *path;
    const char *identity; /* changes when the file does */
} nvrtc_file;

/* Takes ADJIT_NVRTC, a library or its folder, if that is set. Otherwise looks in LD_LIBRARY_PATH,
 * pip's wheels, conda and toolkits, for the preferred major version and then for the other.
 * Raises AJ_ERR_COMPILER with the places tried. */
nvrtc_file locate_nvrtc(arena *memory, int preferred_major);

/* The libnvrtc-builtins that lies beside `path`, for this version; it may not exist. */
const char *nvrtc_builtins_path(arena *memory, const char *path, int major, int minor);
