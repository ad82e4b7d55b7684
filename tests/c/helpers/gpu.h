/* Holds the CUDA backend against the interpreter. Without a GPU, a check compiles the kernel with
 * NVRTC instead, and gpu_finish() reports the test as skipped. */
#pragma once

#include "codegen/emit/cuda.h"
#include "runtime/device/backend.h"
#include "tests/c/helpers/unit.h"

enum {
    GPU_MAX_ARRAYS = 8,
    GPU_MAX_PARAMS = 40,
    GPU_LARGE = (1 << 19) + 77 /* threads that make a launch large, and leave a tail */
};

/* Row-major memory, on the host. */
typedef struct {
    ir_type scalar;
    ir_array view;
    size_t bytes;
    size_t lead; /* bytes before it on the GPU, which can misalign it */
} gpu_array;

typedef struct {
    arena memory;
    struct program *parsed;
    const ir_func *fn; /* specialised */
    build_options options;
    int32_t dim[AJ_MAX_DIMS];
    ir_bits params[GPU_MAX_PARAMS];
    gpu_array arrays[GPU_MAX_ARRAYS];
} gpu_trial;

/* A source with one kernel, and a launch of it. Unused extents are 0. */
typedef struct {
    const char *source;
    int32_t dim[AJ_MAX_DIMS];
    int64_t shapes[GPU_MAX_ARRAYS][AJ_MAX_DIMS];
    double params[GPU_MAX_PARAMS];
    uint32_t block_dim;
    bool checked; /* keep the bounds checks */
    bool wide;    /* index in 64 bits */
    size_t lead;
} gpu_case;

/* The first GPU, or NULL. */
aj_device *gpu_device(void);

/* Fills the arrays with whole numbers from 0 to 3, so that sums are exact in any order. */
void gpu_trial_open(gpu_trial *trial, const gpu_case *wanted);

/* The same for a function made with the builder, in the trial's arena. */
void gpu_trial_adopt(gpu_trial *trial, const ir_func *lowered, const gpu_case *wanted);

void gpu_trial_close(gpu_trial *trial);

cuda_kernel gpu_emit(gpu_trial *trial, cuda_variant variant);

/* Compiles the variant that has every optimisation. Skips the test if NVRTC is missing. */
void gpu_compile(gpu_trial *trial, int architecture);

/* Runs on the GPU, and gives the status of the wait and what each array then holds. */
aj_status gpu_run(gpu_trial *trial, void **results);

/* Runs in the interpreter, on the trial's own arrays. */
ir_fault gpu_interpret(gpu_trial *trial);

/* Requires the GPU and the interpreter to leave equal arrays. */
void gpu_compare(gpu_trial *trial);
void gpu_check(const gpu_case *wanted);

void gpu_finish(void);
