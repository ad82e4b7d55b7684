/* Runs the compiler and the linker as filters, with no shell and no file on disk. */
#pragma once

#include "cache/cache.h"

/* A file in memory that holds `contents`, or -1 with errno set. */
int process_memory_file(const char *name, blob contents);

/* Runs the program at `command[0]` with `input` as its standard input, and gives its standard
 * output, which the caller frees. Both are seekable files. A program that cannot start, fails,
 * crashes, writes nothing or outlasts the time limit is AJ_ERR_COMPILER, with what it printed. */
aj_status process_filter(const char *const *command, blob input, blob *output);
