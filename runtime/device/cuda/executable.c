#include "runtime/device/cuda/executable.h"

#include <stdio.h>
#include <string.h>

#include "codegen/ir/purpose.h"
#include "runtime/device/prebuilt.h"
#include "runtime/device/profile.h"
#include "support/memory.h"

enum {
    LABEL_BYTES = 256,
    STATIC_SHARED_BYTES = 256,     /* that a block may declare beside its tiles */
    USUAL_SHARED_BYTES = 32 << 10, /* that a launch gets without asking */
    CU_FUNCTION_DYNAMIC_SHARED_BYTES = 8
};

aj_status cuda_emit(aj_device *base, arena *memory, const ir_func *fn, const build_options *options,
                    const char **out)
{
    (void)base;
    cuda_kernel kernel;
    TRY(emit_cuda(memory, fn, options->block_dim, (cuda_variant){0}, &kernel));
    *out = kernel.source;
    return AJ_OK;
}

aj_status cuda_emit_latest(executable *code, arena *memory, const char **out)
{
    const loaded_variant *latest = atomic_load(&code->latest);
    cuda_kernel kernel = {0};
    if (!code->prebuilt)
        TRY(emit_cuda(memory, code->fn, code->options.block_dim,
                      (latest ? latest : code->plain)->key, &kernel));
    *out = kernel.source;
    return AJ_OK;
}

static aj_status check_parameters(const ir_func *fn, const cuda_kernel *kernel)
{
    if (kernel->parameter_bytes > CUDA_MAX_PARAMETER_BYTES)
        return fail(AJ_ERR_UNSUPPORTED,
                    "kernel '%s' needs %u bytes of arguments, and a GPU takes at most %d; pass the "
                    "large values in arrays",
                    fn->name, kernel->parameter_bytes, CUDA_MAX_PARAMETER_BYTES);
    return AJ_OK;
}

static uint32_t shared_bytes_of(int architecture)
{
    static const struct {
        int architecture;
        uint32_t kibibytes;
    } limits[] = {{70, 96},  {75, 64}, {80, 163}, {86, 99},
                  {87, 163}, {88, 99}, {90, 227}, {120, 99}};
    uint32_t kibibytes = 48;
    for (size_t i = 0; i < COUNT_OF(limits) && limits[i].architecture <= architecture; i++)
        kibibytes = limits[i].kibibytes;
    return (kibibytes << 10) - STATIC_SHARED_BYTES;
}

static aj_status check_tiles(int architecture, const ir_func *fn, const cuda_kernel *kernel)
{
    if (kernel->tile_bytes <= shared_bytes_of(architecture))
        return AJ_OK;
    const ir_inst *tile = ir_at(fn, kernel->highest_tile);
    return fail_at(
        AJ_ERR_UNSUPPORTED, tile->loc,
        "with this tile of %u %s, the %s of '%s' needs %u bytes of shared memory at once, "
        "and a block on sm_%d has %u; use smaller tiles",
        (unsigned)tile->bits, ir_type_name(tile->type), ir_purpose(fn), fn->name,
        kernel->tile_bytes, architecture, shared_bytes_of(architecture));
}

static aj_status compile(gpu_model gpu, const ir_func *fn, const build_options *options,
                         const cuda_kernel *kernel, blob *out)
{
    TRY(check_parameters(fn, kernel));
    TRY(check_tiles(gpu.architecture, fn, kernel));
    char label[LABEL_BYTES];
    (void)snprintf(label, sizeof label, "%.200s for sm_%d", fn->name, gpu.architecture);
    return compiler_build(gpu, label, kernel->source, options->fast_math, out);
}

aj_status cuda_check_variant(const ir_func *fn, const build_options *options, int architecture,
                             cuda_variant key)
{
    arena scratch = {0};
    cuda_kernel kernel;
    blob binary = {0};
    aj_status status = emit_cuda(&scratch, fn, options->block_dim, key, &kernel);
    if (status == AJ_OK)
        status = compile((gpu_model){.architecture = architecture}, fn, options, &kernel, &binary);
    mem_free(binary.data);
    arena_free(&scratch);
    return status;
}

aj_status cuda_check_build(const ir_func *fn, const build_options *options, int architecture)
{
    return cuda_check_variant(fn, options, architecture, (cuda_variant){0});
}

