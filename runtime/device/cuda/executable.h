/* A kernel on a GPU, in each variant that its launches have asked for. */
#pragma once

#include "runtime/device/cuda/device.h"

typedef struct loaded_variant {
    struct loaded_variant *next;
    cuda_variant key;
    arena memory;
    cuda_kernel kernel; /* without its source */
    cu_module module;
    cu_function function;
    uint32_t resident_blocks; /* if the kernel reduces */
} loaded_variant;

struct executable {
    cuda_device *device;
    const ir_func *fn;
    build_options options;
    bool prebuilt;               /* it has a variant for any launch, and builds no more */
    const loaded_variant *plain; /* the variant {0} */
    _Atomic(loaded_variant *) variants;
    _Atomic(const loaded_variant *) latest;
};

aj_status cuda_emit(aj_device *base, arena *memory, const ir_func *fn, const build_options *options,
                    const char **out);
aj_status cuda_emit_latest(executable *code, arena *memory, const char **out);
aj_status cuda_build(aj_device *base, const ir_func *fn, const build_options *options,
                     executable **out);
aj_status cuda_adopt(aj_device *base, const ir_func *fn, const prebuilt *binaries, uint32_t count,
                     executable **out);
aj_status cuda_prepare(executable *code, const ir_arguments *arguments);
aj_status cuda_launch(executable *code, const ir_arguments *arguments);
void cuda_unload(executable *code);

/* Builds the variant if it is new. */
aj_status cuda_find_variant(executable *code, cuda_variant key, const loaded_variant **out);

/* cuda_check_build() for any variant. */
aj_status cuda_check_variant(const ir_func *fn, const build_options *options, int architecture,
                             cuda_variant key);
