#include "runtime/kernel/module.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "runtime/kernel/bundle/format.h"
#include "runtime/kernel/bundle/load.h"
#include "runtime/kernel/imports.h"
#include "runtime/kernel/specialise.h"
#include "support/abi.h"
#include "support/memory.h"
#include "support/suggest.h"

enum {
    READ_CHUNK = 64 << 10,
    LARGEST_FILE = 256 << 20,
    LARGEST_BUNDLE = 1 << 30
};

void aj_module_release(aj_module *module)
{
    while (module && --module->references == 0) {
        aj_module *parent = module->parent;
        for (uint32_t i = 0; i < module->kernel_count + module->hidden_count; i++)
            typed_kernels_free(&module->kernels[i]);
        if (module->program)
            program_free(module->program);
        bundle_free(module->bundle);
        mem_free(module->kernels);
        mem_free(module->name);
        mem_free(module);
        module = parent;
    }
}

aj_status kernel_set_up(aj_kernel *kernel, aj_module *module, const program *parsed,
                        const kernel_info *info)
{
    kernel->program = parsed;
    kernel->module = module;
    kernel->info = info;
    kernel->options.outer = &module->options;
    for (uint32_t i = 0; i < info->param_count; i++)
        kernel->generic_count += !info->params[i].type;
    for (uint32_t i = 0; i < info->option_count; i++) {
        const kernel_option *set = &info->options[i];
        if (options_set(&kernel->options, set->name, set->value, set->loc) != AJ_OK)
            return AJ_ERR_SOURCE;
    }
    return AJ_OK;
}

/* Or a bundle that was cut to nothing would pass for a source with no kernels. */
static bool is_named_as_bundle(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && strcmp(suffix, ".ajb") == 0;
}

static aj_status parse_into(aj_module *module, const char *source, size_t length)
{
    blob bytes = {(void *)source, length};
    if (format_is_bundle(bytes) || (!length && is_named_as_bundle(module->name)))
        return bundle_load_into(module, bytes);
    TRY(program_parse(module->name, source, length, &module->program));
    uint32_t count = program_kernel_count(module->program);
    module->kernels = mem_alloc(count * sizeof *module->kernels);
    if (!module->kernels)
        return AJ_ERR_MEMORY;
    module->kernel_count = count;
    for (uint32_t i = 0; i < count; i++)
        TRY(kernel_set_up(&module->kernels[i], module, module->program,
                          program_kernel(module->program, i)));
    return AJ_OK;
}

static aj_status module_new(const char *name, const char *source, size_t length, aj_module **out)
{
    TRY(options_start());
    aj_module *module = mem_alloc(sizeof *module);
    if (!module)
        return AJ_ERR_MEMORY;
    module->references = 1;
    module->name = mem_strdup(name);

    aj_status status = module->name ? AJ_OK : AJ_ERR_MEMORY;
    if (status == AJ_OK && source)
        status = parse_into(module, source, length);
    if (status == AJ_OK)
        *out = module;
    else
        aj_module_release(module);
    return status;
}

aj_status aj_module_create(const char *name, const char *source, aj_module **out)
{
    REQUIRE_OUT(out);
    REQUIRE(name);
    return module_new(name, source, source ? strlen(source) : 0, out);
}

aj_status aj_module_read(const char *name, const void *bytes, size_t size, aj_module **out)
{
    REQUIRE_OUT(out);
    REQUIRE(name);
    REQUIRE(bytes);
    return module_new(name, bytes, size, out);
}

static aj_status cannot_read(const char *path)
{
    char reason[128];
    return fail(AJ_ERR_NOT_FOUND, "cannot read '%s': %s", path,
                strerror_r(errno, reason, sizeof reason));
}

/* Reads in chunks, since the file may be a pipe. The caller frees `*source`, even on failure. */
static aj_status read_all(FILE *file, const char *path, char **source, size_t *length)
{
    for (size_t capacity = READ_CHUNK; capacity <= LARGEST_BUNDLE; capacity *= 2) {
        if (capacity > LARGEST_FILE && !format_is_bundle((blob){*source, *length}))
            break;
        char *larger = mem_resize(*source, capacity);
        if (!larger)
            return AJ_ERR_MEMORY;
        *source = larger;
        *length += fread(larger + *length, 1, capacity - *length, file);
        if (*length < capacity) {
            larger[*length] = '\0';
            return ferror(file) ? cannot_read(path) : AJ_OK;
        }
    }
    return fail(AJ_ERR_SOURCE, "'%s' is too large to be kernel IR or a bundle", path);
}

typedef struct {
    arena memory;
    const char *path;
    const char *source;
    size_t length;
} loaded_file;

static void add_imports(void *context)
{
    loaded_file *file = context;
    const char *joined = imports_join(&file->memory, file->path, file->source, file->length);
    if (joined) {
        file->source = joined;
        file->length = strlen(joined);
    }
}

