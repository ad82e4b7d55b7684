/* Code that is compiled ahead of its launch, perhaps for another machine. */
#pragma once

#include "cache/cache.h"
#include "codegen/emit/cuda.h"
#include "codegen/emit/simd.h"
#include "runtime/device/backend.h"
#include "runtime/device/cpu/level.h"
#include "runtime/device/cuda/architecture.h"

enum {
    MOST_PREBUILT = 4 /* for one function */
};

/* A binary, and what its backend needs to launch it. Neither kernel has a source. */
struct prebuilt {
    blob image;

    simd_kernel cpu; /* its `fn` is set only by cpu_precompile() */
    uint32_t rank;   /* that the code was made for; may exceed a launch's */
    bool deterministic;
    uint32_t swap;

    cuda_kernel gpu;
    cuda_variant key;
};

/* In both of these, the caller frees the images, and the rest lives in `memory`. */

/* If `fn` has aliases, they need not really overlap. `vector_axis` is the axis that lanes should
 * run along. */
aj_status cpu_precompile(arena *memory, const cpu_level *level, const ir_func *fn,
                         const build_options *options, uint32_t vector_axis, prebuilt *out);
codegen_target cpu_target_of(const cpu_level *level);

/* The first binary suits any launch. With `tuned`, others follow that are faster for some. */
aj_status cuda_precompile(arena *memory, binary_kind kind, const ir_func *fn,
                          const build_options *options, bool tuned, prebuilt out[MOST_PREBUILT],
                          uint32_t *count);