static aj_status load_function(const cuda_device *device, loaded_variant *variant, blob binary)
{
    const cuda_kernel *kernel = &variant->kernel;
    TRY(DRIVER(cuModuleLoadData, &variant->module, binary.data));
    TRY(DRIVER(cuModuleGetFunction, &variant->function, variant->module, kernel->entry));
    if (kernel->tile_bytes > USUAL_SHARED_BYTES)
        TRY(DRIVER(cuFuncSetAttribute, variant->function, CU_FUNCTION_DYNAMIC_SHARED_BYTES,
                   (int)kernel->tile_bytes));
    if (!kernel->reduces)
        return AJ_OK;

    int blocks = 0;
    TRY(DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, variant->function,
               (int)kernel->block, variant->key.tables ? CUDA_TABLE_BYTES : 0));
    variant->resident_blocks = (uint32_t)((blocks > 0 ? blocks : 1) * device->multiprocessors);
    return AJ_OK;
}

static aj_status load(cuda_device *device, loaded_variant *variant, blob binary)
{
    context_guard guard;
    TRY(cuda_enter(device, &guard));
    aj_status status = load_function(device, variant, binary);
    if (status != AJ_OK && variant->module)
        (void)driver.cuModuleUnload(variant->module);
    cuda_leave(guard);
    return status;
}

typedef struct {
    loaded_variant *variant;
    uint32_t root_count;
} keeping;

/* Copies what launches need out of the emitter's arena, which is far larger. */
static void keep_layout(void *context)
{
    const keeping *job = context;
    arena *memory = &job->variant->memory;
    cuda_kernel *kernel = &job->variant->kernel;
    kernel->parameters.items = arena_copy(memory, kernel->parameters.items,
                                          kernel->parameters.count, sizeof(cuda_parameter));
    kernel->alignment = arena_copy(memory, kernel->alignment, job->root_count, sizeof(uint8_t));
    kernel->entry = arena_strndup(memory, kernel->entry, strlen(kernel->entry));
    kernel->source = NULL;
}

static aj_status build_variant(const executable *code, loaded_variant *variant)
{
    arena scratch = {0};
    blob binary = {0};
    cuda_kernel *kernel = &variant->kernel;
    aj_status status = emit_cuda(&scratch, code->fn, code->options.block_dim, variant->key, kernel);
    if (status == AJ_OK)
        status = compile(code->device->model, code->fn, &code->options, kernel, &binary);
    if (status == AJ_OK)
        status = attempt(keep_layout, &(keeping){variant, code->fn->roots.count});
    if (status == AJ_OK)
        status = load(code->device, variant, binary);
    mem_free(binary.data);
    arena_free(&scratch);
    return status;
}

static void free_variant(loaded_variant *variant)
{
    arena_free(&variant->memory);
    mem_free(variant);
}

static bool same_variant(cuda_variant a, cuda_variant b)
{
    return a.misaligned == b.misaligned && a.large == b.large && a.tables == b.tables;
}

static bool can_stand_in(cuda_variant had, cuda_variant wanted)
{
    return (had.misaligned || !wanted.misaligned) && (!had.large || wanted.large) &&
           (!had.tables || had.tables == wanted.tables);
}

/* Takes no lock, since building may log. Threads that miss together each add the variant. */
OUT_OF_LINE static aj_status add_variant(executable *code, cuda_variant key,
                                         const loaded_variant **out)
{
    loaded_variant *variant = mem_alloc(sizeof *variant);
    if (!variant)
        return AJ_ERR_MEMORY;
    variant->key = key;
    stopwatch timer;
    stopwatch_start_for(&timer, AJ_ACTIVITY_COMPILE, &code->device->base, code->fn);
    aj_status status = stopwatch_stop(&timer, build_variant(code, variant));
    if (status != AJ_OK) {
        free_variant(variant);
        return status;
    }
    loaded_variant *first = code->variants;
    do
        variant->next = first;
    while (!atomic_compare_exchange_weak(&code->variants, &first, variant));
    *out = variant;
    return AJ_OK;
}

aj_status cuda_find_variant(executable *code, cuda_variant key, const loaded_variant **out)
{
    for (*out = code->variants; *out; *out = (*out)->next)
        if (code->prebuilt ? can_stand_in((*out)->key, key) : same_variant((*out)->key, key))
            return AJ_OK;
    return add_variant(code, key, out);
}

