#include "runtime/device/cuda/locate.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "runtime/device/cuda/architecture.h"
#include "support/system.h"
#include "support/text.h"

static const char *const SYSTEM_FOLDERS[] = {
    "/usr/local/cuda/lib64",
    "/usr/local/cuda-*/lib64",
    "/opt/cuda/lib64",
    "/usr/lib/*-linux-gnu",
    "/usr/lib64",
    "/usr/local/lib",
};

typedef struct {
    arena *memory;
    LIST(const char *) patterns; /* of folders, for glob() */
} search;

static const char *folder_of(arena *memory, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? arena_strndup(memory, path, (size_t)(slash - path)) : ".";
}

/* `folder` is taken literally, and `below` as a pattern. */
static void add_folder(search *places, const char *folder, const char *below)
{
    if (!folder || !*folder)
        return;
    text pattern = {.memory = places->memory};
    for (const char *at = folder; *at; at++) {
        if (strchr("*?[\\", *at))
            text_puts(&pattern, "\\");
        text_append(&pattern, at, 1);
    }
    text_puts(&pattern, below);
    for (uint32_t i = 0; i < places->patterns.count; i++)
        if (strcmp(places->patterns.items[i], text_string(&pattern)) == 0)
            return;
    PUSH(places->memory, &places->patterns, text_string(&pattern));
}

static void add_library_path(search *places)
{
    const char *rest = system_setting("LD_LIBRARY_PATH");
    while (rest && *rest) {
        size_t length = strcspn(rest, ":");
        add_folder(places, arena_strndup(places->memory, rest, length), "");
        rest += length + (rest[length] == ':');
    }
}

/* A virtual or conda environment. */
static void add_environment(search *places, const char *prefix)
{
    add_folder(places, prefix, "/lib/python3*/*-packages/nvidia/cu*/lib");
    add_folder(places, prefix, "/lib");
}

/* The wheels beside this library, then the environment of the interpreter that may be running it,
 * which need not have been activated. */
static void add_own_folders(search *places)
{
    Dl_info self;
    if (dladdr((const void *)SYSTEM_FOLDERS, &self) && self.dli_fname) {
        const char *package = folder_of(places->memory, self.dli_fname);
        add_folder(places, folder_of(places->memory, package), "/nvidia/cu*/lib");
    }

    /* Unlike /proc/self/exe, this keeps the link that leads into a virtual environment. */
    const char *program = (const char *)getauxval(AT_EXECFN);
    if (program && program[0] == '/')
        add_environment(places, folder_of(places->memory, folder_of(places->memory, program)));
}

static void add_usual_folders(search *places)
{
    add_library_path(places);
    add_own_folders(places);
    add_environment(places, system_setting("VIRTUAL_ENV"));
    add_environment(places, system_setting("CONDA_PREFIX"));
    add_folder(places, system_setting("HOME"), "/.local/lib/python3*/site-packages/nvidia/cu*/lib");
    add_folder(places, system_setting("CUDA_HOME"), "/lib64");
    add_folder(places, system_setting("CUDA_PATH"), "/lib64");
    for (size_t i = 0; i < COUNT_OF(SYSTEM_FOLDERS); i++)
        PUSH(places->memory, &places->patterns, SYSTEM_FOLDERS[i]);
}

static bool describe_file(arena *memory, const char *path, nvrtc_file *out)
{
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return false;
    out->path = arena_printf(memory, "%s", path);
    out->identity = arena_printf(memory, "%s %lld %lld.%ld", path, (long long)file.st_size,
                                 (long long)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    return true;
}

static bool find_in(arena *memory, const char *folders, int major, nvrtc_file *out)
{
    char path[PATH_MAX] = "";
    glob_t matches;
    if (glob(arena_printf(memory, "%s/libnvrtc.so.%d", folders, major), 0, NULL, &matches) == 0)
        (void)snprintf(path, sizeof path, "%s", matches.gl_pathv[matches.gl_pathc - 1]);
    globfree(&matches);
    return path[0] && describe_file(memory, path, out);
}

/* The name of its second library tells the version, so this loads nothing. */
static bool will_be_refused(arena *memory, const char *path, int major)
{
    nvrtc_file builtins;
    for (int minor = 0; major == 12 && minor < OLDEST_NVRTC_MINOR; minor++)
        if (describe_file(memory, nvrtc_builtins_path(memory, path, major, minor), &builtins))
            return true;
    return false;
}

/* `*refused` gets the first that was passed over. */
static bool find_major(const search *places, int major, nvrtc_file *out, nvrtc_file *refused)
{
    for (uint32_t i = 0; i < places->patterns.count; i++) {
        if (!find_in(places->memory, places->patterns.items[i], major, out))
            continue;
        if (!will_be_refused(places->memory, out->path, major))
            return true;
        if (!refused->path)
            *refused = *out;
    }
    return false;
}

nvrtc_file locate_nvrtc(arena *memory, int preferred_major)
{
    nvrtc_file found = {0};
    search places = {.memory = memory};
    const char *chosen = system_setting("ADJIT_NVRTC");
    if (chosen && describe_file(memory, chosen, &found))
        return found;
    if (chosen)
        add_folder(&places, chosen, "");
    else
        add_usual_folders(&places);

    int other_major = preferred_major == 13 ? 12 : 13;
    nvrtc_file refused = {0};
    if (find_major(&places, preferred_major, &found, &refused) ||
        find_major(&places, other_major, &found, &refused))
        return found;
    if (refused.path)
        return refused; /* loading it says what is wrong */

    text tried = {.memory = memory};
    for (uint32_t i = 0; i < places.patterns.count; i++)
        text_printf(&tried, "\n    %s", places.patterns.items[i]);
    raise_error(AJ_ERR_COMPILER,
                "NVRTC, the compiler for GPU kernels, was not found. Install it (pip install "
                "nvidia-cuda-nvrtc%s), or set ADJIT_NVRTC to its library. Looked for "
                "libnvrtc.so.13 and libnvrtc.so.12 in%s:%s",
                preferred_major == 12 ? "-cu12" : "", chosen ? " ADJIT_NVRTC" : "",
                text_string(&tried));
}

const char *nvrtc_builtins_path(arena *memory, const char *path, int major, int minor)
{
    return arena_printf(memory, "%s/libnvrtc-builtins.so.%d.%d", folder_of(memory, path), major,
                        minor);
}
