/* aj_bundle_save(): from kernels to a bundle's file. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/kernel/bundle/format.h"
#include "runtime/kernel/bundle/options.h"
#include "runtime/kernel/bundle/plan.h"
#include "runtime/op/strided.h"
#include "support/abi.h"
#include "support/log.h"
#include "support/system.h"

enum {
    READABLE_BY_ALL = 0666, /* less the umask */
    REASON_BYTES = 128
};

typedef struct {
    const char *path;
    const char *targets;
    aj_kernel *const *kernels;
    size_t count;
    bundle_plan plan;
} saving;

/* ------------------------------------------------------------------------------------- planning */

static uint32_t add_source(bundle *contents, const program *parsed)
{
    for (uint32_t i = 0; i < contents->sources.count; i++) {
        if (contents->sources.items[i].text == program_source(parsed))
            return i;
    }
    stored_source source = {.file = program_file(parsed), .text = program_source(parsed)};
    PUSH(&contents->memory, &contents->sources, source);
    return contents->sources.count - 1;
}

/* A bundle that is made from another serves the same types. */
static void instantiate_as_stored(arena *memory, aj_kernel *kernel)
{
    uint32_t params = kernel->info->param_count;
    const type **types = NEW_ARRAY(memory, const type *, params);
    for (uint32_t i = 0; i < kernel->stored->typings.count; i++) {
        const stored_types *spellings = &kernel->stored->typings.items[i];
        if (spellings->count < params)
            raise_error(AJ_ERR_SOURCE, "bundle '%s' is not valid: kernel '%s' lacks some types",
                        kernel->module->name, kernel->info->name);
        for (uint32_t k = 0; k < params; k++)
            or_raise(type_parse(spellings->items[k], &types[k]));
        typed_kernel *made = NULL;
        or_raise(typed_kernel_for_types(kernel, types, &made));
    }
}

/* For a kernel with blocks: the tiled launches in which tid() does, and does not, reach the lanes.
 */
static void instantiate_blocks(aj_kernel *kernel)
{
    for (memo_entry *entry = kernel->typed_kernels.first; entry; entry = entry->next) {
        typed_kernel *usual = (typed_kernel *)entry;
        if (usual->lowered)
            continue;
        or_raise(typed_kernel_in_usual_blocks(&usual));
        uint32_t rank = usual->lowered->rank ? usual->lowered->rank : 1;
        for (uint32_t axis = rank - 1; axis <= rank && axis < AJ_MAX_DIMS; axis++) {
            typed_kernel *made = (typed_kernel *)entry;
            ir_block block = {.threads = usual->lowered->block.threads, .lane_axis = (uint8_t)axis};
            or_raise(typed_kernel_in_blocks(&made, block));
        }
    }
}

static stored_types spell_types(arena *memory, const typed_kernel *of)
{
    stored_types spellings = {0};
    for (uint32_t i = 0; i < of->kernel->info->param_count; i++)
        PUSH(memory, &spellings, of->types[i]->spelling);
    return spellings;
}

static void add_kernel(bundle_plan *plan, aj_kernel *kernel, bool own)
{
    bundle *contents = &plan->contents;
    settings in_effect;
    options_resolve(&kernel->options, &in_effect);
    stored_kernel held = {
        .name = kernel->info->name, .source = add_source(contents, kernel->program), .own = own};
    stored_options_save(&contents->memory, kernel, &in_effect, &held);

    or_raise(aj_kernel_check(kernel));
    if (kernel->stored && kernel->generic_count)
        instantiate_as_stored(&contents->memory, kernel);
    instantiate_blocks(kernel);
    if (!kernel->typed_kernels.first)
        log_message(AJ_LOG_WARNING,
                    "kernel '%s' is generic and has not been launched, so the bundle holds only "
                    "its source; give it types, or launch it with each before saving",
                    held.name);
    for (memo_entry *entry = kernel->typed_kernels.first; entry; entry = entry->next) {
        const ir_func *fn = ((typed_kernel *)entry)->lowered;
        if (!fn || (fn->block.threads > 1 && fn->block.lane_axis == AJ_MAX_DIMS))
            continue;
        stored_types spellings = spell_types(&contents->memory, (typed_kernel *)entry);
        PUSH(&contents->memory, &held.typings, spellings);
        for (uint32_t target = 0; target < contents->targets.count; target++) {
            if (own && contents->targets.items[target].level)
                continue;
            stored_prepared made =
                plan_prepared(plan, (typed_kernel *)entry, &in_effect, target, own);
            PUSH(&contents->memory, &held.prepared_kernels, made);
        }
    }
    PUSH(&contents->memory, &contents->kernels, held);
}

