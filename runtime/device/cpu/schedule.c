/* Guesses the time of each way to share out a launch, and takes the quickest. */
#include "runtime/device/cpu/schedule.h"

#include <math.h>

#include "runtime/device/cpu/scatter.h"

/* Nanoseconds. */
static const double LEAST_WORK_PER_WORKER = 5e3;
static const double LEAST_WORK_PER_TASK = 2e3;
static const double PHASE_COST = 3e3;
static const double COPY_COST_PER_BYTE = 0.1;
static const double DEFERRED_ADD_COST = 6;
static const double LINE_TRADE_COST = 3;
static const double LEAST_SAVING_FOR_COMPILE = 2e6;

/* Swapping axes also walks memory out of order. */
static const double LEAST_GAIN_FROM_SWAP = 2;

/* Bands across a later axis break up the rows that the memory system streams. */
static const double LATER_AXIS_PENALTY = 1.2;

/* Waking workers for nothing is cheap, but copies for nothing are not. */
static const double MANY_TRIPS = 256;
static const double FEW_TRIPS = 16;

static const double MOST_COPY_BYTES = 2e9;
static const double DEFERRED_ADDS_PER_TASK = 1 << 13;

/* More shares even out the workers' loads, and may cost this part of the time in copies. */
static const double SPARE_FOR_SHARES = 0.01;

enum {
    SWAPPED_TASK_THREADS = 512,
    LONGEST_BATCH_ROW = 1024,

    TASKS_PER_WORKER = 16,
    WORKERS_TO_FILL_MEMORY_BUS = 4,

    /* Sums in registers lose digits as they grow. */
    MOST_THREADS_PER_TASK = 1 << 17
};

typedef struct {
    const simd_kernel *kernel;
    const ir_arguments *arguments;
    uint32_t last_axis;
    bool may_compile;
    bool is_swapped;
} problem;

static int64_t divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

/* Tasks begin at multiples of this. */
static int64_t grain_of(const problem *p, uint32_t axis)
{
    return axis == p->last_axis ? p->kernel->lanes : 1;
}

static int32_t round_to_grain(const problem *p, uint32_t axis, int64_t size)
{
    int64_t rounded = divide_up(size, grain_of(p, axis)) * grain_of(p, axis);
    return (int32_t)(rounded < p->arguments->dim[axis] ? rounded : p->arguments->dim[axis]);
}

static int64_t threads_before(const ir_arguments *arguments, uint32_t end_axis)
{
    int64_t threads = 1;
    for (uint32_t axis = 0; axis < end_axis; axis++)
        threads *= arguments->dim[axis];
    return threads;
}

static schedule whole_launch(const problem *p, uint32_t workers)
{
    schedule plan = {.workers = workers, .band_axis = NO_BAND_AXIS, .phases = 1};
    plan.shares = workers == 1 ? 1 : workers * TASKS_PER_WORKER;
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
        plan.size[axis] = p->arguments->dim[axis];
    return plan;
}

/* Cuts the first axes, so that a task's threads are neighbours in row-major order. If the lanes are
 * on what was the first, it cuts that, and so finely that a task's rows stay in the cache. */
static schedule cut_evenly(const problem *p, uint32_t workers, int64_t tasks)
{
    schedule plan = whole_launch(p, workers);
    if (p->is_swapped) {
        int64_t extent = p->arguments->dim[p->last_axis];
        int64_t rows = divide_up(SWAPPED_TASK_THREADS, threads_before(p->arguments, p->last_axis));
        int64_t even = divide_up(extent, tasks > 1 ? tasks : 1);
        plan.size[p->last_axis] = round_to_grain(p, p->last_axis, rows < even ? rows : even);
        tasks = divide_up(tasks, divide_up(extent, plan.size[p->last_axis]));
        if (tasks <= TASKS_PER_WORKER)
            return plan;
    }
    for (uint32_t axis = 0; axis <= p->last_axis && tasks > 1; axis++) {
        int64_t extent = p->arguments->dim[axis];
        plan.size[axis] = round_to_grain(p, axis, divide_up(extent, tasks));
        tasks = divide_up(tasks, extent);
    }
    return plan;
}

