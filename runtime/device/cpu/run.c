#include "runtime/device/cpu/run.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime/device/cpu/caches.h"
#include "runtime/device/cpu/copies.h"
#include "runtime/device/cpu/deferred_adds.h"
#include "runtime/device/cpu/memory.h"
#include "runtime/device/cpu/printout.h"
#include "support/interrupt.h"
#include "support/memory.h"
#include "support/pool.h"

static const uint64_t NO_SHARE = UINT64_MAX;

enum {
    /* Blocks from this size on are kept for reuse, where smaller ones are zeroed each time. */
    LEAST_SCRATCH = 1 << 20
};

/* Tasks run in rounds, and a round in shares: runs of neighbouring tasks, each with its own copies
 * and deferred adds. So no sum depends on which worker takes which share, or when. */
typedef struct {
    const simd_kernel *kernel;
    simd_entry entry;
    const schedule *plan;
    const ir_arguments *arguments;
    uint32_t workers;
    char *scratch;
    ir_array *copied_roots;       /* for each share, or NULL */
    add_list *shares;             /* each has the share's fault too */
    printout *printouts;          /* for each share */
    uint64_t counts[AJ_MAX_DIMS]; /* of tasks along each axis */
    bool streams;

    pthread_t caller;
    interrupt_timer timer;
    atomic_bool is_interrupted;

    /* The round. */
    uint32_t phase;
    uint64_t first_task; /* among those of the phase */
    uint64_t task_count;
    uint64_t share_count;
    _Atomic uint64_t first_failed_share;
} launch;

static int32_t lead_on(const schedule *plan, int axis)
{
    return axis == plan->band_axis ? plan->lead : 0;
}

static void poll_interrupt(void *context)
{
    launch *l = context;
    if (pthread_equal(pthread_self(), l->caller) && !l->is_interrupted &&
        interrupt_is_asked(&l->timer))
        l->is_interrupted = true;
}

static bool must_stop(simd_task *task)
{
    poll_interrupt(task->launch);
    return ((launch *)task->launch)->is_interrupted;
}

static void print(simd_task *task, const char *format, ...)
{
    const launch *l = task->launch;
    const add_list *share = (const add_list *)task;
    va_list arguments;
    va_start(arguments, format);
    if (share->is_alone)
        (void)vprintf(format, arguments);
    else
        printout_add(&l->printouts[share - l->shares], format, arguments);
    va_end(arguments);
}

static void start_task(launch *l, add_list *list, bool is_alone, uint32_t worker)
{
    add_list_start(list, is_alone);
    list->task.must_stop = must_stop;
    list->task.print = print;
    list->task.launch = l;
    list->task.streams = l->streams;
    list->task.scratch = l->scratch ? l->scratch + worker * l->kernel->scratch_bytes : NULL;
}

/* Runs the threads before `end` as one task. */
static aj_status run_alone(launch *l, const int32_t *end, ir_fault *fault)
{
    add_list alone;
    start_task(l, &alone, true, 0);
    memset(alone.task.begin, 0, sizeof alone.task.begin);
    memcpy(alone.task.end, end, sizeof alone.task.end);
    l->entry(l->arguments, &alone.task);
    if (alone.task.fault.site)
        *fault = alone.task.fault;
    return add_lists_finish(&alone, 1, 1);
}

static void place_task(const launch *l, uint64_t index, simd_task *task)
{
    uint64_t rest = index * l->plan->phases + l->phase;
    for (int axis = AJ_MAX_DIMS - 1; axis >= 0; axis--) {
        int32_t size = l->plan->size[axis];
        int32_t begin = lead_on(l->plan, axis) + (int32_t)(rest % l->counts[axis]) * size;
        int32_t left = l->arguments->dim[axis] - begin;
        task->begin[axis] = begin;
        task->end[axis] = begin + (left < size ? left : size);
        rest /= l->counts[axis];
    }
}

static void run_share(void *context, uint64_t share, uint32_t worker)
{
    launch *l = context;
    simd_task *task = &l->shares[share].task;
    start_task(l, &l->shares[share], l->plan->workers == 1, worker);
    ir_arguments arguments = *l->arguments;
    if (l->copied_roots && share)
        arguments.roots = l->copied_roots + share * l->kernel->fn->roots.count;

    uint64_t failed = NO_SHARE;
    uint64_t end = (share + 1) * l->task_count / l->share_count;
    for (uint64_t i = share * l->task_count / l->share_count; i < end && !task->fault.site; i++) {
        failed = atomic_load(&l->first_failed_share);
        if (share > failed || must_stop(task))
            return;
        place_task(l, l->first_task + i, task);
        l->entry(&arguments, task);
    }
    while (task->fault.site && share < failed &&
           !atomic_compare_exchange_weak(&l->first_failed_share, &failed, share))
        continue;
}

