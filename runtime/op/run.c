/* From a function to its binary's launch, or to a step of the graph that is being captured. */
#include <string.h>

#include "runtime/device/profile.h"
#include "runtime/kernel/interpreted.h"
#include "runtime/kernel/side_by_side.h"
#include "runtime/op/capture.h"
#include "runtime/op/fusing.h"
#include "runtime/op/planned.h"
#include "runtime/op/staged.h"
#include "runtime/op/verified.h"

/* `step` is NULL for the interpreter. */
static aj_status execute(const kernel_binary *found, const binary_step *step,
                         const ir_arguments *arguments, const layout *const *roots)
{
    if (step)
        return found->device->backend->launch(step->code, arguments);
    if (found->checks_races)
        return run_checking_races(found->fn, found->device, arguments, roots);
    return run_interpreted(found->function->fn, found->rank, arguments);
}

OUT_OF_LINE static aj_status execute_timed(const kernel_binary *found, const binary_step *step,
                                           const ir_arguments *arguments,
                                           const layout *const *roots)
{
    const aj_kernel *kernel = found->function->prepared->typed->kernel;
    stopwatch timer;
    stopwatch_start_for(&timer,
                        kernel->module->is_own ? AJ_ACTIVITY_OWN_LAUNCH : AJ_ACTIVITY_LAUNCH,
                        found->device, found->is_fused ? found->fn : found->function->fn);
    timer.record.file = kernel->info->loc ? kernel->info->loc->file : NULL;
    timer.record.line = kernel->info->loc ? kernel->info->loc->line : 0;
    return stopwatch_stop(&timer, execute(found, step, arguments, roots));
}

static aj_status launch_now(const kernel_binary *found, const binary_step *step,
                            const ir_arguments *arguments, const layout *const *roots)
{
    for (uint32_t i = 0; found->is_deferred && i < found->steps.count; i++)
        TRY(binary_compile_step(found, &found->steps.items[i]));

    aj_kernel *kernel = found->function->prepared->typed->kernel;
    _Atomic(const kernel_binary *) *latest = &kernel->latest[function_is_adjoint(found->function)];
    if (atomic_load_explicit(latest, memory_order_relaxed) != found)
        atomic_store(latest, found);
    return is_profiling() ? execute_timed(found, step, arguments, roots)
                          : execute(found, step, arguments, roots);
}

typedef struct {
    const kernel_binary *binary;
    const binary_step *step;
    ir_arguments arguments;
    ir_array views[]; /* and then the parameters */
} captured_launch;

static aj_status run_captured(void *payload)
{
    const captured_launch *kept = payload;
    return launch_now(kept->binary, kept->step, &kept->arguments, NULL);
}

static size_t captured_bytes(const ir_func *fn)
{
    return sizeof(captured_launch) + fn->roots.count * sizeof(ir_array) +
           fn->params.count * sizeof(ir_bits);
}

static void keep_launch(captured_launch *kept, const ir_func *fn, captured_launch launch)
{
    *kept = launch;
    kept->arguments.roots =
        memcpy(kept->views, launch.arguments.roots, fn->roots.count * sizeof(ir_array));
    kept->arguments.params = memcpy(kept->views + fn->roots.count, launch.arguments.params,
                                    fn->params.count * sizeof(ir_bits));
}

static aj_status capture(const kernel_binary *found, const binary_step *step,
                         const ir_arguments *arguments)
{
    const ir_func *fn = step ? step->of.fn : found->function->fn;
    if (found->checks_races && !device_is_host(found->device))
        return fail(AJ_ERR_STATE, "a launch on a GPU with check_races cannot be captured");
    TRY(capture_keep_kernel(found->function->prepared->typed->kernel));

    captured_launch *kept = capture_step(found->device, run_captured, captured_bytes(fn));
    if (!kept)
        return AJ_ERR_MEMORY;
    keep_launch(kept, fn, (captured_launch){found, step, *arguments});
    return AJ_OK;
}

/* Replaces the steps from `*link` on that can run as one. */
static aj_status fuse_steps(graph_step **link, launch_group *group)
{
    group->count = group->root_count = group->param_count = 0;
    graph_step *after = *link;
    for (; after && after->task == run_captured; after = after->next) {
        const captured_launch *kept = (const captured_launch *)after->payload;
        if (!group_add(group, kept->binary, &kept->arguments))
            break;
    }
    if (group->count < 2)
        return AJ_OK;

    captured_launch launch;
    TRY(group_launch(group, &launch.binary, &launch.arguments));
    if (launch.binary->steps.count > 1)
        return AJ_OK;
    launch.step = launch.binary->steps.items;
    graph_step *fused = mem_alloc(sizeof *fused + captured_bytes(launch.binary->fn));
    if (!fused)
        return AJ_ERR_MEMORY;
    *fused = (graph_step){.next = after, .queued_on = (*link)->queued_on, .task = run_captured};
    keep_launch((captured_launch *)fused->payload, launch.binary->fn, launch);
    while (*link != after) {
        graph_step *replaced = *link;
        *link = replaced->next;
        mem_free(replaced);
    }
    *link = fused;
    return AJ_OK;
}

