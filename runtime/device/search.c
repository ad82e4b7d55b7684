#include "runtime/device/search.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "support/system.h"
#include "support/text.h"

static const char PACKAGES[] = "/lib/python3*/*-packages";

const char *folder_of(arena *memory, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? arena_strndup(memory, path, (size_t)(slash - path)) : ".";
}

void search_add(folder_search *places, const char *folder, const char *below)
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

static const char *two_folders_up(arena *memory, const char *path)
{
    return folder_of(memory, folder_of(memory, path));
}

/* The environment of the interpreter or command that is running, which need not be activated. */
static const char *own_prefix(arena *memory)
{
    /* Unlike /proc/self/exe, this keeps the link that leads into a virtual environment. */
    const char *program = (const char *)getauxval(AT_EXECFN);
    char resolved[PATH_MAX];
    if (!program || program[0] != '/')
        program = realpath("/proc/self/exe", resolved);
    return program ? two_folders_up(memory, program) : NULL;
}

void search_add_environments(folder_search *places, const char *in_packages, const char *in_prefix)
{
    arena *memory = places->memory;
    Dl_info library;
    if (dladdr(PACKAGES, &library) && library.dli_fname)
        search_add(places, two_folders_up(memory, library.dli_fname), in_packages);

    const char *packages = arena_printf(memory, "%s%s", PACKAGES, in_packages);
    const char *prefixes[] = {own_prefix(memory), system_setting("VIRTUAL_ENV"),
                              system_setting("CONDA_PREFIX")};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        search_add(places, prefixes[i], packages);
        if (in_prefix)
            search_add(places, prefixes[i], in_prefix);
    }
    search_add(places, system_setting("HOME"), arena_printf(memory, "/.local%s", packages));
}

const char *search_match(arena *memory, const char *folders, const char *name)
{
    char path[PATH_MAX] = "";
    glob_t matches;
    if (glob(arena_printf(memory, "%s/%s", folders, name), 0, NULL, &matches) == 0)
        (void)snprintf(path, sizeof path, "%s", matches.gl_pathv[matches.gl_pathc - 1]);
    globfree(&matches);
    return path[0] ? arena_printf(memory, "%s", path) : NULL;
}