/* False if the axis has too few bands to keep the workers busy. */
static bool cut_into_bands(const problem *p, uint32_t axis, int64_t tasks, schedule *plan)
{
    int32_t reach = SIMD_NO_REACH;
    int32_t wraps = 0;
    for (uint32_t root = 0; root < p->kernel->fn->roots.count; root++) {
        const simd_sum *sum = &p->kernel->sums[root];
        if (sum->exclusive && sum->reach[axis] != SIMD_NO_REACH) {
            reach = sum->reach[axis] > reach ? sum->reach[axis] : reach;
            wraps = sum->wraps[axis] > wraps ? sum->wraps[axis] : wraps;
        }
    }
    plan->band_axis = (int)axis;
    plan->phases = reach > 0 ? 2 : 1;
    plan->lead = round_to_grain(p, axis, wraps);
    int64_t extent = p->arguments->dim[axis] - plan->lead;
    if (reach == SIMD_NO_REACH || extent == 0)
        return false;
    int64_t width = divide_up(extent, tasks > plan->workers * plan->phases
                                          ? tasks
                                          : (int64_t)plan->workers * plan->phases);
    plan->size[axis] = round_to_grain(p, axis, width > reach ? width : reach);
    return divide_up(extent, plan->size[axis]) >= (int64_t)plan->workers * plan->phases;
}

bool schedule_needs_copy(const schedule *plan, const simd_kernel *kernel, uint32_t root)
{
    const simd_sum *sum = &kernel->sums[root];
    if (!sum->exclusive || plan->workers == 1 || plan->defers_sums)
        return false;
    return plan->band_axis == NO_BAND_AXIS || sum->reach[plan->band_axis] == SIMD_NO_REACH;
}

/* What one share needs; infinite if copies will not do. */
static double bytes_to_copy(const problem *p, const schedule *plan)
{
    double bytes = 0;
    for (uint32_t root = 0; root < p->kernel->fn->roots.count; root++) {
        if (!schedule_needs_copy(plan, p->kernel, root))
            continue;
        if (p->kernel->sums[root].copy_type == IR_VOID)
            return INFINITY;
        bytes += (double)span_of_aliases(p->kernel->fn, p->arguments, root).bytes;
    }
    return bytes;
}

/* Also settles the number of shares. */
static double time_of(const problem *p, schedule *plan, double work)
{
    double bytes = bytes_to_copy(p, plan);
    if (bytes * (plan->workers - 1) > MOST_COPY_BYTES)
        return INFINITY;
    double each = bytes * COPY_COST_PER_BYTE / fmin(plan->workers, WORKERS_TO_FILL_MEMORY_BUS);
    double running = work / plan->workers * (plan->band_axis > 0 ? LATER_AXIS_PENALTY : 1);
    while (plan->shares > plan->workers && each * plan->shares > SPARE_FOR_SHARES * running)
        plan->shares /= 2;
    return running + each * (plan->shares - 1) + (plan->phases - 1) * PHASE_COST;
}

typedef struct {
    schedule plan;
    double time;
} choice;

static void offer(const problem *p, choice *best, schedule plan, double work)
{
    double time = time_of(p, &plan, work);
    if (time < best->time)
        *best = (choice){plan, time};
}

