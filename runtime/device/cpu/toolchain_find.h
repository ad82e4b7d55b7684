/* Finds the tools, as a rule without running them. */
#pragma once

#include <limits.h>

#include "adjit.h"

typedef struct {
    char path[PATH_MAX];
} tool;

/* Looks on PATH, or takes `name` as a path if it has a slash. */
bool find_tool(const char *name, tool *out);

/* ADJIT_CLANG, else `clang` unless it is too old, else the newest `clang-NN` on PATH. */
aj_status find_clang(tool *out);

/* Looks on PATH, then beside `clang`, then in the system's folders. */
bool find_tool_near(const tool *clang, const char *name, tool *out);

/* The first line that it prints for --version. */
aj_status tool_version(const tool *program, char *line, size_t size);
