/* The adjit command: picks the part to run, and reports mistakes. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"

static const char USAGE[] =
    "usage: adjit COMMAND\n"
    "\n"
    "  info [--json]             what this machine has, and how to get what it lacks\n"
    "  info --flags              the flags that build a C program against this adjit\n"
    "  check FILE...             check the syntax and types of kernel IR, or a bundle\n"
    "  emit FILE                 print the code for each of its kernels\n"
    "       --kernel NAME          for this one alone\n"
    "       --form ssa|c|cuda      in this form (default: c)\n"
    "       --adjoint              that backward runs\n"
    "  compile FILE              make a bundle, which runs with no compiler, or renew one\n"
    "       --output FILE          with this name (default: FILE's, with .ajb, in this folder)\n"
    "       --target NAME,...      for sse2, avx2, avx512, neon, sm_NN or compute_NN (PTX)\n"
    "                              (default: a bundle's own, else this machine's)\n"
    "       --kernel NAME          of this kernel, and any others so named\n"
    "  cache list                show the compiled kernels, least recently used first\n"
    "  cache verify              name the damaged entries, and fail if there are any\n"
    "  cache prune [--keep MIB]  remove those, then the least recently used past MIB\n"
    "  cache clear               remove every entry\n"
    "  --help, --version\n";

static const struct {
    const char *name;
    int (*run)(int count, char **arguments);
} commands[] = {
    {"info", run_info},       {"check", run_check}, {"emit", run_emit},
    {"compile", run_compile}, {"cache", run_cache},
};

int usage_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    (void)fputs("adjit: ", stderr);
    (void)vfprintf(stderr, format, values);
    (void)fputs("; see 'adjit --help'\n", stderr);
    va_end(values);
    return EXIT_USAGE;
}

int library_error(void)
{
    (void)fflush(stdout);
    (void)fprintf(stderr, "%s\n", aj_last_error());
    return EXIT_FAILURE;
}

int next_option(int count, char **arguments, const struct option *options)
{
    int option = getopt_long(count, arguments, ":", options, NULL);
    if (option == ':')
        usage_error("%s needs a value", arguments[optind - 1]);
    else if (option == '?' && strncmp(arguments[optind - 1], "--", 2) != 0)
        usage_error("%s has no such option: -%c", arguments[0], optopt);
    else if (option == '?')
        usage_error("%s has no such option: %s", arguments[0], arguments[optind - 1]);
    return option == ':' ? '?' : option;
}

static void show_warning(aj_log_level level, const char *message, void *context)
{
    (void)context;
    if (level == AJ_LOG_WARNING)
        (void)fprintf(stderr, "warning: %s\n", message);
}

static bool asks_for_help(int count, char **arguments)
{
    for (int i = 1; i < count && strcmp(arguments[i], "--") != 0; i++) {
        if (strcmp(arguments[i], "--help") == 0 || strcmp(arguments[i], "-h") == 0)
            return true;
    }
    return false;
}

static int run(int count, char **arguments)
{
    if (count < 2) {
        (void)fputs(USAGE, stderr);
        return EXIT_USAGE;
    }
    if (asks_for_help(count, arguments)) {
        (void)fputs(USAGE, stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(arguments[1], "--version") == 0) {
        printf("adjit %s\n", aj_version());
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++) {
        if (strcmp(arguments[1], commands[i].name) == 0)
            return commands[i].run(count - 1, arguments + 1);
    }
    return usage_error("there is no command '%s'", arguments[1]);
}

int main(int count, char **arguments)
{
    aj_set_log_callback(show_warning, NULL);
    int status = run(count, arguments);
    if (fflush(stdout) || ferror(stdout)) {
        (void)fprintf(stderr, "adjit: cannot write the output: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