static aj_status module_of_file(const char *path, char *bytes, size_t length, aj_module **out)
{
    loaded_file file = {.path = path, .source = bytes, .length = length};
    aj_status status =
        format_is_bundle((blob){bytes, length}) ? AJ_OK : attempt(add_imports, &file);
    if (status == AJ_OK)
        status = module_new(path, file.source, file.length, out);
    arena_free(&file.memory);
    return status;
}

aj_status aj_module_load(const char *path, aj_module **out)
{
    REQUIRE_OUT(out);
    REQUIRE(path);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return cannot_read(path);

    char *source = NULL;
    size_t length = 0;
    aj_status status = read_all(file, path, &source, &length);
    (void)fclose(file);
    if (status == AJ_OK)
        status = module_of_file(path, source, length, out);
    mem_free(source);
    return status;
}

const char *aj_module_kernel_at(const aj_module *module, size_t index)
{
    return module && index < module->kernel_count ? module->kernels[index].info->name : NULL;
}

aj_module *aj_module_retain(aj_module *module)
{
    if (module)
        module->references++;
    return module;
}

aj_status aj_module_get_type(aj_module *module, const char *name, const char **out)
{
    REQUIRE_OUT(out);
    REQUIRE(module);
    REQUIRE(name);
    const type *found = NULL;
    aj_status status =
        module->program ? program_type(module->program, name, &found) : type_parse(name, &found);
    for (uint32_t i = 0; !module->program && !found && i < module->kernel_count; i++)
        status = program_type(module->kernels[i].program, name, &found);
    if (status == AJ_OK && found)
        *out = found->spelling;
    return status;
}

aj_kernel *aj_kernel_retain(aj_kernel *kernel)
{
    if (kernel)
        kernel->module->references++;
    return kernel;
}

void aj_kernel_release(aj_kernel *kernel)
{
    if (kernel)
        aj_module_release(kernel->module);
}

aj_status aj_module_get_kernel(aj_module *module, const char *name, aj_kernel **out)
{
    REQUIRE_OUT(out);
    REQUIRE(module);
    REQUIRE(name);
    for (uint32_t i = 0; i < module->kernel_count; i++) {
        if (strcmp(name, module->kernels[i].info->name) == 0) {
            *out = aj_kernel_retain(&module->kernels[i]);
            return AJ_OK;
        }
    }

    suggestion search = {.wanted = name};
    for (uint32_t i = 0; i < module->kernel_count; i++)
        suggestion_offer(&search, module->kernels[i].info->name);
    if (search.best)
        return fail(AJ_ERR_NOT_FOUND, "module '%s' has no kernel '%s'; did you mean '%s'?",
                    module->name, name, search.best);
    return fail(AJ_ERR_NOT_FOUND, "module '%s' has no kernel '%s'", module->name, name);
}

aj_status aj_kernel_create(aj_module *module, const char *source, aj_kernel **out)
{
    REQUIRE_OUT(out);
    REQUIRE(module);
    REQUIRE(source);
    aj_module *own = NULL;
    TRY(module_new(module->name, source, strlen(source), &own));
    uint32_t count = own->kernel_count;
    if (count != 1) {
        aj_module_release(own);
        return fail(AJ_ERR_SOURCE, "aj_kernel_create needs a source with one kernel, not %u",
                    count);
    }
    module->references++;
    own->parent = module;
    own->options.outer = &module->options;
    *out = &own->kernels[0];
    return AJ_OK;
}

const char *aj_kernel_param_at(const aj_kernel *kernel, size_t index, const char **spelling)
{
    const kernel_param *param = NULL;
    if (kernel && index < kernel->info->param_count)
        param = &kernel->info->params[index];
    if (spelling)
        *spelling = param && param->type ? param->type->spelling : NULL;
    return param ? param->name : NULL;
}

aj_status aj_kernel_check(aj_kernel *kernel)
{
    REQUIRE(kernel);
    typed_kernel *lowered = NULL;
    if (kernel->generic_count)
        return AJ_OK;
    TRY(typed_kernel_get(kernel, NULL, &lowered));
    return typed_kernel_in_usual_blocks(&lowered);
}

aj_status aj_module_set_option(aj_module *module, const char *name, int64_t value)
{
    REQUIRE(module);
    return options_set(&module->options, name, value, NULL);
}

aj_status aj_kernel_set_option(aj_kernel *kernel, const char *name, int64_t value)
{
    REQUIRE(kernel);
    return options_set(&kernel->options, name, value, NULL);
}

aj_status aj_module_get_option(aj_module *module, const char *name, int64_t *out)
{
    REQUIRE(module);
    REQUIRE(out);
    return options_get(&module->options, name, out);
}

aj_status aj_kernel_get_option(aj_kernel *kernel, const char *name, int64_t *out)
{
    REQUIRE(kernel);
    REQUIRE(out);
    return options_get(&kernel->options, name, out);
}
