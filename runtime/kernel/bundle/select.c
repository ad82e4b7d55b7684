#include "runtime/kernel/bundle/select.h"

#include "codegen/passes/bounds.h"
#include "runtime/kernel/bundle/load.h"
#include "runtime/kernel/bundle/options.h"
#include "support/log.h"

/* ----------------------------------------------------------------------------- prepared kernels */

/* Whether launches bind their arguments as the stored binaries expect. */
static bool fits(const stored_prepared *held, const typed_kernel *of)
{
    const ir_func *now = of->lowered;
    const ir_func *then = held->primal.fn;
    bool same = held->types.count == of->kernel->info->param_count &&
                now->roots.count == then->roots.count && now->params.count == then->params.count;
    same = same && now->block.threads == then->block.threads &&
           now->block.lane_axis == then->block.lane_axis &&
           now->block.flat_rank == then->block.flat_rank;
    for (uint32_t i = 0; same && i < held->types.count; i++)
        same = held->types.items[i] == of->types[i];
    for (uint32_t i = 0; same && i < now->params.count; i++)
        same = same_param(&now->params.items[i], &then->params.items[i]);
    for (uint32_t i = 0; same && i < now->roots.count; i++)
        same = same_root(&now->roots.items[i], &then->roots.items[i]);
    return same;
}

const stored_prepared **stored_prepared_of(arena *memory, const typed_kernel *of)
{
    const stored_kernel *kernel = of->kernel->stored;
    uint32_t targets = of->kernel->module->bundle->targets.count;
    const stored_prepared **prepared_kernels = NEW_ARRAY(memory, const stored_prepared *, targets);
    for (uint32_t i = 0; i < kernel->prepared_kernels.count; i++) {
        const stored_prepared *held = &kernel->prepared_kernels.items[i];
        if (fits(held, of))
            prepared_kernels[held->target] = held;
    }
    return prepared_kernels;
}

const stored_prepared *stored_prepared_for(const typed_kernel *of, const aj_device *device,
                                           const settings *in_effect)
{
    int target = targets_choose(&of->kernel->module->bundle->targets, device);
    if (target == NO_TARGET || stored_options_misfit(of->kernel->stored, in_effect) != OPTION_COUNT)
        return NULL;
    return of->stored[target];
}

static void adopt_function(kernel_function *code, const stored_function *held)
{
    code->stored = held;
    code->test = held->test;
}

/* The function stays whole, for what else is made from it. */
void stored_adopt_primal(prepared_kernel *made)
{
    adopt_function(&made->primal, &made->stored->primal);
}

/* ---------------------------------------------------------------------------------- derivations */

static bool covers(const stored_derivation *held, const activity *wanted, const ir_func *fn)
{
    bool enough = held->cut == wanted->cut;
    for (uint32_t i = 0; enough && i < fn->roots.count; i++) {
        const ir_facts *have = &held->facts[i];
        const ir_facts *need = &wanted->facts[i];
        enough = have->differentiated >= need->differentiated &&
                 have->self_overlaps >= need->self_overlaps &&
                 have->stores_meet >= need->stores_meet &&
                 have->alias == held->facts[need->alias].alias;
    }
    for (uint32_t i = 0; enough && wanted->params && i < fn->params.count; i++)
        enough = held->params[i] >= wanted->params[i];
    return enough;
}

const stored_derivation *stored_cover(const stored_prepared *held, const activity *wanted)
{
    for (uint32_t i = 0; i < held->derivations.count; i++) {
        if (covers(&held->derivations.items[i], wanted, held->primal.fn))
            return &held->derivations.items[i];
    }
    return NULL;
}

/* The new derivation decides what is refused, and which arrays carry gradient. A stored
 * adjoint that differentiates more gets arrays of zeros for the gradients that nobody wants. */
void stored_adopt_derivation(derivation *made, prepared_kernel *of)
{
    arena *memory = &made->entry.memory;
    derivative *result = &made->result;
    if (result->refusal || !result->stage_count)
        return;
    const stored_derivation *held = stored_cover(of->stored, &made->activity);
    if (!held)
        return;

    *result = (derivative){.carries_gradient = result->carries_gradient};
    made->signature = of->fn;
    made->recording = (kernel_function){0};
    if (held->records) {
        made->signature = result->recording = held->recording.fn;
        result->log_size = held->log_size;
        function_init(&made->recording, memory, held->recording.fn, of, made);
        adopt_function(&made->recording, &held->recording);
    }
    for (; result->stage_count < held->stages.count; result->stage_count++) {
        uint32_t i = result->stage_count;
        const stored_function *stage = &held->stages.items[i];
        made->signature = result->stages[i] = stage->fn;
        made->reads[i] = stage->reads;
        function_init(&made->stages[i], memory, stage->fn, of, made);
        adopt_function(&made->stages[i], stage);
    }
}

/* ------------------------------------------------------------------------------------- variants */

