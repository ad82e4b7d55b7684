/* Finds the tools, as a rule without running them. */
#pragma once

#include <limits.h>

#include "adjit.h"

typedef struct {
    char path[PATH_MAX];
    const char *role; /* the first argument of a program that holds several tools, or NULL */
} tool;

/* Writes the one or two words that start the tool's command, and returns their number. */
size_t tool_words(const tool *program, const char **command);

/* Looks on PATH, or takes `name` as a path if it has a slash. */
bool find_tool(const char *name, tool *out);

/* ADJIT_CLANG, else `clang` unless it is too old, else the newest `clang-NN` on PATH, else the one
 * in the `zig` program of the ziglang wheel. */
aj_status find_clang(tool *out);

/* Looks on PATH, then beside `clang`, then in the system's folders. Zig's Clang goes only with
 * its own `ld.lld`. */
bool find_tool_near(const tool *clang, const char *name, tool *out);

/* Distributions put the major version in the file's real path. Otherwise it is 0. */
long version_in_path(const tool *clang);

/* The first line that it prints for --version. */
aj_status tool_version(const tool *program, char *line, size_t size);
