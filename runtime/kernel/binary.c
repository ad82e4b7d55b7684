#include "runtime/kernel/binary.h"

#include <stdatomic.h>

#include "runtime/kernel/bundle/select.h"
#include "runtime/kernel/fused.h"
#include "runtime/kernel/planned.h"
#include "runtime/kernel/side_by_side.h"
#include "runtime/kernel/specialise.h"
#include "support/memory.h"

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
    memo_clear(&made->fused, binary_clean);
    memo_clear(&made->plans, planned_launch_clean);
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

aj_status binary_compile_step(const kernel_binary *of, const binary_step *step)
{
    if (step->code)
        return AJ_OK;
    build_options options = build_options_of(&of->settings);
    executable *built = NULL;
    TRY(of->device->backend->build(of->device, step->of.fn, &options, &built));
    if (!atomic_compare_exchange_strong(&((binary_step *)step)->code, &(executable *){NULL}, built))
        of->device->backend->unload(built);
    return AJ_OK;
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
        if (!made->is_deferred)
            or_raise(binary_compile_step(made, &made->steps.items[i]));
    }
}

aj_status binary_list_steps(kernel_binary *made)
{
    return attempt(build_steps, made);
}

static aj_status build_from_source(kernel_binary *made)
{
    bool interpreted = is_interpreted(made->device, &made->settings);
    if (!interpreted || made->checks_races)
        TRY(codegen_specialise(&made->entry.memory, made->function->fn, made->facts, made->rank,
                               made->proven, &made->fn));
    if (!interpreted && !made->checks_races)
        TRY(binary_list_steps(made));
    static _Atomic uint64_t last_serial;
    made->serial = ++last_serial;
    made->can_plan = binary_can_plan(made);
    made->can_fuse = binary_can_fuse(made);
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

static aj_status build_queued(void *binaries, uint32_t index)
{
    kernel_binary *made = ((kernel_binary **)binaries)[index];
    aj_status status = build(made);
    made->is_built = status == AJ_OK;
    return made->optional ? AJ_OK : status;
}

static const ir_func *queued_function(void *binaries, uint32_t index)
{
    return ((kernel_binary **)binaries)[index]->function->fn;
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

aj_status build_queue_run(build_queue *queue)
{
    uint32_t count = queue->count;
    if (!count)
        return AJ_OK;
    kernel_binary **binaries = (kernel_binary **)mem_alloc(count * sizeof *binaries);
    if (!binaries) {
        build_queue_discard(queue);
        return AJ_ERR_MEMORY;
    }
    kernel_binary *made = queue->first;
    for (uint32_t i = count; i-- > 0; made = made->next_queued)
        binaries[i] = made;
    *queue = (build_queue){0};

    bool alone = binaries[0]->settings.of[OPTION_INTERPRET];
    aj_status status = run_side_by_side(
        count, alone, (compile_tasks){build_queued, queued_function}, (void *)binaries);
    for (uint32_t i = 0; i < count; i++) {
        if (binaries[i]->is_built)
            memo_publish(&binaries[i]->function->binaries, binaries[i], binary_clean);
        else
            memo_entry_free(binaries[i], binary_clean);
    }
    mem_free((void *)binaries);
    return status;
}
