#include "runtime/device/cpu/toolchain_process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/device/cpu/toolchain_clock.h"
#include "support/arena.h"
#include "support/memory.h"
#include "support/system.h"

enum {
    STREAMS = 3, /* standard input, output and error */
    QUOTED_BYTES = 2000,
    DEFAULT_TIMEOUT_SECONDS = 120,
    LONGEST_TIMEOUT_SECONDS = 1000000
};

/* These change what the tools produce, behind the back of the cache's key. */
static const char *const hidden_variables[] = {
    "CCC_OVERRIDE_OPTIONS=", "GNUTARGET=", "LDEMULATION=", "LD_RUN_PATH="};

int process_memory_file(const char *name, blob contents)
{
    char shortened[NAME_MAX - sizeof "memfd:"];
    (void)snprintf(shortened, sizeof shortened, "%s", name);
    int file = memfd_create(shortened, MFD_CLOEXEC);
    if (file >= 0 && file < STREAMS) {
        /* The host has closed a standard stream, and redirecting the child's would clobber it. */
        int moved = fcntl(file, F_DUPFD_CLOEXEC, STREAMS);
        close(file);
        file = moved;
    }
    if (file >= 0 && !system_write(file, contents.data, contents.size, 0)) {
        int error = errno;
        close(file);
        errno = error;
        return -1;
    }
    return file;
}

static bool is_hidden(const char *variable)
{
    for (size_t i = 0; i < COUNT_OF(hidden_variables); i++) {
        if (strncmp(variable, hidden_variables[i], strlen(hidden_variables[i])) == 0)
            return true;
    }
    return false;
}

static char **child_environment(void)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **variables = mem_alloc((count + 1) * sizeof(char *));
    size_t kept = 0;
    for (size_t i = 0; variables && i < count; i++) {
        if (!is_hidden(environ[i]))
            variables[kept++] = environ[i];
    }
    return variables;
}

/* Returns 0 or an errno value. */
static int spawn(const char *const *command, char **variables, const int streams[STREAMS],
                 pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);

    /* In a group of its own, a wrapper script can be killed together with what it started. */
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    int error =
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    for (int stream = 0; stream < STREAMS && !error; stream++)
        error = posix_spawn_file_actions_adddup2(&actions, streams[stream], stream);
    if (!error)
        error = posix_spawn(child, command[0], &actions, &attributes, (char *const *)command,
                            variables);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Returns false if the child had to be killed. A host that reaps children itself takes the exit
 * status away, and then `status` stays as it was. */
static bool await_child(pid_t child, uint64_t seconds, int *status)
{
    tool_clock clock = tool_clock_start(child, (double)seconds);
    while (waitpid(child, status, WNOHANG) == 0) {
        if (tool_clock_has_run_out(&clock)) {
            kill(-child, SIGKILL);
            while (waitpid(child, status, 0) < 0 && errno == EINTR)
                continue;
            return false;
        }
        system_pause(clock.start);
    }
    return true;
}

static aj_status explain_failure(const char *program, int status, int errors)
{
    char printed[QUOTED_BYTES + 1] = "";
    const char *separator = pread(errors, printed, QUOTED_BYTES, 0) > 0 ? ":\n" : "";
    if (WIFSIGNALED(status))
        return fail(AJ_ERR_COMPILER, "'%s' crashed with signal %d (%s)%s%s", program,
                    WTERMSIG(status), strsignal(WTERMSIG(status)), separator, printed);
    if (WEXITSTATUS(status))
        return fail(AJ_ERR_COMPILER, "'%s' failed with exit status %d%s%s", program,
                    WEXITSTATUS(status), separator, printed);
    return fail(AJ_ERR_COMPILER, "'%s' produced nothing%s%s", program, separator, printed);
}

static aj_status run(const char *const *command, const int streams[STREAMS], blob *output)
{
    char **variables = child_environment();
    if (!variables)
        return AJ_ERR_MEMORY;
    pid_t child = 0;
    int error = spawn(command, variables, streams, &child);
    mem_free(variables);
    if (error)
        return fail(AJ_ERR_COMPILER, "cannot start '%s': %s", command[0], strerror(error));

    int status = 0;
    uint64_t seconds =
        system_number("ADJIT_COMPILE_TIMEOUT", LONGEST_TIMEOUT_SECONDS, DEFAULT_TIMEOUT_SECONDS);
    if (!await_child(child, seconds, &status))
        return fail(AJ_ERR_COMPILER,
                    "'%s' did not finish in %" PRIu64 " seconds and was stopped; if it is slow "
                    "rather than hung, raise ADJIT_COMPILE_TIMEOUT",
                    command[0], seconds);
    struct stat written;
    if (status || fstat(streams[STDOUT_FILENO], &written) || !written.st_size)
        return explain_failure(command[0], status, streams[STDERR_FILENO]);

    blob result = {mem_alloc((size_t)written.st_size), (size_t)written.st_size};
    if (!result.data)
        return AJ_ERR_MEMORY;
    if (!system_read(streams[STDOUT_FILENO], result.data, result.size, 0)) {
        mem_free(result.data);
        return fail(AJ_ERR_COMPILER, "cannot read the output of '%s'", command[0]);
    }
    *output = result;
    return AJ_OK;
}

aj_status process_filter(const char *const *command, blob input, blob *output)
{
    *output = (blob){0};
    int streams[STREAMS];
    int opened = 0;
    for (; opened < STREAMS; opened++) {
        streams[opened] = process_memory_file("adjit", opened == STDIN_FILENO ? input : (blob){0});
        if (streams[opened] < 0)
            break;
    }
    aj_status status = opened == STREAMS ? run(command, streams, output)
                                         : fail(AJ_ERR_COMPILER, "cannot make a file for '%s': %s",
                                                command[0], strerror(errno));
    for (int stream = 0; stream < opened; stream++)
        close(streams[stream]);
    return status;
}
