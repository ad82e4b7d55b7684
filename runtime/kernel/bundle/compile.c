#include "runtime/kernel/bundle/compile.h"

#include "support/log.h"
#include "support/memo.h"
#include "support/memory.h"
#include "support/pool.h"

static simd_cost *copy_cost(arena *memory, const simd_cost *model)
{
    if (!model)
        return NULL;
    simd_cost *cost = arena_copy(memory, model, 1, sizeof *cost);
    cost->first_loop = copy_cost(memory, model->first_loop);
    cost->next = copy_cost(memory, model->next);
    return cost;
}

static void compile_step(compile_job *job, stored_step *step)
{
    arena *memory = &job->memory;
    const ir_func *fn = step->of.fn;
    simd_cost *cost = NULL;
    prebuilt *binaries = step->binaries.items = NEW_ARRAY(memory, prebuilt, MOST_PREBUILT);
    if (job->target->level) {
        uint32_t axis = step->of.over == IR_NO_ROOT ? job->vector_axis : ir_last_axis(fn);
        or_raise(cpu_precompile(memory, job->target->level, fn, &job->options, axis, binaries));
        step->binaries.count = 1;
        fn = binaries->cpu.fn;
        cost = copy_cost(memory, binaries->cpu.cost);
        binaries->cpu.cost = cost;
    } else {
        or_raise(cuda_precompile(memory, job->target->gpu, fn, &job->options, job->tuned, binaries,
                                 &step->binaries.count));
    }
    step->code = outline_for_launches(memory, fn, cost);
}

static void compile_variant(void *context)
{
    compile_job *job = context;
    arena *memory = &job->memory;
    stored_variant *out = job->out;
    const ir_func *fn = NULL;
    launch_steps steps;
    bool order_free = job->options.deterministic && !job->target->level;
    or_raise(codegen_specialise(memory, job->fn, job->facts, out->rank, job->proven, &fn));
    or_raise(codegen_stage_sums(memory, fn, order_free, &steps));
    for (uint32_t i = 0; i < steps.count; i++) {
        PUSH(memory, &out->steps, ((stored_step){.of = steps.items[i]}));
        compile_step(job, &out->steps.items[i]);
    }
}

static void hold_warning(aj_log_level level, const char *message, void *context)
{
    compile_job *job = context;
    if (level == AJ_LOG_WARNING && !job->message)
        job->message = mem_strdup(message);
}

typedef struct {
    compile_job *jobs;
    atomic_bool failed;
} batch;

static void run_job(void *context, uint64_t index, uint32_t worker)
{
    (void)worker;
    batch *all = context;
    compile_job *job = &all->jobs[index];
    if (all->failed)
        return;
    log_redirect(hold_warning, job);
    job->status = attempt(compile_variant, job);
    log_redirect(NULL, NULL);
    if (job->status == AJ_OK)
        return;
    all->failed = true;
    mem_free(job->message);
    job->message = mem_strdup(aj_last_error());
}

aj_status compile_jobs_run(compile_job *jobs, uint32_t count)
{
    if (count)
        pool_run(count < pool_size() ? count : pool_size(), count, run_job, &(batch){.jobs = jobs});
    for (const compile_job *job = jobs; count--; job++) {
        if (job->status != AJ_OK)
            return fail(job->status, "%s", job->message ? job->message : "out of host memory");
        if (job->message)
            log_message(AJ_LOG_WARNING, "%s", job->message);
    }
    return AJ_OK;
}

void compile_jobs_free(compile_job *jobs, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t step = 0; step < jobs[i].out->steps.count; step++) {
            const prebuilt *binaries = jobs[i].out->steps.items[step].binaries.items;
            for (uint32_t k = 0; binaries && k < MOST_PREBUILT; k++)
                mem_free(binaries[k].image.data);
        }
        mem_free(jobs[i].message);
        arena_free(&jobs[i].memory);
    }
}
