#include "runtime/kernel/bundle/load.h"

#include <string.h>

#include "runtime/kernel/bundle/format.h"
#include "runtime/kernel/bundle/options.h"
#include "support/abi.h"
#include "support/memory.h"

/* A module that is kept for the runtime's own kernels in it. */
typedef struct supplier {
    aj_module *module;
    struct supplier *next;
} supplier;

static supplier *_Atomic suppliers;

void bundle_free(bundle *contents)
{
    if (!contents)
        return;
    for (uint32_t i = 0; contents->sources.items && i < contents->sources.count; i++)
        program_free(contents->sources.items[i].parsed);
    arena_free(&contents->memory);
    mem_free(contents);
}

static aj_status restore_kernel(aj_kernel *kernel, aj_module *module, const stored_kernel *held)
{
    stored_source *source = &module->bundle->sources.items[held->source];
    if (!source->parsed)
        TRY(program_parse(source->file, source->text, strlen(source->text), &source->parsed));
    for (uint32_t i = 0; i < program_kernel_count(source->parsed); i++) {
        const kernel_info *info = program_kernel(source->parsed, i);
        if (strcmp(info->name, held->name) != 0)
            continue;
        TRY(kernel_set_up(kernel, module, source->parsed, info));
        kernel->stored = held;
        return stored_options_restore(kernel);
    }
    return fail(AJ_ERR_SOURCE, "bundle '%s' is not valid: its source lacks kernel '%s'",
                module->name, held->name);
}

/* One module for each set of targets is enough. */
static aj_status offer_own_kernels(aj_module *module)
{
    targets_text targets = spell_targets(&module->bundle->targets);
    for (const supplier *known = suppliers; known; known = known->next) {
        if (strcmp(targets.text, spell_targets(&known->module->bundle->targets).text) == 0)
            return AJ_OK;
    }
    supplier *added = mem_alloc(sizeof *added);
    if (!added)
        return AJ_ERR_MEMORY;
    module->references++;
    *added = (supplier){module, suppliers};
    while (!atomic_compare_exchange_weak(&suppliers, &added->next, added))
        continue;
    return AJ_OK;
}

aj_status bundle_load_into(aj_module *module, blob bytes)
{
    bundle *contents = module->bundle = mem_alloc(sizeof *contents);
    if (!contents)
        return AJ_ERR_MEMORY;
    TRY(format_read(module->name, bytes, contents));
    module->kernels = mem_alloc(contents->kernels.count * sizeof *module->kernels);
    if (!module->kernels)
        return AJ_ERR_MEMORY;

    for (uint32_t i = 0; i < contents->kernels.count; i++) {
        const stored_kernel *held = &contents->kernels.items[i];
        if (held->own && !contents->is_current)
            break;
        if (held->own || module->hidden_count)
            module->hidden_count++;
        else
            module->kernel_count++;
        TRY(restore_kernel(&module->kernels[i], module, held));
    }
    return module->hidden_count ? offer_own_kernels(module) : AJ_OK;
}

bool bundle_is_loaded_for(const aj_device *gpu)
{
    const supplier *known = suppliers;
    while (known && targets_choose(&known->module->bundle->targets, gpu) == NO_TARGET)
        known = known->next;
    return known != NULL;
}

aj_kernel *bundle_own_kernel(const char *name, const aj_device *device)
{
    for (const supplier *known = suppliers; known && !device_is_host(device); known = known->next) {
        aj_module *module = known->module;
        if (targets_choose(&module->bundle->targets, device) == NO_TARGET)
            continue;
        for (uint32_t i = 0; i < module->hidden_count; i++) {
            aj_kernel *kernel = &module->kernels[module->kernel_count + i];
            if (strcmp(name, kernel->info->name) == 0)
                return kernel;
        }
    }
    return NULL;
}

targets_text bundle_explain_device(const aj_module *module, const aj_device *device)
{
    targets_text why = {""};
    targets_text_add(&why, "bundle '%s' holds code for %s, but %s needs %s", module->name,
                     spell_targets(&module->bundle->targets).text, device->name,
                     spell_needs(device).text);
    return why;
}

/* As one word for a shell. */
static void add_quoted(targets_text *out, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "_-+./";
    const char *quote = word[strspn(word, plain)] ? "'" : "";
    targets_text_add(out, "%s", quote);
    for (; *word; word++) {
        if (*word == '\'')
            targets_text_add(out, "'\\''");
        else
            targets_text_add(out, "%c", *word);
    }
    targets_text_add(out, "%s", quote);
}

targets_text bundle_explain_age(const aj_module *module)
{
    targets_text why = {""};
    targets_text_add(&why,
                     "bundle '%s' is out of date: another version of adjit (%s) made it, so its "
                     "kernels are compiled from its source; renew it with `adjit compile ",
                     module->name, module->bundle->release);
    add_quoted(&why, module->name);
    targets_text_add(&why, "`");
    return why;
}

const char *aj_bundle_target_at(const aj_module *module, size_t index)
{
    if (!module || !module->bundle || index >= module->bundle->targets.count)
        return NULL;
    return module->bundle->targets.items[index].name;
}

aj_status aj_bundle_target_for(const aj_module *module, aj_device *device, const char **out)
{
    REQUIRE_OUT(out);
    REQUIRE(module);
    REQUIRE(device);
    if (!module->bundle)
        return fail(AJ_ERR_ARGUMENT, "module '%s' is not a bundle", module->name);
    if (!module->bundle->is_current)
        return fail(AJ_ERR_UNSUPPORTED, "%s", bundle_explain_age(module).text);
    int target = targets_choose(&module->bundle->targets, device);
    if (target == NO_TARGET)
        return fail(AJ_ERR_UNSUPPORTED, "%s", bundle_explain_device(module, device).text);
    *out = module->bundle->targets.items[target].name;
    return AJ_OK;
}
