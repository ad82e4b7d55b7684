#include "runtime/device/cpu/toolchain_find.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/error.h"
#include "support/system.h"

#define SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin"

enum {
    OLDEST_CLANG = 14,
    NEWEST_CLANG = 60, /* trying names is quicker than listing the folders on PATH */
    VERSIONED_NAME_BYTES = 32
};

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static bool find_in_folder(const char *folder, size_t length, const char *name, tool *out)
{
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
    if (strchr(name, '/'))
        return snprintf(out->path, sizeof out->path, "%s", name) < (int)sizeof out->path &&
               is_program(out->path);
    const char *folders = system_setting("PATH");
    return find_in_list(folders ? folders : SYSTEM_PATH, name, out);
}

aj_status find_clang(tool *out)
{
    const char *chosen = system_setting("ADJIT_CLANG");
    if (chosen && !find_tool(chosen, out))
        return fail(AJ_ERR_COMPILER,
                    "Clang was not found: ADJIT_CLANG is '%s', which is no program; set it to the "
                    "name or path of Clang %d or later, or unset it",
                    chosen, OLDEST_CLANG);
    if (chosen || find_tool("clang", out))
        return AJ_OK;

    for (int version = NEWEST_CLANG; version >= OLDEST_CLANG; version--) {
        char name[VERSIONED_NAME_BYTES];
        (void)snprintf(name, sizeof name, "clang-%d", version);
        if (find_tool(name, out))
            return AJ_OK;
    }
    return fail(AJ_ERR_COMPILER,
                "Clang was not found on PATH, and CPU kernels need Clang %d or later; install it "
                "('apt install clang') or set ADJIT_CLANG to its path",
                OLDEST_CLANG);
}

bool find_tool_near(const tool *clang, const char *name, tool *out)
{
    if (find_tool(name, out))
        return true;
    char resolved[PATH_MAX];
    const char *slash = realpath(clang->path, resolved) ? strrchr(resolved, '/') : NULL;
    if (slash && find_in_folder(resolved, (size_t)(slash - resolved), name, out))
        return true;
    return find_in_list(SYSTEM_PATH, name, out);
}
