#include "runtime/device/cuda/locate.h"

#include <string.h>
#include <sys/stat.h>

#include "runtime/device/cuda/architecture.h"
#include "runtime/device/search.h"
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

static void add_library_path(folder_search *places)
{
    const char *rest = system_setting("LD_LIBRARY_PATH");
    while (rest && *rest) {
        size_t length = strcspn(rest, ":");
        search_add(places, arena_strndup(places->memory, rest, length), "");
        rest += length + (rest[length] == ':');
    }
}

static void add_usual_folders(folder_search *places)
{
    add_library_path(places);
    search_add_environments(places, "/nvidia/cu*/lib", "/lib");
    search_add(places, system_setting("CUDA_HOME"), "/lib64");
    search_add(places, system_setting("CUDA_PATH"), "/lib64");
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
    const char *path = search_match(memory, folders, arena_printf(memory, "libnvrtc.so.%d", major));
    return path && describe_file(memory, path, out);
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
static bool find_major(const folder_search *places, int major, nvrtc_file *out, nvrtc_file *refused)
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
    folder_search places = {.memory = memory};
    const char *chosen = system_setting("ADJIT_NVRTC");
    if (chosen && describe_file(memory, chosen, &found))
        return found;
    if (chosen)
        search_add(&places, chosen, "");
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
