#include "runtime/kernel/binary.h"

#include <string.h>

#include "runtime/kernel/bundle/select.h"
#include "runtime/kernel/specialise.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/pool.h"

typedef struct held_message {
    struct held_message *next;
    aj_log_level level;
    char text[];
} held_message;

/* A build on another thread keeps its messages, which belong to the thread that asked for it. */
typedef struct {
    kernel_binary *binary;
    aj_status status;
    char *error;
    held_message *messages;
} build_job;

build_options build_options_of(const settings *in_effect)
{
    return (build_options){
        .fast_math = in_effect->of[OPTION_FAST_MATH],
        .serial = in_effect->of[OPTION_SERIAL],
        .one_lane = !in_effect->of[OPTION_SIMD],
        .deterministic = in_effect->of[OPTION_DETERMINISTIC],
        .block_dim = (uint32_t)in_effect->of[OPTION_BLOCK_DIM],
    };
}

void binary_clean(void *entry)
{
    kernel_binary *made = entry;
    for (uint32_t i = 0; i < made->steps.count; i++) {
        if (made->steps.items[i].code)
            made->device->backend->unload(made->steps.items[i].code);
    }
    mem_free(made->facts);
}

static void check_cuda(void *context)
{
    kernel_binary *made = context;
    arena *memory = &made->entry.memory;
    build_options options = build_options_of(&made->settings);
    const ir_func *fn = NULL;
    launch_steps steps;
    or_raise(codegen_specialise(memory, made->twin->fn, made->facts, made->rank, made->twin_proven,
                                &fn));
    or_raise(codegen_stage_sums(memory, fn, options.deterministic, &steps));
    for (uint32_t i = 0; i < steps.count; i++)
        or_raise(cuda_check_build(steps.items[i].fn, &options,
                                  (int)made->settings.of[OPTION_CHECK_CUDA]));
}

/* The host's workers keep sums in order by themselves. */
static void build_steps(void *context)
{
    kernel_binary *made = context;
    arena *memory = &made->entry.memory;
    build_options options = build_options_of(&made->settings);
    bool order_free = options.deterministic && !device_is_host(made->device);
    launch_steps steps;
    or_raise(codegen_stage_sums(memory, made->fn, order_free, &steps));
    for (uint32_t i = 0; i < steps.count; i++) {
        PUSH(memory, &made->steps, ((binary_step){steps.items[i], NULL}));
        or_raise(made->device->backend->build(made->device, steps.items[i].fn, &options,
                                              &made->steps.items[i].code));
    }
}

static aj_status build_from_source(kernel_binary *made)
{
    bool interpreted = is_interpreted(made->device, &made->settings);
    if (!interpreted || made->checks_races)
        TRY(codegen_specialise(&made->entry.memory, made->function->fn, made->facts, made->rank,
                               made->proven, &made->fn));
    if (!interpreted && !made->checks_races)
        TRY(attempt(build_steps, made));
    return made->twin ? attempt(check_cuda, made) : AJ_OK;
}

static aj_status build(kernel_binary *made)
{
    if (made->function->stored)
        return stored_build(made);
    aj_status status = build_from_source(made);
    bool needed_compiler = status != AJ_OK || made->steps.count;
    if (made->function->prepared->typed->stored && needed_compiler)
        return stored_explain_miss(made, status);
    return status;
}

static void hold_message(aj_log_level level, const char *message, void *context)
{
    size_t bytes = strlen(message) + 1;
    held_message *held = mem_alloc(sizeof *held + bytes);
    if (!held)
        return;
    held->level = level;
    memcpy(held->text, message, bytes);
    held_message **end = &((build_job *)context)->messages;
    while (*end)
        end = &(*end)->next;
    *end = held;
}

static void run_job(void *context, uint64_t index, uint32_t worker)
{
    (void)worker;
    build_job *job = (build_job *)context + index;
    log_redirect(hold_message, job);
    job->status = build(job->binary);
    log_redirect(NULL, NULL);
    if (job->status != AJ_OK)
        job->error = mem_strdup(aj_last_error());
}

static void publish(build_job *job)
{
    kernel_binary *made = job->binary;
    if (job->status == AJ_OK)
        memo_publish(&made->function->binaries, made, binary_clean);
    else
        memo_entry_free(made, binary_clean);
    while (job->messages) {
        held_message *held = job->messages;
        job->messages = held->next;
        log_message(held->level, "%s", held->text);
        mem_free(held);
    }
}

void build_queue_discard(build_queue *queue)
{
    while (queue->first) {
        kernel_binary *made = queue->first;
        queue->first = made->next_queued;
        made->function->proven_binaries -= made->proven != 0;
        memo_entry_free(made, binary_clean);
    }
    queue->count = 0;
}

/* Returns the first job that had to succeed and did not, or NULL. */
static const build_job *run_jobs(build_job *jobs, uint32_t count)
{
    uint32_t workers = count == 1 || count < pool_size() ? count : pool_size();
    if (jobs[0].binary->settings.of[OPTION_INTERPRET])
        workers = 1;
    pool_run(workers, count, run_job, jobs);

    const build_job *failed = NULL;
    for (uint32_t i = 0; i < count; i++) {
        if (!failed && jobs[i].status != AJ_OK && !jobs[i].binary->optional)
            failed = &jobs[i];
        publish(&jobs[i]);
    }
    return failed;
}

aj_status build_queue_run(build_queue *queue)
{
    uint32_t count = queue->count;
    if (!count)
        return AJ_OK;
    build_job *jobs = mem_alloc(count * sizeof *jobs);
    if (!jobs) {
        build_queue_discard(queue);
        return AJ_ERR_MEMORY;
    }
    kernel_binary *made = queue->first;
    for (uint32_t i = count; i-- > 0; made = made->next_queued)
        jobs[i].binary = made;
    *queue = (build_queue){0};

    aj_status status = AJ_OK;
    const build_job *failed = run_jobs(jobs, count);
    if (failed)
        status = fail(failed->status, "%s", failed->error ? failed->error : "out of host memory");
    for (uint32_t i = 0; i < count; i++)
        mem_free(jobs[i].error);
    mem_free(jobs);
    return status;
}
