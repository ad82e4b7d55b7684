/* Where the header and the shared library that came with this command are. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"

#define LIBRARY "libadjit.so.0"

/* Below the command's prefix: pip's layouts, a build folder's, and those of `cmake --install`. */
static const char *const LIBRARY_FOLDERS[] = {
    "/lib*/python3*/*-packages/adjit", "/adjit", "", "/lib*", "/lib/*-linux-gnu",
};

static void cut_last_part(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
}

static bool find_library(const char *prefix, const char *folders, char folder[PATH_MAX])
{
    char pattern[3 * PATH_MAX];
    size_t length = 0;
    for (const char *at = prefix; *at; at++) {
        if (strchr("*?[\\", *at))
            pattern[length++] = '\\';
        pattern[length++] = *at;
    }
    (void)snprintf(pattern + length, sizeof pattern - length, "%s/" LIBRARY, folders);

    glob_t matches;
    bool is_found = glob(pattern, 0, NULL, &matches) == 0;
    if (is_found) {
        (void)snprintf(folder, PATH_MAX, "%s", matches.gl_pathv[0]);
        cut_last_part(folder);
    }
    globfree(&matches);
    return is_found;
}

static bool has_header(const char *folder)
{
    char path[2 * PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/include/adjit.h", folder);
    return access(path, R_OK) == 0;
}

bool find_build_flags(build_flags *out)
{
    char prefix[PATH_MAX];
    char folder[PATH_MAX];
    (void)snprintf(out->text, sizeof out->text,
                   "adjit.h and " LIBRARY " are not beside this command; install adjit with pip, "
                   "or with cmake --install");
    if (!realpath("/proc/self/exe", prefix))
        return false;
    cut_last_part(prefix);
    cut_last_part(prefix);

    for (size_t i = 0; i < sizeof LIBRARY_FOLDERS / sizeof *LIBRARY_FOLDERS; i++) {
        if (!find_library(prefix, LIBRARY_FOLDERS[i], folder))
            continue;
        const char *above_header = has_header(folder) ? folder : prefix;
        if (!has_header(above_header))
            continue;
        (void)snprintf(out->text, sizeof out->text, "-I%s/include %s/" LIBRARY " -Wl,-rpath,%s",
                       above_header, folder, folder);
        return true;
    }
    return false;
}
