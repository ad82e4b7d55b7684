/* Clang makes an object, and the linker is then called directly, which spares a second start of
 * Clang. A hit in the cache starts no process. */
#include "runtime/device/cpu/toolchain.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/device/cpu/toolchain_image.h"
#include "runtime/device/cpu/toolchain_process.h"
#include "support/arena.h"
#include "support/memory.h"
#include "support/system.h"

/* Change it when the same source and flags come to give a different image. */
#define IMAGE_FORMAT "cpu image 1"
#define PORTABLE_IMAGE_FORMAT "portable cpu image 1"

enum {
    DEFAULT_TIMEOUT_SECONDS = 120,
    LONGEST_TIMEOUT_SECONDS = 1000000,
    MOST_ARGUMENTS = 256,
    MOST_LINKER_ARGUMENTS = 16,
    STAMP_BYTES = 64,
    TRIPLE_TEXT_BYTES = 64
};

/* The caller's flags come later, and so win. */
static const char *const common_flags[] = {
    "-c",
    "-O2",
    "-fPIC",
    "-w",
    "-nostdinc",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-stack-protector",
    "-fno-crash-diagnostics",
    "-fno-color-diagnostics",
    "-ferror-limit=3",
};
static const char *const filter_flags[] = {"-x", "c", "-", "-o", "-"};

/* Quickest to start first. Each has its own way to write to its standard output. */
static const struct {
    const char *name;
    const char *output;
} linkers[] = {
    {"ld.bfd", "/proc/self/fd/1"},
    {"ld.gold", "-"},
    {"ld.lld", "-"},
    {"ld", "/proc/self/fd/1"},
};

typedef struct {
    const char *source;
    bool portable;
    const char *foreign; /* the triple of another architecture, or NULL */
    char target_flag[TRIPLE_TEXT_BYTES];
    tool clang;
    const char *command[MOST_ARGUMENTS + 1];
    size_t length;
    uint64_t seconds;
} compilation;

static uint64_t timeout_seconds(void)
{
    return system_number("ADJIT_COMPILE_TIMEOUT", LONGEST_TIMEOUT_SECONDS, DEFAULT_TIMEOUT_SECONDS);
}

static void add_arguments(compilation *job, const char *const *arguments, size_t count)
{
    for (size_t i = 0; i < count; i++)
        job->command[job->length++] = arguments[i];
}

static aj_status make_command(compilation *job, const char *const *flags)
{
    size_t count = 0;
    while (flags && flags[count])
        count++;
    if (2 + COUNT_OF(common_flags) + count + COUNT_OF(filter_flags) > MOST_ARGUMENTS)
        return fail(AJ_ERR_INTERNAL, "too many compiler flags");

    job->command[job->length++] = job->clang.path;
    if (job->foreign) {
        (void)snprintf(job->target_flag, sizeof job->target_flag, "--target=%s", job->foreign);
        job->command[job->length++] = job->target_flag;
    }
    add_arguments(job, common_flags, COUNT_OF(common_flags));
    add_arguments(job, flags, count);
    add_arguments(job, filter_flags, COUNT_OF(filter_flags));
    return AJ_OK;
}

