#include "runtime/kernel/planned.h"

#include "runtime/kernel/side_by_side.h"

enum {
    /* The values of the option reorder_loops. */
    REORDER_NEVER = 0,
    REORDER_ALWAYS = 2,

    MOST_PLANS = 16 /* past this, launches of other sizes run as they are */
};

typedef struct {
    const kernel_binary *whole;
    const ir_arguments *arguments;
    arena memory;
    planned_launch *made;
} planning;

static loop_target target_for(const kernel_binary *of, uint32_t register_bytes)
{
    return (loop_target){
        .register_bytes = register_bytes,
        .order_free = !register_bytes && of->settings.of[OPTION_DETERMINISTIC],
        .ignores_cost = of->settings.of[OPTION_REORDER_LOOPS] == REORDER_ALWAYS,
    };
}

bool binary_can_plan(const kernel_binary *of)
{
    const int64_t *set = of->settings.of;
    bool has_lanes = !device_is_host(of->device) || (set[OPTION_SIMD] && !set[OPTION_SERIAL]);
    loop_target target = target_for(of, of->device->register_bytes);
    return set[OPTION_REORDER_LOOPS] != REORDER_NEVER && has_lanes && of->steps.count &&
           !of->function->instrumentation && loop_plan_is_possible(of->fn, &target);
}

void planned_launch_clean(void *entry)
{
    planned_launch *made = entry;
    for (uint32_t i = 0; made->parts && i < made->plan.steps.count; i++) {
        binary_clean(&made->parts[i]);
        arena_free(&made->parts[i].entry.memory);
    }
    arena_free(&made->memory);
}

/* For the option check_cuda: compiles the steps that a GPU would get for the same function. */
static void check_cuda(planning *job)
{
    const kernel_binary *whole = job->whole;
    loop_target target = target_for(whole, 0);
    build_options options = build_options_of(&whole->settings);
    loop_plan plan;
    or_raise(loop_plan_new(&job->memory, whole->fn, &target, job->arguments, &plan));
    for (uint32_t i = 0; i < plan.steps.count; i++)
        or_raise(cuda_check_build(plan.steps.items[i].fn, &options,
                                  (int)whole->settings.of[OPTION_CHECK_CUDA]));
}

static void make_plan(void *context)
{
    planning *job = context;
    const kernel_binary *whole = job->whole;
    loop_target target = target_for(whole, whole->device->register_bytes);
    if (whole->twin)
        check_cuda(job);
    loop_plan plan;
    or_raise(loop_plan_new(&job->memory, whole->fn, &target, job->arguments, &plan));
    uint64_t *key = NEW_ARRAY(&job->memory, uint64_t, plan.guards.count);
    for (uint32_t i = 0; i < plan.guards.count; i++)
        key[i] = plan.guards.items[i].holds;

    planned_launch *made = job->made = memo_entry_new(sizeof *made, key, plan.guards.count);
    if (!made)
        raise_status(AJ_ERR_MEMORY);
    made->plan = plan;
    made->parts = NEW_ARRAY(&job->memory, kernel_binary, plan.steps.count);
    for (uint32_t i = 0; i < plan.steps.count; i++) {
        made->parts[i] = (kernel_binary){.function = whole->function,
                                         .device = whole->device,
                                         .settings = whole->settings,
                                         .fn = plan.steps.items[i].fn,
                                         .part_of = made,
                                         .is_deferred = true};
        or_raise(binary_list_steps(&made->parts[i]));
    }
}

static aj_status compile_part(void *parts, uint32_t index)
{
    const kernel_binary *part = (const kernel_binary *)parts + index;
    for (uint32_t i = 0; i < part->steps.count; i++)
        TRY(binary_compile_step(part, &part->steps.items[i]));
    return AJ_OK;
}

static const ir_func *function_of_part(void *parts, uint32_t index)
{
    return ((const kernel_binary *)parts)[index].fn;
}

static aj_status add_plan(const kernel_binary *of, const ir_arguments *arguments, bool defers)
{
    planning job = {.whole = of, .arguments = arguments};
    aj_status status = attempt(make_plan, &job);
    planned_launch *made = job.made;
    if (!made) {
        arena_free(&job.memory);
        return status;
    }
    made->memory = job.memory;
    if (status == AJ_OK && !defers && made->plan.steps.count)
        status = run_side_by_side(made->plan.steps.count, false,
                                  (compile_tasks){compile_part, function_of_part}, made->parts);
    if (status == AJ_OK)
        memo_publish((memo *)&of->plans, made, planned_launch_clean);
    else
        memo_entry_free(made, planned_launch_clean);
    return status;
}

/* Also counts the plans. */
static aj_status find_plan(const kernel_binary *of, const ir_arguments *arguments, scratch *room,
                           const ir_bits **sizes, const planned_launch **out, uint32_t *count)
{
    *count = 0;
    for (const memo_entry *entry = of->plans.first; entry; entry = entry->next, ++*count) {
        const planned_launch *each = (const planned_launch *)entry;
        scratch_free(room);
        ir_bits *values = scratch_get(room, each->plan.sizes->insts.count * sizeof *values);
        if (!values)
            return AJ_ERR_MEMORY;
        if (loop_plan_fits(&each->plan, arguments, values)) {
            *sizes = values;
            *out = each;
            break;
        }
    }
    return AJ_OK;
}

aj_status planned_launch_get(const kernel_binary *of, const ir_arguments *arguments, bool defers,
                             scratch *room, const ir_bits **sizes, const planned_launch **out)
{
    uint32_t count = 0;
    *out = NULL;
    room->heap = NULL;
    TRY(find_plan(of, arguments, room, sizes, out, &count));
    if (!*out && count < MOST_PLANS) {
        TRY(add_plan(of, arguments, defers));
        TRY(find_plan(of, arguments, room, sizes, out, &count));
    }
    if (*out && !(*out)->plan.steps.count)
        *out = NULL;
    return AJ_OK;
}