aj_status capture_fuse(aj_graph *graph)
{
    launch_group *group = mem_alloc(sizeof *group);
    aj_status status = group ? AJ_OK : AJ_ERR_MEMORY;
    for (graph_step **link = &graph->first; *link && status == AJ_OK; link = &(*link)->next) {
        status = fuse_steps(link, group);
        graph->last = *link;
    }
    mem_free(group);
    return status;
}

/* One launch for each step that is not compiled yet. */
typedef struct {
    arena memory;
    const aj_graph *graph;
    LIST(const captured_launch *) launches;
} deferred_launches;

static void list_deferred(deferred_launches *list, const aj_graph *graph)
{
    for (const graph_step *each = graph->first; each; each = each->next) {
        const captured_launch *kept = (const captured_launch *)each->payload;
        if (each->task != run_captured || !kept->step || kept->step->code)
            continue;
        uint32_t i = 0;
        while (i < list->launches.count && list->launches.items[i]->step != kept->step)
            i++;
        if (i == list->launches.count)
            PUSH(&list->memory, &list->launches, kept);
    }
    for (const graph_link *link = graph->children.first; link; link = link->next)
        list_deferred(list, link->item);
}

static void find_deferred(void *context)
{
    deferred_launches *list = context;
    list_deferred(list, list->graph);
}

static aj_status compile_captured(void *launches, uint32_t index)
{
    const captured_launch *kept = ((const captured_launch **)launches)[index];
    TRY(binary_compile_step(kept->binary, kept->step));
    return kept->binary->device->backend->prepare(kept->step->code, &kept->arguments);
}

static const ir_func *captured_function(void *launches, uint32_t index)
{
    return ((const captured_launch **)launches)[index]->step->of.fn;
}

aj_status capture_compile(const aj_graph *graph)
{
    deferred_launches list = {.graph = graph};
    aj_status status = attempt(find_deferred, &list);
    if (status == AJ_OK && list.launches.count)
        status = run_side_by_side(list.launches.count, false,
                                  (compile_tasks){compile_captured, captured_function},
                                  (void *)list.launches.items);
    arena_free(&list.memory);
    return status;
}

aj_status binary_launch_step(const kernel_binary *found, const binary_step *step,
                             const ir_arguments *arguments)
{
    if (capture_current())
        return capture(found, step, arguments);
    return launch_now(found, step, arguments, NULL);
}

static aj_status binary_launch(const kernel_binary *found, const ir_arguments *arguments,
                               const layout *const *roots)
{
    if (found->can_plan) {
        bool launched = false;
        aj_status status = launch_planned(found, arguments, binary_launch, &launched);
        if (status != AJ_OK || launched)
            return status;
    }
    if (found->steps.count > 1)
        return launch_staged(found, arguments);
    if (capture_current())
        return capture(found, found->steps.items, arguments);
    return launch_now(found, found->steps.items, arguments, roots);
}

/* --------------------------------------------------------------------------------------- fusing */

static _Thread_local launch_group *held_back;

void fusing_begin(launch_group *group)
{
    held_back = group;
    group->zero_count = 0;
}

void fusing_expect_zeros(const void *data)
{
    if (held_back && held_back->zero_count < GROUP_MOST_ZEROS)
        held_back->zeros[held_back->zero_count++] = data;
}

aj_status fusing_end(void)
{
    launch_group *group = held_back;
    held_back = NULL;
    if (!group || !group->count)
        return AJ_OK;
    const kernel_binary *found = NULL;
    ir_arguments arguments;
    aj_status status = group_launch(group, &found, &arguments);
    if (status == AJ_OK)
        status = binary_launch(found, &arguments, NULL);
    group->count = group->root_count = group->param_count = 0;
    return status;
}

static aj_status hold_back(const kernel_binary *found, const ir_arguments *arguments,
                           const layout *const *roots)
{
    launch_group *group = held_back;
    if (group_add(group, found, arguments)) {
        group->zero_count = 0;
        return AJ_OK;
    }

    /* A launch may call the user back, whose own launches must not be held. */
    aj_status status = fusing_end();
    if (status == AJ_OK && !group_add(group, found, arguments))
        status = binary_launch(found, arguments, roots);
    group->zero_count = 0;
    held_back = group;
    return status;
}

aj_status function_run(kernel_function *code, const launch_spec *spec, const layout *const *roots)
{
    const tangent_mode *tangents = tangent_current();
    if (tangents)
        return tangents->run(code, spec, roots);
    if (spec->observer)
        return spec->observer->run(spec->observer, code, spec, roots);
    aj_status status = function_dispatch(code, spec, roots, capture_current() != NULL,
                                         held_back ? hold_back : binary_launch);
    return spec->settings.of[OPTION_VERIFY_FP] ? verified_launch_finish(code, spec, status)
                                               : status;
}

aj_status function_expect(kernel_function *code, const launch_spec *spec,
                          const layout *const *roots, bool optional, build_queue *queue)
{
    if (spec->observer || tangent_current())
        return AJ_OK;
    queue->defers = capture_current() != NULL;
    return function_request(code, spec, roots, optional, queue);
}
