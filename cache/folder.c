#include "cache/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/system.h"

/* Sets the path, and `given` to the length of its start that must exist already. */
static const char *choose_path(cache_folder *folder, size_t *given)
{
    const char *chosen = system_setting("ADJIT_CACHE_DIR");
    const char *cache_home = system_setting("XDG_CACHE_HOME");
    const char *home = system_setting("HOME");
    const char *base = "~";
    const char *rest = "/.cache/adjit";
    const char *problem = NULL;
    if (chosen) {
        base = chosen;
        rest = "";
    } else if (cache_home && cache_home[0] == '/') {
        base = cache_home;
        rest = "/adjit";
    } else if (home) {
        base = home;
        *given = strlen(home);
    } else {
        problem = "HOME is not set";
    }
    if (snprintf(folder->path, sizeof folder->path, "%s%s", base, rest) >= (int)sizeof folder->path)
        return "the path is too long";
    return problem;
}

/* Returns 0 or an errno value. */
static int make_folders(char *path, size_t given)
{
    for (char *slash = strchr(path + given + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
    return mkdir(path, S_IRWXU) == 0 || errno == EEXIST ? 0 : errno;
}

/* Entries are code that this process will run, so nobody else may be able to supply one. */
static const char *reason_for_distrust(int handle)
{
    struct stat status;
    if (fstat(handle, &status))
        return strerror(errno);
    if (status.st_uid != geteuid())
        return "it belongs to another user";
    if (status.st_mode & (S_IWGRP | S_IWOTH))
        return "other users can write to it, which 'chmod go-w' would stop";
    return NULL;
}

void folder_open(cache_folder *folder)
{
    size_t given = 0;
    folder->handle = -1;
    folder->problem = choose_path(folder, &given);
    if (folder->problem)
        return;

    int error = access(folder->path, F_OK) == 0 ? 0 : make_folders(folder->path, given);
    if (error) {
        folder->problem = strerror(error);
        return;
    }
    folder->handle = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    folder->problem = folder->handle < 0 ? strerror(errno) : reason_for_distrust(folder->handle);
    if (folder->problem)
        folder_close(folder);
}

void folder_close(cache_folder *folder)
{
    if (folder->handle >= 0)
        close(folder->handle);
    folder->handle = -1;
}
