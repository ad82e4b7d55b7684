/* Where the cache is, and whether it can be trusted. */
#pragma once

#include <limits.h>

#define FOLDER_ADVICE "set ADJIT_CACHE_DIR to a folder that only you can write to"

typedef struct {
    int handle;          /* -1 if the folder cannot be used */
    const char *problem; /* why not, or why an entry could not be written; NULL if all is well */
    char path[PATH_MAX];
} cache_folder;

/* Opens ADJIT_CACHE_DIR, else "adjit" in XDG_CACHE_HOME, else ~/.cache/adjit, and makes it if need
 * be. All later access goes through the handle, so the folder that was checked is the one used. */
void folder_open(cache_folder *folder);

void folder_close(cache_folder *folder);
