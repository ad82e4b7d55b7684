#include "runtime/kernel/bundle/compile.h"

#include "runtime/device/cpu/pool.h"
#include "support/log.h"
#include "support/memo.h"
#include "support/memory.h"

static simd_cost *copy_cost(arena *memory, const simd_cost *model)
{
    if (!model)
        return NULL;
    simd_cost *cost = arena_copy(memory, model, 1, sizeof *cost);
    cost->first_loop = copy_cost(memory, model->first_loop);
    cost->next = copy_cost(memory, model->next);
    return cost;
}

static void compile_variant(void *context)
{
    compile_job *job = context;
    arena *memory = &job->memory;
    stored_variant *out = job->out;
    const ir_func *fn = NULL;
    simd_cost *cost = NULL;
    or_raise(codegen_specialise(memory, job->fn, job->facts, out->rank, job->proven, &fn));

    out->binaries.items = job->binaries;
    if (job->target->level) {
        prebuilt *binary = job->binaries;
        or_raise(cpu_precompile(memory, job->target->level, fn, &job->options, job->vector_axis,
                                binary));
        out->binaries.count = 1;
        fn = binary->cpu.fn;
        cost = copy_cost(memory, binary->cpu.cost);
        binary->cpu.cost = cost;
    } else {
        or_raise(cuda_precompile(memory, job->target->gpu, fn, &job->options, job->tuned,
                                 job->binaries, &out->binaries.count));
    }

    out->code = outline_for_launches(memory, fn, cost);
    out->roots = NEW_ARRAY(memory, stored_root, fn->roots.count);
    for (uint32_t i = 0; i < fn->roots.count; i++)
        out->roots[i] = (stored_root){job->facts[i], fn->roots.items[i].usage};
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
        for (uint32_t k = 0; k < MOST_PREBUILT; k++)
            mem_free(jobs[i].binaries[k].image.data);
        mem_free(jobs[i].message);
        arena_free(&jobs[i].memory);
    }
}
