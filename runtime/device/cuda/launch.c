/* Launching: picks a variant, packs its parameters, and splits what a grid cannot hold. */
#include <inttypes.h>
#include <string.h>

#include "runtime/device/cuda/executable.h"
#include "runtime/device/cuda/peer.h"

enum {
    MOST_THREADS = INT32_MAX, /* in one grid */

    /* Below this many threads, a launch is too short for another variant to repay its compile. */
    LARGE_LAUNCH = 1 << 19,
    TABLE_LAUNCH = 1 << 16,

    /* Each block clears and flushes its tables, so many threads must share each byte. */
    THREADS_PER_TABLE_BYTE = 64,
    TABLE_ALIGNMENT = 8,

    /* A short launch takes smaller blocks, until it loads the multiprocessors evenly. */
    BLOCKS_PER_MULTIPROCESSOR = 4,
    SMALLEST_BLOCK = 2 * CUDA_WARP
};

/* Where a root's table lies in shared memory. */
typedef struct {
    uint16_t start;
    uint16_t size;
} table_place;

typedef struct {
    const executable *code;
    const ir_arguments *arguments;
    const loaded_variant *variant;

    /* The part of the launch that the next grid runs. */
    int32_t origin[AJ_MAX_DIMS];
    uint32_t count;

    uint32_t shared_bytes;
    table_place *tables; /* by root, and set only for those that get one */
} launch;

static bool is_misaligned(const launch *job)
{
    const ir_func *fn = job->code->fn;
    for (uint32_t root = 0; root < fn->roots.count; root++) {
        unsigned alignment = job->code->plain->kernel.alignment[root];
        if (!alignment)
            continue;
        const ir_array *array = &job->arguments->roots[root];
        uint64_t bits = (uintptr_t)array->data;
        for (uint32_t axis = 0; axis < fn->roots.items[root].ndim; axis++)
            bits |= array->shape[axis] > 1 ? (uint64_t)array->strides[axis] : 0;
        if (bits % alignment)
            return true;
    }
    return false;
}

/* The bytes that a table of the array would take; 0 if there can be none. */
static int64_t table_size(const ir_root *root, const ir_array *array)
{
    int64_t bytes = root->element_size;
    for (uint32_t axis = 0; axis < root->ndim; axis++) {
        if (array->shape[axis] == 0 || array->strides[axis] < 0)
            return 0;
        bytes += (array->shape[axis] - 1) * array->strides[axis];
    }
    return bytes;
}

static uint64_t choose_tables(launch *job, uint32_t threads)
{
    uint64_t chosen = 0;
    uint64_t possible = job->code->plain->kernel.possible_tables;
    for (; possible && threads >= TABLE_LAUNCH; possible &= possible - 1) {
        int root = __builtin_ctzll(possible);
        int64_t size = table_size(&job->code->fn->roots.items[root], &job->arguments->roots[root]);
        if (!size || job->shared_bytes + size > CUDA_TABLE_BYTES ||
            size * THREADS_PER_TABLE_BYTE > threads)
            continue;
        job->tables[root] = (table_place){(uint16_t)job->shared_bytes, (uint16_t)size};
        job->shared_bytes += ((uint32_t)size + TABLE_ALIGNMENT - 1) & -(uint32_t)TABLE_ALIGNMENT;
        chosen |= UINT64_C(1) << root;
    }
    return chosen;
}

static uint64_t parameter_value(const launch *job, const cuda_parameter *parameter)
{
    const ir_arguments *arguments = job->arguments;
    switch (parameter->kind) {
    case CUDA_COUNT:
        return job->count;
    case CUDA_ORIGIN:
        return (uint64_t)job->origin[parameter->axis];
    case CUDA_DIM:
        return (uint64_t)arguments->dim[parameter->axis];
    case CUDA_MULTIPLIER:
        return cuda_divider((uint32_t)arguments->dim[parameter->axis]).multiplier;
    case CUDA_SHIFT:
        return cuda_divider((uint32_t)arguments->dim[parameter->axis]).shift;
    case CUDA_FAULTS:
        return job->code->device->faults.address;
    case CUDA_FUNCTION:
        return (uintptr_t)job->code->fn;
    case CUDA_SCALAR:
        return arguments->params[parameter->index];
    case CUDA_DATA:
        return (uintptr_t)arguments->roots[parameter->index].data;
    case CUDA_SHAPE:
        return (uint64_t)arguments->roots[parameter->index].shape[parameter->axis];
    case CUDA_STRIDE:
        return (uint64_t)arguments->roots[parameter->index].strides[parameter->axis] >>
               __builtin_ctz(parameter->unit);
    case CUDA_TABLE_START:
        return job->tables[parameter->index].start;
    default:
        return job->tables[parameter->index].size;
    }
}

static void *extra_key(uintptr_t key)
{
    return (void *)key;
}

static aj_status explain_failure(const ir_func *fn, aj_status status)
{
    uint64_t bytes = 0;
    for (ir_value v = 1; v < fn->insts.count && fn->block.form == IR_ONE_THREAD; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bytes += inst->op == IR_LOCAL ? inst->bits * ir_type_size(inst->type) : 0;
    }
    if (status != AJ_ERR_MEMORY || !bytes)
        return fail(status, "cannot launch '%s': %s", fn->name, aj_last_error());
    return fail(status,
                "cannot launch '%s': %s. Each thread has up to %" PRIu64 " bytes of local arrays, "
                "and the driver reserves those for all the threads that the GPU can hold; keep "
                "them in an array argument or a tile",
                fn->name, aj_last_error(), bytes);
}

