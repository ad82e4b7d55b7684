/* Looks for what pip or conda may have installed beside adjit, such as a compiler. These raise. */
#pragma once

#include "support/arena.h"

/* Folders, in the order in which they are tried. Start from {.memory = ...}. */
typedef struct {
    arena *memory;
    LIST(const char *) patterns; /* for glob() */
} folder_search;

/* `folder` is taken literally, and `below` as a pattern. A NULL or empty folder adds nothing. */
void search_add(folder_search *places, const char *folder, const char *below);

/* Adds `in_packages` below each folder of Python packages that this process may belong to, and
 * `in_prefix`, unless it is NULL, below each such virtual or conda environment. */
void search_add_environments(folder_search *places, const char *in_packages, const char *in_prefix);

/* The last path that matches `name` in the folders of one pattern, or NULL. */
const char *search_match(arena *memory, const char *folders, const char *name);

const char *folder_of(arena *memory, const char *path);