static aj_status new_executable(aj_device *base, const ir_func *fn, executable **out)
{
    TRY(cuda_check_process());
    executable *code = mem_alloc(sizeof *code);
    if (!code)
        return AJ_ERR_MEMORY;
    code->device = cuda_device_of(base);
    code->fn = fn;
    *out = code;
    return AJ_OK;
}

aj_status cuda_build(aj_device *base, const ir_func *fn, const build_options *options,
                     executable **out)
{
    *out = NULL;
    executable *code = NULL;
    TRY(new_executable(base, fn, &code));
    code->options = *options;

    aj_status status = cuda_find_variant(code, (cuda_variant){0}, &code->plain);
    if (status != AJ_OK) {
        mem_free(code);
        return status;
    }
    if (code->plain->kernel.prints)
        atomic_store(&code->device->prints, true);
    *out = code;
    return AJ_OK;
}

static aj_status precompile_variant(arena *memory, binary_kind kind, const ir_func *fn,
                                    const build_options *options, cuda_variant key, prebuilt *out)
{
    out->key = key;
    TRY(emit_cuda(memory, fn, options->block_dim, key, &out->gpu));
    TRY(check_parameters(fn, &out->gpu));
    return compiler_build_kind(kind, fn->name, out->gpu.source, options->fast_math, &out->image);
}

aj_status cuda_precompile(arena *memory, binary_kind kind, const ir_func *fn,
                          const build_options *options, bool tuned, prebuilt out[MOST_PREBUILT],
                          uint32_t *count)
{
    cuda_variant keys[MOST_PREBUILT] = {{.misaligned = true}};
    *count = 1;
    if (tuned) {
        cuda_kernel plain;
        TRY(emit_cuda(memory, fn, options->block_dim, (cuda_variant){0}, &plain));
        keys[(*count)++] = (cuda_variant){0};
        if (plain.gains_if_large)
            keys[(*count)++] = (cuda_variant){.large = true};
        if (plain.possible_tables)
            keys[(*count)++] =
                (cuda_variant){.large = plain.gains_if_large, .tables = plain.possible_tables};
    }
    for (uint32_t i = 0; i < *count; i++)
        TRY(precompile_variant(memory, kind, fn, options, keys[i], &out[i]));
    return AJ_OK;
}

/* Later binaries are the more special, and so go first in the list. */
static aj_status adopt_binary(executable *code, const prebuilt *binary)
{
    loaded_variant *variant = mem_alloc(sizeof *variant);
    if (!variant)
        return AJ_ERR_MEMORY;
    variant->key = binary->key;
    variant->kernel = binary->gpu;
    aj_status status = load(code->device, variant, binary->image);
    if (status != AJ_OK) {
        free_variant(variant);
        return status;
    }
    variant->next = atomic_load(&code->variants);
    atomic_store(&code->variants, variant);
    if (!code->plain || same_variant(binary->key, (cuda_variant){0}))
        code->plain = variant;
    if (variant->kernel.prints)
        atomic_store(&code->device->prints, true);
    return AJ_OK;
}

aj_status cuda_adopt(aj_device *base, const ir_func *fn, const prebuilt *binaries, uint32_t count,
                     executable **out)
{
    *out = NULL;
    executable *code = NULL;
    TRY(new_executable(base, fn, &code));
    code->prebuilt = true;

    aj_status status = AJ_OK;
    for (uint32_t i = 0; i < count && status == AJ_OK; i++)
        status = adopt_binary(code, &binaries[i]);
    if (status == AJ_OK)
        *out = code;
    else
        cuda_unload(code);
    return status;
}

void cuda_unload(executable *code)
{
    if (!code)
        return;
    cuda_device *device = code->device;
    context_guard guard;
    bool entered = cuda_enter_started(device, &guard);
    if (entered)
        (void)streams_finish(device);
    if (!driver_is_inherited())
        faults_detach(&device->faults, code->fn);

    for (loaded_variant *variant = atomic_load(&code->variants), *next; variant; variant = next) {
        next = variant->next;
        if (entered)
            (void)driver.cuModuleUnload(variant->module);
        free_variant(variant);
    }
    if (entered)
        cuda_leave(guard);
    mem_free(code);
}