/* Tapes and copies launch these on a GPU. The CPU needs no kernels for that. */
static void add_own_kernels(bundle_plan *plan)
{
    bool has_gpu = false;
    for (uint32_t i = 0; i < plan->contents.targets.count; i++)
        has_gpu |= !plan->contents.targets.items[i].level;
    for (strided_op kind = STRIDED_COPY; has_gpu && kind <= STRIDED_HASH; kind++) {
        aj_kernel *kernel = NULL;
        or_raise(strided_instantiate(kind, &kernel));
        add_kernel(plan, kernel, true);
    }
}

/* ------------------------------------------------------------------------------------- the file */

static _Noreturn void cannot_write(const char *path, int error)
{
    char reason[REASON_BYTES];
    raise_error(error == ENOENT ? AJ_ERR_NOT_FOUND : AJ_ERR_ARGUMENT, "cannot write '%s': %s", path,
                strerror_r(error, reason, sizeof reason));
}

/* A slip of the hand must not cost the source. */
static void check_replaceable(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || (S_ISREG(status.st_mode) && !status.st_size))
        return;
    char start[sizeof(uint32_t)] = "";
    int file = S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file >= 0) {
        (void)system_read(file, start, sizeof start, 0);
        close(file);
    }
    if (!format_is_bundle((blob){start, sizeof start}))
        raise_error(AJ_ERR_ARGUMENT,
                    "'%s' exists and is not a bundle; remove it, or choose another name", path);
}

/* Readers see the old file or the new one, also after a crash: the old one may hold the only copy
 * of the source. A link stays a link, and the file keeps its permissions. */
static void write_file(arena *memory, const char *path, blob bytes)
{
    struct stat old;
    char *resolved = NEW_ARRAY(memory, char, PATH_MAX);
    bool replaces = realpath(path, resolved) && stat(resolved, &old) == 0;
    const char *target = replaces ? resolved : path;

    const char *unfinished = arena_printf(memory, "%s.%ld.part", target, syscall(SYS_gettid));
    (void)unlink(unfinished);
    int file = open(unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, READABLE_BY_ALL);
    if (file < 0)
        cannot_write(path, errno);
    if (replaces)
        (void)fchmod(file, old.st_mode & ACCESSPERMS);
    int error = system_write(file, bytes.data, bytes.size, 0) && !fsync(file) ? 0 : errno;
    if (close(file) && !error)
        error = errno;
    if (!error && rename(unfinished, target))
        error = errno;
    if (!error)
        return;
    (void)unlink(unfinished);
    cannot_write(path, error);
}

static void save(void *context)
{
    saving *job = context;
    bundle_plan *plan = &job->plan;
    arena *memory = &plan->contents.memory;
    check_replaceable(job->path);
    plan->contents.release = AJ_VERSION;
    plan->contents.targets = targets_parse(memory, job->targets);
    for (size_t i = 0; i < job->count; i++)
        add_kernel(plan, job->kernels[i], false);
    add_own_kernels(plan);
    or_raise(compile_jobs_run(plan->jobs.items, plan->jobs.count));
    write_file(memory, job->path, format_write(memory, &plan->contents));
}

static aj_status check_kernels(aj_kernel *const *kernels, size_t count)
{
    if (!count || !kernels)
        return fail(AJ_ERR_ARGUMENT, "a bundle needs at least one kernel");
    for (size_t i = 0; i < count; i++) {
        REQUIRE(kernels[i]);
        const char *name = kernels[i]->info->name;
        for (size_t k = 0; k < i; k++) {
            if (strcmp(name, kernels[k]->info->name) == 0)
                return fail(AJ_ERR_ARGUMENT,
                            "a bundle cannot hold two kernels named '%s'; rename one", name);
        }
    }
    return AJ_OK;
}

aj_status aj_bundle_save(const char *path, const char *targets, aj_kernel *const *kernels,
                         size_t count)
{
    REQUIRE(path);
    TRY(check_kernels(kernels, count));
    saving job = {.path = path, .targets = targets, .kernels = kernels, .count = count};
    aj_status status = attempt(save, &job);
    compile_jobs_free(job.plan.jobs.items, job.plan.jobs.count);
    arena_free(&job.plan.contents.memory);
    return status;
}
