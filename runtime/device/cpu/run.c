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

/* What any task of a launch needs. */
typedef struct {
    const simd_kernel *kernel;
    simd_entry entry;
    const ir_arguments *arguments;
    char *scratch;
    struct shared_launch *shared; /* NULL if there is one task */

    pthread_t caller;
    interrupt_timer timer;
    atomic_bool is_interrupted;
    bool streams;
} launch;

/* Tasks run in rounds, and a round in shares: runs of neighbouring tasks, each with its own copies
 * and deferred adds. So no sum depends on which worker takes which share, or when. */
typedef struct shared_launch {
    launch *whole;
    const schedule *plan;
    uint32_t workers;
    ir_array *copied_roots; /* for each share, or NULL */
    char *copies;
    size_t copy_bytes;            /* of each share but the first */
    add_list *shares;             /* each has the share's fault too */
    printout *printouts;          /* for each share */
    uint64_t counts[AJ_MAX_DIMS]; /* of tasks along each axis */

    /* The round. */
    uint32_t phase;
    uint64_t first_task; /* among those of the phase */
    uint64_t task_count;
    uint64_t share_count;
    _Atomic uint64_t first_failed_share;
} shared_launch;

static int32_t lead_on(const schedule *plan, int axis)
{
    return axis == plan->band_axis ? plan->lead : 0;
}