static bool allows_root(const stored_variant *held, const ir_func *fn, const ir_facts *facts,
                        uint32_t root)
{
    const ir_root *roots = fn->roots.items;
    const ir_root *compiled = held->steps.items[0].of.fn->roots.items;
    const ir_facts *assumed = &compiled[root].facts;
    if (facts[root].wide && !assumed->wide)
        return false;
    if (!roots[root].usage)
        return true;
    for (uint32_t i = 0; i < root; i++) {
        if (roots[i].usage && facts[i].alias == facts[root].alias &&
            compiled[i].facts.alias != assumed->alias)
            return false;
    }
    return facts[root].contiguous >= assumed->contiguous &&
           facts[root].self_overlaps <= assumed->self_overlaps;
}

static const stored_variant *choose_variant(const kernel_binary *wanted)
{
    const stored_function *code = wanted->function->stored;
    bool all_proven = wanted->proven == range_test_all(code->test);
    for (uint32_t i = 0; i < code->variants.count; i++) {
        const stored_variant *held = &code->variants.items[i];
        bool allows = held->rank >= wanted->rank && held->all_proven <= all_proven;
        for (uint32_t root = 0; allows && root < code->fn->roots.count; root++)
            allows = allows_root(held, code->fn, wanted->facts, root);
        if (allows)
            return held;
    }
    return NULL;
}

static void load_variant(void *context)
{
    kernel_binary *made = context;
    const stored_function *code = made->function->stored;
    const stored_variant *held = choose_variant(made);
    if (!held)
        raise_error(AJ_ERR_ARGUMENT,
                    "kernel '%s' has native code, which needs the elements of its arrays side by "
                    "side; pass a contiguous copy",
                    code->fn->name);

    for (uint32_t i = 0; i < held->steps.count; i++) {
        const stored_step *step = &held->steps.items[i];
        ir_func *fn = outline_expand(&made->entry.memory, step->of.fn, &step->code);
        if (step->of.over == IR_NO_ROOT)
            fn->rank = made->rank;
        PUSH(&made->entry.memory, &made->steps, ((binary_step){step->of, NULL}));
        made->steps.items[i].of.fn = fn;
        executable *adopted = NULL;
        or_raise(made->device->backend->adopt(made->device, fn, step->binaries.items,
                                              step->binaries.count, &adopted));
        made->steps.items[i].code = adopted;
    }

    const prepared_kernel *of = made->function->prepared;
    const aj_module *module = of->typed->kernel->module;
    log_message(AJ_LOG_INFO, "loaded %s from bundle '%s': %s, variant %u of %u", code->fn->name,
                module->name, module->bundle->targets.items[of->stored->target].name,
                (unsigned)(held - code->variants.items) + 1, code->variants.count);
}

aj_status stored_build(kernel_binary *made)
{
    return attempt(load_variant, made);
}

static targets_text explain_miss(const kernel_binary *made)
{
    const typed_kernel *of = made->function->prepared->typed;
    const aj_module *module = of->kernel->module;
    int target = targets_choose(&module->bundle->targets, made->device);
    if (target == NO_TARGET)
        return bundle_explain_device(module, made->device);

    targets_text why = {""};
    option misfit = stored_options_misfit(of->kernel->stored, &made->settings);
    targets_text_add(&why, "bundle '%s' has no binary of kernel '%s' ", module->name,
                     of->kernel->info->name);
    if (!of->stored[target])
        targets_text_add(&why, "for these types");
    else if (misfit != OPTION_COUNT)
        targets_text_add(&why, "with %s=%d", aj_option_at(misfit), (int)made->settings.of[misfit]);
    else
        targets_text_add(&why, "for this kind of launch");
    return why;
}

static aj_status explain_age(const aj_module *module, aj_status status)
{
    if (status == AJ_ERR_COMPILER)
        return fail(status, "%s, on a machine with a compiler. Here, %s",
                    bundle_explain_age(module).text, aj_last_error());
    if (status == AJ_OK && !atomic_exchange(&module->bundle->warned, true))
        log_message(AJ_LOG_WARNING, "%s", bundle_explain_age(module).text);
    return status;
}

aj_status stored_explain_miss(const kernel_binary *made, aj_status status)
{
    aj_module *module = made->function->prepared->typed->kernel->module;
    if (!module->bundle->is_current)
        return explain_age(module, status);
    if (status == AJ_ERR_COMPILER)
        return fail(status, "%s; and from its source, %s", explain_miss(made).text,
                    aj_last_error());
    if (status == AJ_OK)
        log_message(AJ_LOG_WARNING, "%s; so it was compiled from its source",
                    explain_miss(made).text);
    return status;
}

aj_status stored_require_instructions(const kernel_function *code, const char *purpose)
{
    if (!code->stored || !code->derivation)
        return AJ_OK;
    const aj_kernel *kernel = code->prepared->typed->kernel;
    return fail(AJ_ERR_UNSUPPORTED,
                "%s needs more than bundle '%s' holds of the adjoint of kernel '%s'; load the "
                "kernel from its source",
                purpose, kernel->module->name, kernel->info->name);
}
