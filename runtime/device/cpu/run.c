#include "runtime/device/cpu/run.h"

#include <stdatomic.h>
#include <string.h>

#include "runtime/device/cpu/caches.h"
#include "runtime/device/cpu/copies.h"
#include "runtime/device/cpu/memory.h"
#include "runtime/device/cpu/pool.h"
#include "support/memory.h"

static const uint64_t NO_TASK = UINT64_MAX;

enum {
    /* Blocks from this size on are kept for reuse, where smaller ones are zeroed each time. */
    LEAST_SCRATCH = 1 << 20
};

typedef struct {
    ir_arguments arguments;
    ir_fault fault;
    uint64_t failed_task;
} worker_state;

typedef struct {
    const simd_kernel *kernel;
    simd_entry entry;
    const schedule *plan;
    const ir_arguments *arguments;
    char *scratch;
    char *copies;
    worker_state *workers;
    uint64_t counts[AJ_MAX_DIMS]; /* of tasks along each axis */
    uint32_t phase;
    bool streams;
    _Atomic uint64_t first_failed_task;
} launch;

static simd_task whole_task(const launch *l)
{
    simd_task task = {.scratch = l->scratch};
    memcpy(task.end, l->arguments->dim, sizeof task.end);
    return task;
}

static int32_t lead_on(const schedule *plan, int axis)
{
    return axis == plan->band_axis ? plan->lead : 0;
}

static void run_task(void *context, uint64_t index, uint32_t worker)
{
    launch *l = context;
    uint64_t failed = atomic_load(&l->first_failed_task);
    if (index > failed)
        return;

    simd_task task = {.streams = l->streams};
    if (l->scratch)
        task.scratch = l->scratch + worker * l->kernel->scratch_bytes;
    uint64_t rest = index * l->plan->phases + l->phase;
    for (int axis = AJ_MAX_DIMS - 1; axis >= 0; axis--) {
        int32_t size = l->plan->size[axis];
        int32_t begin = lead_on(l->plan, axis) + (int32_t)(rest % l->counts[axis]) * size;
        int32_t left = l->arguments->dim[axis] - begin;
        task.begin[axis] = begin;
        task.end[axis] = begin + (left < size ? left : size);
        rest /= l->counts[axis];
    }
    worker_state *state = &l->workers[worker];
    l->entry(&state->arguments, &task);
    if (!task.fault.site)
        return;
    state->fault = task.fault;
    state->failed_task = index;
    while (index < failed && !atomic_compare_exchange_weak(&l->first_failed_task, &failed, index))
        continue;
}

static void run_phases(launch *l, ir_fault *fault)
{
    const schedule *plan = l->plan;
    uint64_t tasks = 1;
    for (int axis = 0; axis < AJ_MAX_DIMS; axis++) {
        uint64_t extent = (uint64_t)(l->arguments->dim[axis] - lead_on(plan, axis));
        l->counts[axis] = (extent + (uint64_t)plan->size[axis] - 1) / (uint64_t)plan->size[axis];
        tasks *= l->counts[axis];
    }
    if (plan->lead) {
        simd_task task = whole_task(l);
        task.end[plan->band_axis] = plan->lead;
        l->entry(l->arguments, &task);
        *fault = task.fault;
    }
    for (l->phase = 0; l->phase < plan->phases && !fault->site; l->phase++) {
        pool_run(plan->workers, (tasks - l->phase + plan->phases - 1) / plan->phases, run_task, l);
        for (uint32_t i = 0; i < plan->workers; i++) {
            if (l->workers[i].fault.site && l->workers[i].failed_task == l->first_failed_task)
                *fault = l->workers[i].fault;
        }
    }
}

static aj_status run_on_workers(launch *l, size_t copy_bytes, ir_fault *fault)
{
    uint32_t count = l->plan->workers;
    size_t roots = copy_bytes ? l->kernel->fn->roots.count : 0;
    l->workers = mem_alloc(count * (sizeof(worker_state) + roots * sizeof(ir_array)));
    if (!l->workers)
        return AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < count; i++) {
        l->workers[i].arguments = *l->arguments;
        if (i == 0 || !copy_bytes)
            continue;
        ir_array *own = (ir_array *)(l->workers + count) + i * roots;
        copies_bind(l->plan, l->kernel, l->arguments, l->copies + (i - 1) * copy_bytes, own);
        l->workers[i].arguments.roots = own;
    }
    run_phases(l, fault);
    if (copy_bytes)
        copies_merge(l->plan, l->kernel, l->arguments, l->copies, count - 1);
    mem_free(l->workers);
    return AJ_OK;
}

static bool overflows_caches(const int32_t *dim)
{
    double bytes = sizeof(float);
    for (int axis = 0; axis < AJ_MAX_DIMS; axis++)
        bytes *= dim[axis];
    return bytes >= (double)cpu_cache_bytes();
}

static aj_status run_in_tasks(launch *l, ir_fault *fault)
{
    l->streams = overflows_caches(l->arguments->dim);
    size_t each = copies_size(l->plan, l->kernel, l->arguments);
    size_t bytes = each * (l->plan->workers - 1);
    void *copies = NULL;
    if (bytes)
        TRY(cpu_allocate(bytes, true, &copies));
    l->copies = copies;
    aj_status status = run_on_workers(l, each, fault);
    cpu_free(copies, bytes, true);
    return status;
}

aj_status cpu_run(const simd_kernel *kernel, simd_entry entry, const schedule *plan,
                  const ir_arguments *arguments, ir_fault *fault)
{
    launch l = {.kernel = kernel, .entry = entry, .plan = plan, .arguments = arguments};
    atomic_init(&l.first_failed_task, NO_TASK);
    *fault = (ir_fault){0};

    size_t scratch_bytes = kernel->scratch_bytes * plan->workers;
    void *scratch = NULL;
    if (scratch_bytes) {
        scratch_bytes = scratch_bytes > LEAST_SCRATCH ? scratch_bytes : LEAST_SCRATCH;
        TRY(cpu_allocate(scratch_bytes, false, &scratch));
    }
    l.scratch = scratch;

    aj_status status = AJ_OK;
    if (memcmp(plan->size, arguments->dim, sizeof plan->size) == 0) {
        simd_task task = whole_task(&l);
        entry(arguments, &task);
        *fault = task.fault;
    } else {
        status = run_in_tasks(&l, fault);
    }
    cpu_free(scratch, scratch_bytes, false);
    return status;
}
