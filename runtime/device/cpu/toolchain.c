/* Clang makes an object, and the linker is then called directly, which spares a second start of
 * Clang. A hit in the cache starts no process. */
#include "runtime/device/cpu/toolchain.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/device/cpu/toolchain_image.h"
#include "runtime/device/cpu/toolchain_process.h"
#include "support/arena.h"
#include "support/memory.h"

/* Change it when the same source and flags come to give a different image. */
#define IMAGE_FORMAT "cpu image 1"
#define PORTABLE_IMAGE_FORMAT "portable cpu image 1"

#define OUTPUT_AS_FILE "/proc/self/fd/1"

enum {
    MOST_ARGUMENTS = 256,
    MOST_LINKER_ARGUMENTS = 16,
    STAMP_BYTES = 64,
    TRIPLE_TEXT_BYTES = 64,
    LONG_SOURCE_BYTES = 48 << 10,
    LAST_CLANG_WITH_ROUNDS = 16
};

/* The caller's flags come later, and so win. */
static const char *const common_flags[] = {
    "-c",
    "-O2",
    "-fPIC",
    "-w",
    "-Wno-implicit-function-declaration", /* snippets call math.h, an error from Clang 16 on */
    "-nostdinc",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-stack-protector",
    "-fno-crash-diagnostics",
    "-fno-color-diagnostics",
    "-ferror-limit=3",
};
static const char *const filter_flags[] = {"-x", "c", "-", "-o", "-"};

/* Clang's peephole pass goes over a function again until nothing changes. That takes a tenth of the
 * time for a long one, and finds next to nothing. Later versions do not know this flag. */
static const char *const one_round_flags[] = {"-mllvm", "-instcombine-max-iterations=1"};

/* Quickest to start first. Each has its own way to write to its standard output. */
static const struct {
    const char *name;
    const char *output;
} linkers[] = {
    {"ld.bfd", OUTPUT_AS_FILE}, {"ld.gold", "-"}, {"ld.lld", "-"},
    {"ld.mold", "-"},           {"ld", NULL}, /* it may be any of them */
};

typedef struct {
    const char *source;
    const char *name; /* of the loaded object */
    bool portable;
    const char *foreign; /* the triple of another architecture, or NULL */
    char target_flag[TRIPLE_TEXT_BYTES];
    tool clang;
    const char *command[MOST_ARGUMENTS + 1];
    size_t length;
    void *loaded;
} compilation;

static void add_arguments(compilation *job, const char *const *arguments, size_t count)
{
    for (size_t i = 0; i < count; i++)
        job->command[job->length++] = arguments[i];
}

static bool takes_one_round(const compilation *job)
{
    long version = strlen(job->source) > LONG_SOURCE_BYTES ? version_in_path(&job->clang) : 0;
    return version && version <= LAST_CLANG_WITH_ROUNDS;
}

static aj_status make_command(compilation *job, const char *const *flags)
{
    size_t count = 0;
    while (flags && flags[count])
        count++;
    size_t own = COUNT_OF(common_flags) + COUNT_OF(one_round_flags) + COUNT_OF(filter_flags);
    if (3 + own + count > MOST_ARGUMENTS)
        return fail(AJ_ERR_INTERNAL, "too many compiler flags");

    job->length = tool_words(&job->clang, job->command);
    if (job->foreign) {
        (void)snprintf(job->target_flag, sizeof job->target_flag, "--target=%s", job->foreign);
        job->command[job->length++] = job->target_flag;
    }
    add_arguments(job, common_flags, COUNT_OF(common_flags));
    if (takes_one_round(job))
        add_arguments(job, one_round_flags, COUNT_OF(one_round_flags));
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
    const char *c_library = job->portable ? "" : gnu_get_libc_version();
    const char *parts[MOST_ARGUMENTS + 8] = {
        format, AJ_VERSION, c_library, resolved, stamp, basename(job->clang.path), job->source};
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
    const char *common[] = {"-shared", "-Bsymbolic",     "-z", "noexecstack", "-o",
                            output,    "/proc/self/fd/0"};
    const char *command[MOST_LINKER_ARGUMENTS + 1] = {0};
    const char **end = command + tool_words(linker, command);
    for (size_t i = 0; i < COUNT_OF(common); i++)
        *end++ = common[i];
    *end++ = job->portable ? "--strip-all" : math_library();
    if (job->portable) {
        *end++ = "-znoseparate-code";
        *end = "-znorelro";
    }
    return process_filter(command, object, out);
}