/* The compiler is known by its file, because asking its version would cost a start. */
static aj_status make_key(const compilation *job, cache_key *out)
{
    char resolved[PATH_MAX];
    struct stat status;
    if (!realpath(job->clang.path, resolved) || stat(resolved, &status))
        return fail(AJ_ERR_COMPILER, "cannot examine '%s': %s", job->clang.path, strerror(errno));
    char stamp[STAMP_BYTES];
    (void)snprintf(stamp, sizeof stamp, "%lld %lld.%ld", (long long)status.st_size,
                   (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);

    /* A wrapper such as ccache is one file under many names, so the name counts too. */
    const char *format = job->portable ? PORTABLE_IMAGE_FORMAT : IMAGE_FORMAT;
    const char *parts[MOST_ARGUMENTS + 8] = {
        format, AJ_VERSION, resolved, stamp, basename(job->clang.path), job->source};
    size_t count = 0;
    while (parts[count])
        count++;
    for (size_t i = 1; i < job->length; i++)
        parts[count++] = job->command[i];
    *out = cache_key_of(parts, count);
    return AJ_OK;
}

/* The host program may not have loaded the math library where kernels could see it. */
static const char *math_library(void)
{
    struct link_map *map = NULL;
    void *handle = dlopen("libm.so.6", RTLD_LAZY | RTLD_NODELETE);
    if (!handle)
        return NULL;
    bool found = dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0;
    dlclose(handle);
    return found ? map->l_name : NULL;
}

aj_status toolchain_find_linker(const tool *clang, tool *out)
{
    for (size_t i = 0; i < COUNT_OF(linkers); i++) {
        if (find_tool_near(clang, linkers[i].name, out))
            return AJ_OK;
    }
    return fail(AJ_ERR_COMPILER, "no linker was found; install one ('apt install binutils')");
}

/* A portable image is small, and names no library, since that would tie it to the symbol versions
 * of this machine's. */
static aj_status run_linker(const compilation *job, const tool *linker, const char *output,
                            blob object, blob *out)
{
    const char *command[MOST_LINKER_ARGUMENTS + 1] = {linker->path, "-shared",        "-Bsymbolic",
                                                      "-z",         "noexecstack",    "-o",
                                                      output,       "/proc/self/fd/0"};
    const char **end = command;
    while (*end)
        end++;
    *end++ = job->portable ? "--strip-all" : math_library();
    if (job->portable) {
        *end++ = "-znoseparate-code";
        *end = "-znorelro";
    }
    return process_filter(command, job->seconds, object, out);
}

static aj_status link_foreign_object(const compilation *job, blob object, blob *out)
{
    tool linker;
    char name[TRIPLE_TEXT_BYTES];
    (void)snprintf(name, sizeof name, "%s-ld", job->foreign);
    if (find_tool_near(&job->clang, name, &linker))
        return run_linker(job, &linker, "/proc/self/fd/1", object, out);
    if (find_tool_near(&job->clang, "ld.lld", &linker))
        return run_linker(job, &linker, "-", object, out);
    return fail(AJ_ERR_COMPILER, "no linker for %s was found; install one ('apt install lld')",
                job->foreign);
}

static aj_status link_object(const compilation *job, blob object, blob *out)
{
    if (job->foreign)
        return link_foreign_object(job, object, out);
    tool linker;
    TRY(toolchain_find_linker(&job->clang, &linker));
    aj_status status = AJ_ERR_COMPILER;
    for (size_t i = 0; i < COUNT_OF(linkers) && status != AJ_OK; i++) {
        if (find_tool_near(&job->clang, linkers[i].name, &linker))
            status = run_linker(job, &linker, linkers[i].output, object, out);
    }
    return status;
}

static aj_status build_image(void *context, blob *out)
{
    const compilation *job = context;
    blob source = {(void *)job->source, strlen(job->source)};
    blob object;
    TRY(process_filter(job->command, job->seconds, source, &object));
    aj_status status = AJ_OK;
    if (object.size < SELFMAG || memcmp(object.data, ELFMAG, SELFMAG) != 0)
        status = fail(AJ_ERR_COMPILER, "'%s' did not produce an object file; is it Clang?",
                      job->clang.path);
    else
        status = link_object(job, object, out);
    mem_free(object.data);
    return status;
}

static aj_status find_image(compilation *job, const char *label, const char *const *flags,
                            blob *out)
{
    cache_key key;
    job->seconds = timeout_seconds();
    TRY(find_clang(&job->clang));
    TRY(make_command(job, flags));
    TRY(make_key(job, &key));
    return cache_get(key, label, build_image, job, out);
}

static aj_status get_image(compilation *job, const char *label, const char *const *flags, blob *out)
{
    aj_status status = find_image(job, label, flags, out);
    return status == AJ_OK ? AJ_OK : fail(status, "cannot compile %s: %s", label, aj_last_error());
}

static aj_status load_image(const char *label, blob image, loaded_code **out)
{
    void *handle = NULL;
    aj_status status = image_load(image, &handle);
    *out = handle;
    return status == AJ_OK ? AJ_OK : fail(status, "cannot load %s: %s", label, aj_last_error());
}

aj_status toolchain_load(const char *label, const char *source, const char *const *flags,
                         loaded_code **out)
{
    *out = NULL;
    blob image;
    TRY(get_image(&(compilation){.source = source}, label, flags, &image));
    aj_status status = load_image(label, image, out);
    mem_free(image.data);
    return status;
}

aj_status toolchain_make_portable(const char *label, const char *source, const char *const *flags,
                                  const char *foreign, blob *out)
{
    compilation job = {.source = source, .portable = true, .foreign = foreign};
    return get_image(&job, label, flags, out);
}

aj_status toolchain_load_portable(const char *label, blob image, loaded_code **out)
{
    void *math = dlopen("libm.so.6", RTLD_LAZY | RTLD_GLOBAL | RTLD_NODELETE);
    if (math)
        dlclose(math);
    return load_image(label, image, out);
}

void *toolchain_symbol(const loaded_code *code, const char *name)
{
    return dlsym((void *)code, name);
}

void toolchain_unload(loaded_code *code)
{
    if (code)
        dlclose(code);
}

aj_status toolchain_version(const tool *program, char *line, size_t size)
{
    const char *command[] = {program->path, "--version", NULL};
    blob answer;
    TRY(process_filter(command, timeout_seconds(), (blob){0}, &answer));
    (void)snprintf(line, size, "%.*s", (int)(answer.size < size ? answer.size : size),
                   (const char *)answer.data);
    line[strcspn(line, "\n")] = '\0';
    mem_free(answer.data);
    return AJ_OK;
}
