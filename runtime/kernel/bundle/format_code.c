/* The outer parts of a bundle's code: prepared kernels and derivations. */
#include "runtime/kernel/bundle/format.h"

enum {
    MOST_ITEMS = 1 << 20
};

static void pass_activity(archive *file, stored_derivation *derived, const ir_func *fn)
{
    derived->cut = archive_flag(file, derived->cut);
    derived->facts = archive_items(file, derived->facts, fn->roots.count, sizeof(ir_facts));
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        ir_facts *facts = &derived->facts[i];
        facts->differentiated = archive_flag(file, facts->differentiated);
        facts->self_overlaps = archive_flag(file, facts->self_overlaps);
        facts->stores_meet = archive_flag(file, facts->stores_meet);
        facts->alias = archive_index(file, facts->alias, i + 1);
    }
    derived->params = archive_items(file, derived->params, fn->params.count, sizeof(bool));
    for (uint32_t i = 0; i < fn->params.count; i++)
        derived->params[i] = archive_flag(file, derived->params[i]);
}

/* The functions of a derivation share one list of roots, which starts with the kernel's. */
static void require_fit(const archive *file, const ir_func *fn, const ir_func *primal,
                        const ir_func *first)
{
    bool fits = fn->params.count == primal->params.count &&
                fn->roots.count >= primal->roots.count && fn->roots.count == first->roots.count;
    for (uint32_t i = 0; fits && i < fn->params.count; i++)
        fits = same_param(&fn->params.items[i], &primal->params.items[i]);
    for (uint32_t i = 0; fits && i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        if (i < primal->roots.count)
            fits = same_root(root, &primal->roots.items[i]);
        else
            fits = same_root(root, &first->roots.items[i]) && root->role != IR_ROOT_ARGUMENT &&
                   (root->source < primal->roots.count || root->source == 0);
    }
    archive_require(file, fits, "an adjoint does not fit its kernel");
}

static void pass_derivation(archive *file, stored_derivation *derived, const ir_func *primal,
                            bool on_gpu)
{
    pass_activity(file, derived, primal);
    const ir_func *first = NULL;
    derived->records = archive_flag(file, derived->records);
    if (derived->records) {
        format_pass_function(file, &derived->recording, primal->name, on_gpu);
        first = derived->recording.fn;
        require_fit(file, first, primal, first);
        derived->log_size = format_pass_log_size(file, derived->log_size, primal);
    }
    ARCHIVE_LIST(file, &derived->stages, MAX_ADJOINT_STAGES);
    for (uint32_t i = 0; i < derived->stages.count; i++) {
        stored_function *stage = &derived->stages.items[i];
        format_pass_function(file, stage, primal->name, on_gpu);
        first = first ? first : stage->fn;
        require_fit(file, stage->fn, primal, first);
        archive_require(file, stage->reads, "an adjoint does not say what it reads");
    }
}

static void pass_prepared(archive *file, stored_prepared *code, const char *name,
                          const target_list *targets)
{
    code->target = archive_index(file, code->target, targets->count);
    bool on_gpu = !targets->items[code->target].level;
    ARCHIVE_LIST(file, &code->types, MOST_ITEMS);
    for (uint32_t i = 0; i < code->types.count; i++)
        code->types.items[i] = format_pass_type(file, code->types.items[i]);
    format_pass_function(file, &code->primal, name, on_gpu);
    ARCHIVE_LIST(file, &code->derivations, MOST_ITEMS);
    for (uint32_t i = 0; i < code->derivations.count; i++)
        pass_derivation(file, &code->derivations.items[i], code->primal.fn, on_gpu);
}

void format_pass_code(archive *file, bundle *contents)
{
    for (uint32_t k = 0; k < contents->kernels.count; k++) {
        stored_kernel *kernel = &contents->kernels.items[k];
        int64_t *values = kernel->compiled_with.of;
        for (option which = 0; which < OPTION_COUNT; which++)
            values[which] = archive_signed(file, values[which], INT64_MIN, INT64_MAX);

        ARCHIVE_LIST(file, &kernel->prepared_kernels, MOST_ITEMS);
        for (uint32_t i = 0; i < kernel->prepared_kernels.count; i++)
            pass_prepared(file, &kernel->prepared_kernels.items[i], kernel->name,
                          &contents->targets);
    }
}