static schedule keep_sums_apart(const problem *p, uint32_t most_workers, int64_t tasks)
{
    simd_work work = simd_estimate(p->kernel, p->arguments, FEW_TRIPS);
    choice best = {cut_evenly(p, 1, tasks), work.nanoseconds};
    for (uint32_t workers = most_workers; workers > 1; workers = (workers + 1) / 2) {
        for (uint32_t axis = 0; axis <= p->last_axis; axis++) {
            schedule bands = whole_launch(p, workers);
            bool can_cut = cut_into_bands(p, axis, tasks, &bands);
            bool keeps_order = axis == 0 && bands.phases == 1;
            if (can_cut && (keeps_order || !p->kernel->prints))
                offer(p, &best, bands, work.nanoseconds);
        }
        offer(p, &best, cut_evenly(p, workers, tasks), work.nanoseconds);
    }
    if (p->may_compile && p->kernel->can_defer) {
        double pieces = fmin(work.plain_adds / DEFERRED_ADDS_PER_TASK, INT32_MAX);
        schedule deferring = cut_evenly(p, most_workers, (int64_t)fmax((double)tasks, pieces));
        deferring.defers_sums = true;
        double more = work.plain_adds * DEFERRED_ADD_COST + LEAST_SAVING_FOR_COMPILE * most_workers;
        offer(p, &best, deferring, work.nanoseconds + more);
    }
    return best.plan;
}

static bool has_exclusive_sum(const simd_kernel *kernel)
{
    for (uint32_t root = 0; root < kernel->fn->roots.count; root++) {
        if (kernel->sums[root].exclusive)
            return true;
    }
    return false;
}

bool schedule_is_needless(const simd_kernel *kernel, const ir_arguments *arguments)
{
    problem p = {kernel, arguments, kernel->fn->rank ? kernel->fn->rank - 1 : 0, false, false};
    for (uint32_t axis = 0; axis <= p.last_axis; axis++) {
        if (arguments->dim[axis] > grain_of(&p, axis))
            return false;
    }
    return true;
}

schedule schedule_launch(const simd_kernel *kernel, const ir_arguments *arguments,
                         uint32_t most_workers, bool is_swapped, bool may_compile)
{
    problem p = {kernel, arguments, ir_last_axis(kernel->fn), may_compile, is_swapped};
    if (kernel->in_order || schedule_is_needless(kernel, arguments))
        return whole_launch(&p, 1);
    double work = simd_estimate(kernel, arguments, MANY_TRIPS).nanoseconds;
    if (work < 2 * LEAST_WORK_PER_WORKER)
        return whole_launch(&p, 1);

    double threads = (double)threads_before(arguments, p.last_axis + 1);
    double workers = fmin(most_workers, work / LEAST_WORK_PER_WORKER);
    if (work + threads * LINE_TRADE_COST > work * workers && scatters_at_random(kernel, arguments))
        workers = most_workers = 1;
    double shares =
        most_workers == 1 ? 1 : fmin(workers * TASKS_PER_WORKER, work / LEAST_WORK_PER_TASK);
    int64_t tasks = (int64_t)fmin(fmax(shares, threads / MOST_THREADS_PER_TASK), INT32_MAX);
    if (workers < 2 || !has_exclusive_sum(kernel))
        return cut_evenly(&p, (uint32_t)workers, tasks);
    return keep_sums_apart(&p, (uint32_t)workers, tasks);
}

uint32_t schedule_swap(const simd_kernel *kernel, const ir_arguments *arguments)
{
    uint32_t rank = kernel->fn->rank;
    if (rank < 2 || (uint32_t)arguments->dim[rank - 1] > kernel->lanes / 2)
        return 0;
    uint32_t longest = 0;
    for (uint32_t axis = 1; axis < rank; axis++)
        longest = arguments->dim[axis] >= arguments->dim[longest] ? axis : longest;
    if ((uint32_t)arguments->dim[longest] < kernel->lanes)
        return 0;
    simd_work work = simd_estimate(kernel, arguments, FEW_TRIPS);
    bool pays = work.nanoseconds > LEAST_GAIN_FROM_SWAP * work.lane_nanoseconds &&
                work.nanoseconds - work.lane_nanoseconds > LEAST_SAVING_FOR_COMPILE;
    return pays ? rank - 1 - longest : 0;
}

/* With long rows, neighbouring lanes would be too far apart for the caches. */
bool schedule_is_batch(const simd_kernel *swapped, const ir_arguments *arguments)
{
    int64_t row = threads_before(arguments, swapped->fn->rank) / arguments->dim[0];
    return (uint32_t)arguments->dim[0] > swapped->lanes / 2 && row <= LONGEST_BATCH_ROW;
}