static void poll_interrupt(launch *l)
{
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
        printout_add(&l->shared->printouts[share - l->shared->shares], format, arguments);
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
static inline aj_status run_alone(launch *l, const int32_t *end, ir_fault *fault)
{
    add_list alone;
    start_task(l, &alone, true, 0);
    memset(alone.task.begin, 0, sizeof alone.task.begin);
    memcpy(alone.task.end, end, sizeof alone.task.end);
    l->entry(l->arguments, &alone.task);
    if (alone.task.fault.site)
        *fault = alone.task.fault;
    return add_list_is_empty(&alone) ? AJ_OK : add_lists_finish(&alone, 1, 1);
}

static void place_task(const shared_launch *s, uint64_t index, simd_task *task)
{
    uint64_t rest = index * s->plan->phases + s->phase;
    for (int axis = AJ_MAX_DIMS - 1; axis >= 0; axis--) {
        int32_t size = s->plan->size[axis];
        int32_t begin = lead_on(s->plan, axis) + (int32_t)(rest % s->counts[axis]) * size;
        int32_t left = s->whole->arguments->dim[axis] - begin;
        task->begin[axis] = begin;
        task->end[axis] = begin + (left < size ? left : size);
        rest /= s->counts[axis];
    }
}

static void run_share(void *context, uint64_t share, uint32_t worker)
{
    shared_launch *s = context;
    simd_task *task = &s->shares[share].task;
    start_task(s->whole, &s->shares[share], s->plan->workers == 1, worker);
    ir_arguments arguments = *s->whole->arguments;
    if (s->copied_roots && share) {
        arguments.roots = s->copied_roots + share * s->whole->kernel->fn->roots.count;
        if (s->plan->phases == 1)
            copies_warm(s->copies + (share - 1) * s->copy_bytes, s->copy_bytes);
    }

    uint64_t failed = NO_SHARE;
    uint64_t end = (share + 1) * s->task_count / s->share_count;
    for (uint64_t i = share * s->task_count / s->share_count; i < end && !task->fault.site; i++) {
        failed = atomic_load(&s->first_failed_share);
        if (share > failed || must_stop(task))
            return;
        place_task(s, s->first_task + i, task);
        s->whole->entry(&arguments, task);
    }
    while (task->fault.site && share < failed &&
           !atomic_compare_exchange_weak(&s->first_failed_share, &failed, share))
        continue;
}

static void poll_shares(void *context)
{
    poll_interrupt(((shared_launch *)context)->whole);
}

static aj_status run_phase(shared_launch *s, uint64_t tasks, ir_fault *fault)
{
    /* Shares with copies last for the whole phase. Without, each round frees its deferred adds. */
    uint64_t shares = s->plan->shares;
    uint64_t round = s->copied_roots || s->plan->workers == 1 ? tasks : shares;
    for (s->first_task = 0; s->first_task < tasks && !fault->site; s->first_task += round) {
        s->task_count = tasks - s->first_task < round ? tasks - s->first_task : round;
        s->share_count = s->task_count < shares ? s->task_count : shares;
        pool_run_polling(s->workers, s->share_count, run_share, poll_shares, s);
        if (s->first_failed_share != NO_SHARE)
            *fault = s->shares[s->first_failed_share].task.fault;
        aj_status printed = printouts_finish(s->printouts, s->share_count, s->first_failed_share);
        TRY(add_lists_finish(s->shares, s->share_count, s->workers));
        TRY(printed);
    }
    return AJ_OK;
}

static aj_status run_phases(shared_launch *s, ir_fault *fault)
{
    const schedule *plan = s->plan;
    uint64_t tasks = 1;
    int32_t lead[AJ_MAX_DIMS];
    for (int axis = 0; axis < AJ_MAX_DIMS; axis++) {
        uint64_t extent = (uint64_t)(s->whole->arguments->dim[axis] - lead_on(plan, axis));
        s->counts[axis] = (extent + (uint64_t)plan->size[axis] - 1) / (uint64_t)plan->size[axis];
        tasks *= s->counts[axis];
        lead[axis] = axis == plan->band_axis ? plan->lead : s->whole->arguments->dim[axis];
    }
    if (plan->lead)
        TRY(run_alone(s->whole, lead, fault));
    for (s->phase = 0; s->phase < plan->phases; s->phase++)
        TRY(run_phase(s, (tasks - s->phase + plan->phases - 1) / plan->phases, fault));
    return AJ_OK;
}

static aj_status run_in_shares(shared_launch *s, char *copies, size_t copy_bytes, ir_fault *fault)
{
    size_t count = s->plan->shares;
    size_t roots = copy_bytes ? s->whole->kernel->fn->roots.count : 0;
    s->shares = mem_alloc(count * (sizeof(add_list) + sizeof(printout) + roots * sizeof(ir_array)));
    if (!s->shares)
        return AJ_ERR_MEMORY;
    s->printouts = (printout *)(s->shares + count);
    s->copied_roots = copy_bytes ? (ir_array *)(s->printouts + count) : NULL;
    for (size_t i = 1; i < count && copy_bytes; i++)
        copies_bind(s->plan, s->whole->kernel, s->whole->arguments, copies + (i - 1) * copy_bytes,
                    s->copied_roots + i * roots);
    s->copies = copies;
    s->copy_bytes = copy_bytes;
    aj_status status = run_phases(s, fault);
    if (copy_bytes)
        copies_merge(s->plan, s->whole->kernel, s->whole->arguments, copies, s->workers);
    mem_free(s->shares);
    return status;
}

static bool overflows_caches(const int32_t *dim)
{
    double bytes = sizeof(float);
    for (int axis = 0; axis < AJ_MAX_DIMS; axis++)
        bytes *= dim[axis];
    return bytes >= (double)cpu_cache_bytes();
}

OUT_OF_LINE static aj_status run_in_tasks(launch *l, const schedule *plan, uint32_t workers,
                                          ir_fault *fault)
{
    shared_launch s = {.whole = l, .plan = plan, .workers = workers};
    atomic_init(&s.first_failed_share, NO_SHARE);
    l->shared = &s;
    l->streams = overflows_caches(l->arguments->dim);
    size_t each = copies_size(plan, l->kernel, l->arguments);
    size_t bytes = each * (plan->shares - 1);
    void *copies = NULL;
    aj_status status = bytes ? cpu_allocate(bytes, true, &copies) : AJ_OK;
    if (status == AJ_OK)
        status = run_in_shares(&s, copies, each, fault);
    cpu_free(copies, bytes, true);
    l->shared = NULL;
    return status;
}

aj_status cpu_run(const simd_kernel *kernel, simd_entry entry, const schedule *plan,
                  const ir_arguments *arguments, ir_fault *fault)
{
    launch l = {.kernel = kernel, .entry = entry, .arguments = arguments};
    uint32_t workers = 1;
    if (plan)
        workers = plan->workers < pool_size() ? plan->workers : pool_size();
    l.caller = pthread_self();
    *fault = (ir_fault){0};

    size_t scratch_bytes = kernel->scratch_bytes * workers;
    void *scratch = NULL;
    if (scratch_bytes) {
        scratch_bytes = scratch_bytes > LEAST_SCRATCH ? scratch_bytes : LEAST_SCRATCH;
        TRY(cpu_allocate(scratch_bytes, false, &scratch));
    }
    l.scratch = scratch;

    bool is_one_task = !plan || memcmp(plan->size, arguments->dim, sizeof plan->size) == 0;
    aj_status status =
        is_one_task ? run_alone(&l, arguments->dim, fault) : run_in_tasks(&l, plan, workers, fault);
    if (scratch)
        cpu_free(scratch, scratch_bytes, false);
    if (l.is_interrupted)
        return fail(AJ_ERR_INTERRUPTED, "kernel '%s' was interrupted", kernel->fn->name);
    return status;
}
