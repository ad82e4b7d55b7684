#include "runtime/device/cpu/toolchain_find.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/device/cpu/toolchain_process.h"
#include "runtime/device/search.h"
#include "support/error.h"
#include "support/memory.h"
#include "support/system.h"

#define SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin"

enum {
    OLDEST_CLANG = 14,
    NEWEST_CLANG = 60, /* trying names is quicker than listing the folders on PATH */
    VERSIONED_NAME_BYTES = 32,
    VERSION_LINE_BYTES = 128
};

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static bool find_in_folder(const char *folder, size_t length, const char *name, tool *out)
{
    out->role = NULL;
    int wanted = snprintf(out->path, sizeof out->path, "%.*s/%s", (int)length, folder, name);
    return wanted < (int)sizeof out->path && is_program(out->path);
}

static bool find_in_list(const char *folders, const char *name, tool *out)
{
    while (*folders) {
        size_t length = strcspn(folders, ":");
        if (length && find_in_folder(folders, length, name, out))
            return true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

bool find_tool(const char *name, tool *out)
{
    out->role = NULL;
    if (strchr(name, '/'))
        return snprintf(out->path, sizeof out->path, "%s", name) < (int)sizeof out->path &&
               is_program(out->path);
    const char *folders = system_setting("PATH");
    return find_in_list(folders ? folders : SYSTEM_PATH, name, out);
}

size_t tool_words(const tool *program, const char **command)
{
    command[0] = program->path;
    if (!program->role)
        return 1;
    command[1] = program->role;
    return 2;
}

aj_status tool_version(const tool *program, char *line, size_t size)
{
    const char *command[4] = {0};
    command[tool_words(program, command)] = "--version";
    blob answer;
    TRY(process_filter(command, (blob){0}, &answer));
    (void)snprintf(line, size, "%.*s", (int)(answer.size < size ? answer.size : size),
                   (const char *)answer.data);
    line[strcspn(line, "\n")] = '\0';
    mem_free(answer.data);
    return AJ_OK;
}

static long number_after(const char *text, const char *prefix)
{
    const char *found = strstr(text, prefix);
    return found ? strtol(found + strlen(prefix), NULL, 10) : 0;
}

long version_in_path(const tool *clang)
{
    char resolved[PATH_MAX];
    if (!realpath(clang->path, resolved))
        return 0;
    long version = number_after(basename(resolved), "clang-");
    return version ? version : number_after(resolved, "/llvm-");
}

/* A start of the compiler takes longer than a hit in the cache, so a good answer is kept. */
static bool says_it_is_too_old(const tool *clang)
{
    static _Atomic ino_t known_good;
    struct stat status;
    if (stat(clang->path, &status) || status.st_ino == atomic_load(&known_good))
        return false;
    char line[VERSION_LINE_BYTES] = "";
    (void)tool_version(clang, line, sizeof line);
    long version = number_after(line, "clang version ");
    if (version >= OLDEST_CLANG)
        atomic_store(&known_good, status.st_ino);
    return version && version < OLDEST_CLANG;
}

static bool find_newest_clang(tool *out)
{
    for (int version = NEWEST_CLANG; version >= OLDEST_CLANG; version--) {
        char name[VERSIONED_NAME_BYTES];
        (void)snprintf(name, sizeof name, "clang-%d", version);
        if (find_tool(name, out))
            return true;
    }
    return false;
}

typedef struct {
    arena memory;
    tool *out;
    bool is_found;
} wheel_search;

static void look_for_zig(void *context)
{
    wheel_search *job = context;
    folder_search places = {.memory = &job->memory};
    search_add_environments(&places, "/ziglang", NULL);
    for (uint32_t i = 0; i < places.patterns.count && !job->is_found; i++) {
        const char *path = search_match(&job->memory, places.patterns.items[i], "zig");
        job->is_found = path && find_tool(path, job->out);
    }
}

/* `problem` says why the Clang on PATH will not do. */
static aj_status find_clang_in_wheel(const char *problem, tool *out)
{
    wheel_search job = {.out = out};
    aj_status status = attempt(look_for_zig, &job);
    arena_free(&job.memory);
    out->role = "clang";
    if (status != AJ_OK || job.is_found)
        return status;
    return fail(AJ_ERR_COMPILER,
                "%s, and CPU kernels need Clang %d or later; install it (pip install "
                "\"adjit[clang]\", or apt install clang) or set ADJIT_CLANG to its path",
                problem, OLDEST_CLANG);
}

static aj_status find_chosen_clang(const char *chosen, tool *out)
{
    if (!find_tool(chosen, out))
        return fail(AJ_ERR_COMPILER,
                    "Clang was not found: ADJIT_CLANG is '%s', which is no program; set it to the "
                    "name or path of Clang %d or later, or unset it",
                    chosen, OLDEST_CLANG);
    if (strcmp(basename(out->path), "zig") == 0)
        out->role = "clang";
    return AJ_OK;
}

aj_status find_clang(tool *out)
{
    const char *chosen = system_setting("ADJIT_CLANG");
    if (chosen)
        return find_chosen_clang(chosen, out);

    bool is_found = find_tool("clang", out);
    long version = is_found ? version_in_path(out) : 0;
    if (version >= OLDEST_CLANG)
        return AJ_OK;
    tool newest;
    if (find_newest_clang(&newest)) {
        if (!is_found || version || says_it_is_too_old(out))
            *out = newest;
        return AJ_OK;
    }
    if (is_found && !version)
        return AJ_OK;
    return find_clang_in_wheel(
        is_found ? "the Clang on PATH is too old" : "Clang was not found on PATH", out);
}

bool find_tool_near(const tool *clang, const char *name, tool *out)
{
    if (clang->role) {
        *out = *clang;
        out->role = "ld.lld";
        return strcmp(name, out->role) == 0;
    }
    if (find_tool(name, out))
        return true;
    char resolved[PATH_MAX];
    const char *slash = realpath(clang->path, resolved) ? strrchr(resolved, '/') : NULL;
    if (slash && find_in_folder(resolved, (size_t)(slash - resolved), name, out))
        return true;
    return find_in_list(SYSTEM_PATH, name, out);
}