static aj_status link_foreign_object(const compilation *job, blob object, blob *out)
{
    tool linker;
    char name[TRIPLE_TEXT_BYTES];
    (void)snprintf(name, sizeof name, "%s-ld", job->foreign);
    if (find_tool_near(&job->clang, name, &linker))
        return run_linker(job, &linker, OUTPUT_AS_FILE, object, out);
    if (find_tool_near(&job->clang, "ld.lld", &linker))
        return run_linker(job, &linker, "-", object, out);
    return fail(AJ_ERR_COMPILER, "no linker for %s was found; install one ('apt install lld')",
                job->foreign);
}

static const char *output_of_unknown(const tool *linker)
{
    char version[STAMP_BYTES];
    bool is_bfd = tool_version(linker, version, sizeof version) != AJ_OK ||
                  strncmp(version, "GNU ld", strlen("GNU ld")) == 0;
    return is_bfd ? OUTPUT_AS_FILE : "-";
}

static aj_status link_object(const compilation *job, blob object, blob *out)
{
    if (job->foreign)
        return link_foreign_object(job, object, out);
    tool linker;
    TRY(toolchain_find_linker(&job->clang, &linker));
    aj_status status = AJ_ERR_COMPILER;
    for (size_t i = 0; i < COUNT_OF(linkers) && status != AJ_OK; i++) {
        if (!find_tool_near(&job->clang, linkers[i].name, &linker))
            continue;
        const char *output = linkers[i].output ? linkers[i].output : output_of_unknown(&linker);
        status = run_linker(job, &linker, output, object, out);
    }
    return status;
}

static aj_status build_image(void *context, blob *out)
{
    const compilation *job = context;
    blob source = {(void *)job->source, strlen(job->source)};
    blob object;
    TRY(process_filter(job->command, source, &object));
    aj_status status = AJ_OK;
    if (object.size < SELFMAG || memcmp(object.data, ELFMAG, SELFMAG) != 0)
        status = fail(AJ_ERR_COMPILER, "'%s' did not produce an object file; is it Clang?",
                      job->clang.path);
    else
        status = link_object(job, object, out);
    mem_free(object.data);
    return status;
}

static aj_status set_up(compilation *job, const char *const *flags, cache_key *key)
{
    TRY(find_clang(&job->clang));
    TRY(make_command(job, flags));
    return make_key(job, key);
}

static aj_status load_image(void *context, blob image)
{
    compilation *job = context;
    return image_load(job->name, image, &job->loaded);
}

static aj_status name_failure(aj_status status, const char *verb, const char *label)
{
    return status == AJ_OK ? AJ_OK : fail(status, "cannot %s %s: %s", verb, label, aj_last_error());
}

aj_status toolchain_load_as(const char *label, const char *name, const char *source,
                            const char *const *flags, loaded_code **out)
{
    compilation job = {.source = source, .name = name};
    cache_key key;
    aj_status status = set_up(&job, flags, &key);
    if (status == AJ_OK)
        status = cache_load(key, label, build_image, load_image, &job);
    *out = job.loaded;
    return name_failure(status, "compile", label);
}

aj_status toolchain_make_portable(const char *label, const char *source, const char *const *flags,
                                  const char *foreign, blob *out)
{
    compilation job = {.source = source, .portable = true, .foreign = foreign};
    cache_key key;
    aj_status status = set_up(&job, flags, &key);
    if (status == AJ_OK)
        status = cache_get(key, label, build_image, &job, out);
    return name_failure(status, "compile", label);
}

aj_status toolchain_load_portable(const char *label, blob image, loaded_code **out)
{
    void *math = dlopen("libm.so.6", RTLD_LAZY | RTLD_GLOBAL | RTLD_NODELETE);
    if (math)
        dlclose(math);
    void *handle = NULL;
    aj_status status = image_load(label, image, &handle);
    *out = handle;
    return name_failure(status, "load", label);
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