static uint32_t threads_in_block(const launch *job)
{
    const cuda_kernel *kernel = &job->variant->kernel;
    uint32_t enough = BLOCKS_PER_MULTIPROCESSOR * (uint32_t)job->code->device->multiprocessors;
    uint32_t threads = kernel->block;
    while (kernel->may_shrink_blocks && threads % (2 * SMALLEST_BLOCK) == 0 &&
           job->count < enough * threads)
        threads /= 2;
    return threads;
}

static aj_status launch_grid(const launch *job)
{
    const cuda_kernel *kernel = &job->variant->kernel;

    /* Offsets rise and GPUs are little-endian, so each value may be written as a whole word. */
    _Alignas(uint64_t) char buffer[CUDA_MAX_PARAMETER_BYTES + sizeof(uint64_t)];
    for (uint32_t i = 0; i < kernel->parameters.count; i++) {
        const cuda_parameter *parameter = &kernel->parameters.items[i];
        uint64_t value = parameter_value(job, parameter);
        memcpy(buffer + parameter->offset, &value, sizeof value);
    }
    size_t size = kernel->parameter_bytes;
    void *extra[] = {extra_key(CU_EXTRA_BUFFER), buffer, extra_key(CU_EXTRA_SIZE), &size,
                     extra_key(CU_EXTRA_END)};

    uint32_t threads = threads_in_block(job);
    uint32_t tile = kernel->runs_blocks ? 1 : threads * kernel->width;
    uint32_t blocks = (job->count + tile - 1) / tile;
    if (kernel->reduces && blocks > job->variant->resident_blocks)
        blocks = job->variant->resident_blocks;
    aj_status status = DRIVER(cuLaunchKernel, job->variant->function, blocks, 1, 1, threads, 1, 1,
                              job->shared_bytes + kernel->tile_bytes,
                              stream_for_work(job->code->device), NULL, extra);
    return status == AJ_OK ? AJ_OK : explain_failure(job->code->fn, status);
}

/* How a launch is cut into grids. Each takes one index on the axes before `axis`, up to `rows`
 * indices on it, and all of those after it, which make `row` threads. */
typedef struct {
    int axis;
    uint32_t rows;
    uint32_t row;
} cut;

static cut cut_of(const int32_t *dim)
{
    int axis = AJ_MAX_DIMS - 1;
    uint64_t row = 1;
    for (; axis > 0 && row * (uint64_t)dim[axis] <= MOST_THREADS; axis--)
        row *= (uint64_t)dim[axis];
    bool fits = row * (uint64_t)dim[axis] <= MOST_THREADS;
    return (cut){axis, fits ? (uint32_t)dim[axis] : (uint32_t)(MOST_THREADS / row), (uint32_t)row};
}

static bool next_grid(launch *job, cut by)
{
    int64_t step = by.rows;
    for (int axis = by.axis; axis >= 0; axis--) {
        if (job->origin[axis] + step < job->arguments->dim[axis]) {
            job->origin[axis] += (int32_t)step;
            return true;
        }
        job->origin[axis] = 0;
        step = 1;
    }
    return false;
}

static aj_status launch_grids(launch *job, cut by)
{
    do {
        uint32_t left = (uint32_t)(job->arguments->dim[by.axis] - job->origin[by.axis]);
        job->count = (left < by.rows ? left : by.rows) * by.row;
        TRY(launch_grid(job));
    } while (next_grid(job, by));
    return AJ_OK;
}

/* Work on another GPU's array takes its turn in that GPU's stream too. */
static aj_status launch_in_order(launch *job, cut by)
{
    cuda_device *device = job->code->device;
    if (!device->has_had_peers)
        return launch_grids(job, by);
    uint64_t owners = 0;
    TRY(peer_find_owners(device, job->code->fn, job->arguments, &owners));
    TRY(peer_wait_for(device, owners));
    TRY(launch_grids(job, by));
    return peer_hold_back(device, owners);
}

static inline aj_status choose_variant(launch *job, executable *code, cut by)
{
    uint32_t threads = by.rows * by.row;
    cuda_variant key = {
        .misaligned = is_misaligned(job),
        .large = threads >= LARGE_LAUNCH && code->plain->kernel.gains_if_large,
        .tables = choose_tables(job, threads),
    };
    TRY(cuda_check_process());
    return cuda_find_variant(code, key, &job->variant);
}

aj_status cuda_prepare(executable *code, const ir_arguments *arguments)
{
    table_place tables[CUDA_TABLE_ROOTS];
    launch job = {.code = code, .arguments = arguments, .tables = tables};
    return choose_variant(&job, code, cut_of(arguments->dim));
}

aj_status cuda_launch(executable *code, const ir_arguments *arguments)
{
    table_place tables[CUDA_TABLE_ROOTS];
    launch job = {.code = code, .arguments = arguments, .tables = tables};
    cut by = cut_of(arguments->dim);
    TRY(choose_variant(&job, code, by));
    atomic_store_explicit(&code->latest, job.variant, memory_order_release);
    if (!job.variant->key.tables)
        job.shared_bytes = 0;

    context_guard guard;
    TRY(cuda_enter(code->device, &guard));
    aj_status status = launch_in_order(&job, by);
    cuda_leave(guard);
    return status;
}
