/* From a function to its binary's launch, or to a step of the graph that is being captured. */
#include <string.h>

#include "runtime/device/profile.h"
#include "runtime/kernel/interpreted.h"
#include "runtime/op/capture.h"
#include "runtime/op/staged.h"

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

static aj_status launch_now(const kernel_binary *found, const binary_step *step,
                            const ir_arguments *arguments, const layout *const *roots)
{
    aj_kernel *kernel = found->function->prepared->typed->kernel;
    _Atomic(const kernel_binary *) *latest = &kernel->latest[function_is_adjoint(found->function)];
    if (atomic_load_explicit(latest, memory_order_relaxed) != found)
        atomic_store(latest, found);
    if (!is_profiling())
        return execute(found, step, arguments, roots);

    stopwatch timer;
    stopwatch_start_for(&timer,
                        kernel->module->is_own ? AJ_ACTIVITY_OWN_LAUNCH : AJ_ACTIVITY_LAUNCH,
                        found->device, found->function->fn);
    return stopwatch_stop(&timer, execute(found, step, arguments, roots));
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

static aj_status capture(const kernel_binary *found, const binary_step *step,
                         const ir_arguments *arguments)
{
    const ir_func *fn = step ? step->of.fn : found->function->fn;
    if (found->checks_races && !device_is_host(found->device))
        return fail(AJ_ERR_STATE, "a launch on a GPU with check_races cannot be captured");
    TRY(capture_keep_kernel(found->function->prepared->typed->kernel));

    size_t view_bytes = fn->roots.count * sizeof(ir_array);
    size_t param_bytes = fn->params.count * sizeof(ir_bits);
    captured_launch *kept =
        capture_step(found->device, run_captured, sizeof *kept + view_bytes + param_bytes);
    if (!kept)
        return AJ_ERR_MEMORY;
    *kept = (captured_launch){found, step, *arguments};
    kept->arguments.roots = memcpy(kept->views, arguments->roots, view_bytes);
    kept->arguments.params = memcpy(kept->views + fn->roots.count, arguments->params, param_bytes);
    return AJ_OK;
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
    if (found->steps.count > 1)
        return launch_staged(found, arguments);
    if (capture_current())
        return capture(found, found->steps.items, arguments);
    return launch_now(found, found->steps.items, arguments, roots);
}

aj_status function_run(kernel_function *code, const launch_spec *spec, const layout *const *roots)
{
    const tangent_mode *tangents = tangent_current();
    if (tangents)
        return tangents->run(code, spec, roots);
    if (spec->observer)
        return spec->observer->run(spec->observer, code, spec, roots);
    return function_dispatch(code, spec, roots, binary_launch);
}

aj_status function_expect(kernel_function *code, const launch_spec *spec,
                          const layout *const *roots, bool optional, build_queue *queue)
{
    if (spec->observer || tangent_current())
        return AJ_OK;
    return function_request(code, spec, roots, optional, queue);
}
