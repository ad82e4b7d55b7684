/* The adjit command's parts. They use only the public API. Each takes the arguments from its own
 * name onwards, and returns the exit status. */
#pragma once

#include <adjit.h>
#include <getopt.h>
#include <limits.h>

enum {
    EXIT_USAGE = 2
};

int run_info(int count, char **arguments);
int run_check(int count, char **arguments);
int run_emit(int count, char **arguments);
int run_compile(int count, char **arguments);
int run_cache(int count, char **arguments);

typedef struct {
    char text[4 * PATH_MAX];
} build_flags;

/* The compiler's arguments that build a C program against this installation, or else the reason. */
bool find_build_flags(build_flags *out);

/* Prints a line with what the bundle holds. */
void print_targets(const char *path, const aj_module *bundle);

/* The next option's value in `options`, -1 at their end, or '?' once a mistake has been shown. */
int next_option(int count, char **arguments, const struct option *options);

/* Each prints the message, and returns the exit status for it. */
int usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
int library_error(void);
