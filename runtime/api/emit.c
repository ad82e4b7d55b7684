/* aj_kernel_emit(): the code of a launch, as text. */
#include "codegen/ir/print.h"
#include "runtime/kernel/planned.h"
#include "runtime/op/adjoint.h"
#include "runtime/op/stand_ins.h"
#include "support/abi.h"

enum {
    LANGUAGE_MASK = AJ_EMIT_ADJOINT - 1
};

typedef struct {
    uint32_t form;
    aj_kernel *kernel;
    call launch;
    bool has_arguments;
    arena memory;
    text out;
    expected_roots expected;
} emission;

static const codegen_target *target_of(const emission *job, const aj_device *cpu)
{
    uint32_t language = job->form & LANGUAGE_MASK;
    if (language == AJ_EMIT_SSA)
        return NULL;
    return language == AJ_EMIT_CUDA ? &cuda_target : &cpu->target;
}

static void emit_function(emission *job, kernel_function *code, const layout *const *roots,
                          aj_device *cpu)
{
    const launch_spec *spec = &job->launch.spec;
    build_options options = build_options_of(&spec->settings);
    const ir_func *fn = NULL;
    const char *source = "";
    or_raise(function_specialise(code, spec, roots, job->has_arguments, &job->memory, &fn));

    uint32_t language = job->form & LANGUAGE_MASK;
    aj_device *gpu = spec->device->backend == &cuda_backend ? spec->device : NULL;
    if (language == AJ_EMIT_SSA)
        ir_print(&job->out, fn);
    else if (language == AJ_EMIT_C)
        or_raise(cpu_backend.emit(cpu, &job->memory, fn, &options, &source));
    else
        or_raise(cuda_backend.emit(gpu, &job->memory, fn, &options, &source));
    text_puts(&job->out, source);
}

static void emit_adjoint(emission *job, aj_device *cpu)
{
    const call *launch = &job->launch;
    const ir_func *fn = launch->prepared->fn;
    bool *differentiated = NEW_ARRAY(&job->memory, bool, fn->roots.count);
    for (uint32_t i = 0; i < fn->roots.count; i++)
        differentiated[i] = !job->has_arguments || (launch->arrays[i] && launch->arrays[i]->grad);

    derivation *derived = NULL;
    or_raise(call_differentiate(launch, differentiated, false, &derived));
    if (derived->result.refusal)
        raise_error(AJ_ERR_GRADIENT, "%s", derived->result.refusal);
    or_raise(expect_roots(&job->expected, launch, derived));
    for (uint32_t i = 0; i < derived->result.stage_count; i++)
        emit_function(job, &derived->stages[i], job->expected.roots, cpu);
}

static void emit_steps(emission *job, const kernel_binary *ran)
{
    if (!ran->steps.count)
        ir_print(&job->out, ran->fn ? ran->fn : ran->function->fn);
    for (uint32_t i = 0; i < ran->steps.count; i++) {
        const char *source = "";
        if ((job->form & LANGUAGE_MASK) == AJ_EMIT_SSA)
            ir_print(&job->out, ran->steps.items[i].of.fn);
        else if (ran->steps.items[i].code)
            or_raise(
                ran->device->backend->emit_latest(ran->steps.items[i].code, &job->memory, &source));
        text_puts(&job->out, source);
    }
}

static void emit_latest(void *context)
{
    emission *job = context;
    bool wants_adjoint = job->form & AJ_EMIT_ADJOINT;
    const kernel_binary *ran = job->kernel->latest[wants_adjoint];
    const char *name = job->kernel->info->name;
    if (!ran)
        raise_error(AJ_ERR_STATE, "%skernel '%s' has not run yet",
                    wants_adjoint ? "the adjoint of " : "", name);
    if (ran->function->stored)
        raise_error(AJ_ERR_STATE, "kernel '%s' ran from a bundle, which holds only binaries", name);
    if (!ran->part_of)
        emit_steps(job, ran);
    for (uint32_t i = 0; ran->part_of && i < ran->part_of->plan.steps.count; i++)
        emit_steps(job, &ran->part_of->parts[i]);
}

static void emit(void *context)
{
    emission *job = context;
    aj_device *cpu = NULL;
    or_raise(device_cpu(&cpu));
    if (!job->has_arguments)
        call_bind_stand_ins(&job->launch, &job->memory, job->kernel, cpu, target_of(job, cpu));
    call *launch = &job->launch;
    if (launch->prepared->stored)
        or_raise(call_settle(launch, launch->prepared->typed, &launch->spec.device->target));
    if (call_is_empty(&job->launch))
        raise_error(AJ_ERR_ARGUMENT, "a launch with no threads compiles nothing");
    if (job->form & AJ_EMIT_ADJOINT)
        emit_adjoint(job, cpu);
    else
        emit_function(job, &job->launch.prepared->primal, job->launch.layouts, cpu);
    text_puts(&job->out, "");
}

aj_status aj_kernel_emit(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                         size_t count, uint32_t wanted, char **out)
{
    REQUIRE_OUT(out);
    REQUIRE(kernel);
    if ((wanted & ~(uint32_t)(AJ_EMIT_ADJOINT | AJ_EMIT_LATEST)) > AJ_EMIT_CUDA)
        return fail(AJ_ERR_ARGUMENT, "aj_kernel_emit has no form 0x%x", wanted);
    aj_device *cpu = NULL;
    TRY(device_cpu(&cpu));

    emission job = {.form = wanted, .kernel = kernel, .has_arguments = config != NULL};
    job.out.memory = &job.memory;
    scratch room = {0};
    aj_status status = AJ_OK;
    if (config)
        status = call_bind(&job.launch, &room, kernel, config, args, count, target_of(&job, cpu));
    if (status == AJ_OK)
        status = attempt(wanted & AJ_EMIT_LATEST ? emit_latest : emit, &job);
    if (status == AJ_OK) {
        *out = mem_strdup(text_string(&job.out));
        status = *out ? AJ_OK : AJ_ERR_MEMORY;
    }
    scratch_free(&job.expected.room);
    call_unbind(&job.launch, &room);
    arena_free(&job.memory);
    return status;
}

void aj_text_release(char *emitted)
{
    mem_free(emitted);
}