static aj_status run_phase(launch *l, uint64_t tasks, ir_fault *fault)
{
    /* Shares with copies last for the whole phase. Without, each round frees its deferred adds. */
    uint64_t shares = l->plan->shares;
    uint64_t round = l->copied_roots || l->plan->workers == 1 ? tasks : shares;
    for (l->first_task = 0; l->first_task < tasks && !fault->site; l->first_task += round) {
        l->task_count = tasks - l->first_task < round ? tasks - l->first_task : round;
        l->share_count = l->task_count < shares ? l->task_count : shares;
        pool_run_polling(l->workers, l->share_count, run_share, poll_interrupt, l);
        if (l->first_failed_share != NO_SHARE)
            *fault = l->shares[l->first_failed_share].task.fault;
        aj_status printed = printouts_finish(l->printouts, l->share_count, l->first_failed_share);
        TRY(add_lists_finish(l->shares, l->share_count, l->workers));
        TRY(printed);
    }
    return AJ_OK;
}

static aj_status run_phases(launch *l, ir_fault *fault)
{
    const schedule *plan = l->plan;
    uint64_t tasks = 1;
    int32_t lead[AJ_MAX_DIMS];
    for (int axis = 0; axis < AJ_MAX_DIMS; axis++) {
        uint64_t extent = (uint64_t)(l->arguments->dim[axis] - lead_on(plan, axis));
        l->counts[axis] = (extent + (uint64_t)plan->size[axis] - 1) / (uint64_t)plan->size[axis];
        tasks *= l->counts[axis];
        lead[axis] = axis == plan->band_axis ? plan->lead : l->arguments->dim[axis];
    }
    if (plan->lead)
        TRY(run_alone(l, lead, fault));
    for (l->phase = 0; l->phase < plan->phases; l->phase++)
        TRY(run_phase(l, (tasks - l->phase + plan->phases - 1) / plan->phases, fault));
    return AJ_OK;
}

static aj_status run_in_shares(launch *l, char *copies, size_t copy_bytes, ir_fault *fault)
{
    size_t count = l->plan->shares;
    size_t roots = copy_bytes ? l->kernel->fn->roots.count : 0;
    l->shares = mem_alloc(count * (sizeof(add_list) + sizeof(printout) + roots * sizeof(ir_array)));
    if (!l->shares)
        return AJ_ERR_MEMORY;
    l->printouts = (printout *)(l->shares + count);
    l->copied_roots = copy_bytes ? (ir_array *)(l->printouts + count) : NULL;
    for (size_t i = 1; i < count && copy_bytes; i++)
        copies_bind(l->plan, l->kernel, l->arguments, copies + (i - 1) * copy_bytes,
                    l->copied_roots + i * roots);
    aj_status status = run_phases(l, fault);
    if (copy_bytes)
        copies_merge(l->plan, l->kernel, l->arguments, copies, l->workers);
    mem_free(l->shares);
    return status;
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
    size_t bytes = each * (l->plan->shares - 1);
    void *copies = NULL;
    if (bytes)
        TRY(cpu_allocate(bytes, true, &copies));
    aj_status status = run_in_shares(l, copies, each, fault);
    cpu_free(copies, bytes, true);
    return status;
}

aj_status cpu_run(const simd_kernel *kernel, simd_entry entry, const schedule *plan,
                  const ir_arguments *arguments, ir_fault *fault)
{
    launch l = {.kernel = kernel, .entry = entry, .plan = plan, .arguments = arguments};
    l.workers = 1;
    if (plan)
        l.workers = plan->workers < pool_size() ? plan->workers : pool_size();
    l.caller = pthread_self();
    atomic_init(&l.first_failed_share, NO_SHARE);
    *fault = (ir_fault){0};

    size_t scratch_bytes = kernel->scratch_bytes * l.workers;
    void *scratch = NULL;
    if (scratch_bytes) {
        scratch_bytes = scratch_bytes > LEAST_SCRATCH ? scratch_bytes : LEAST_SCRATCH;
        TRY(cpu_allocate(scratch_bytes, false, &scratch));
    }
    l.scratch = scratch;

    bool is_one_task = !plan || memcmp(plan->size, arguments->dim, sizeof plan->size) == 0;
    aj_status status = is_one_task ? run_alone(&l, arguments->dim, fault) : run_in_tasks(&l, fault);
    cpu_free(scratch, scratch_bytes, false);
    if (l.is_interrupted)
        return fail(AJ_ERR_INTERRUPTED, "kernel '%s' was interrupted", kernel->fn->name);
    return status;
}
