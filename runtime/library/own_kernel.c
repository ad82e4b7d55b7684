#include "runtime/library/own_kernel.h"

#include <string.h>

#include "runtime/kernel/module.h"
#include "support/embedded.h"
#include "support/memory.h"

typedef struct loaded_file {
    const embedded_file *file;
    aj_module *module;
    struct loaded_file *next;
} loaded_file;

#define BIT(option) (1U << (option))

/* An option that has no value here is 0. */
option_level own_options = {
    .set = BIT(OPTION_ENABLE_BACKWARD) | BIT(OPTION_MAX_UNROLL) | BIT(OPTION_BLOCK_DIM) |
           BIT(OPTION_FAST_MATH) | BIT(OPTION_CHECK_BOUNDS) | BIT(OPTION_CHECK_RACES) |
           BIT(OPTION_SERIAL) | BIT(OPTION_VERIFY_FP),
    .values = {[OPTION_ENABLE_BACKWARD] = 1, [OPTION_MAX_UNROLL] = 16, [OPTION_BLOCK_DIM] = 256},
};

static loaded_file *_Atomic loaded;

static const embedded_file *find_file(const char *path)
{
    const embedded_file *file = embedded_files;
    while (file->path && strcmp(file->path, path) != 0)
        file++;
    return file->path ? file : NULL;
}

/* Threads that come at once may each load the file, which costs only its memory. */
static aj_status find_module(const embedded_file *file, aj_module **out)
{
    for (const loaded_file *entry = loaded; entry; entry = entry->next) {
        if (entry->file == file) {
            *out = entry->module;
            return AJ_OK;
        }
    }
    loaded_file *entry = mem_alloc(sizeof *entry);
    aj_status status = entry ? aj_module_create(file->path, file->text, out) : AJ_ERR_MEMORY;
    if (status != AJ_OK) {
        mem_free(entry);
        return status;
    }
    (*out)->options.outer = &own_options;
    (*out)->is_own = true;
    program_open_library((*out)->program);
    *entry = (loaded_file){file, *out, loaded};
    while (!atomic_compare_exchange_weak(&loaded, &entry->next, entry))
        continue;
    return AJ_OK;
}

aj_status own_kernel_get(own_kernel *kernel, aj_kernel **out)
{
    *out = kernel->found;
    if (*out)
        return AJ_OK;
    const embedded_file *file = find_file(kernel->file);
    if (!file)
        return fail(AJ_ERR_INTERNAL, "the library was built without builtins/%s", kernel->file);
    aj_module *module = NULL;
    TRY(find_module(file, &module));
    TRY(aj_module_get_kernel(module, kernel->name, out));
    kernel->found = *out;
    return AJ_OK;
}

aj_status own_launch_over(own_kernel *kernel, aj_device *device, int ndim, const int64_t *dim,
                          uint32_t flags, const aj_arg *args, size_t count)
{
    aj_launch_config config = {.size = sizeof config, .flags = flags, .device = device};
    config.ndim = ndim;
    memcpy(config.dim, dim, (size_t)ndim * sizeof *dim);
    aj_kernel *found = NULL;
    TRY(own_kernel_get(kernel, &found));
    return aj_launch(found, &config, args, count);
}
