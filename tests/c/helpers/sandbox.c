#include "tests/c/helpers/sandbox.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/memory.h"
#include "support/system.h"

enum {
    MESSAGE_BYTES = 2048,
    OPEN_FOLDERS = 16,
    CHILD_SECONDS = 120,
    NOT_ALLOWED = 77
};

static char outer_folder[PATH_MAX];
static char scratch[PATH_MAX];
static char **outer_environment;

static atomic_int compiled;
static atomic_int loaded;
static atomic_int warnings;
static char warning[MESSAGE_BYTES];

static void count_message(aj_log_level level, const char *message, void *context)
{
    (void)context;
    if (level == AJ_LOG_WARNING) {
        warnings++;
        (void)snprintf(warning, sizeof warning, "%s", message);
    } else if (strstr(message, "compiled ") == message) {
        compiled++;
    } else if (strstr(message, "loaded ") == message) {
        loaded++;
    }
}

static void save_environment(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    outer_environment = mem_alloc((count + 1) * sizeof(char *));
    memcpy(outer_environment, environ, count * sizeof(char *));
}

/* The C library never frees a variable's text, so the saved pointers are still good. */
static void restore_environment(void)
{
    clearenv();
    for (size_t i = 0; outer_environment[i]; i++)
        putenv(outer_environment[i]);
    mem_free(outer_environment);
}

int sandbox_enter(void **state)
{
    (void)state;
    const char *temporary = system_setting("TMPDIR");
    (void)snprintf(scratch, sizeof scratch, "%s/adjit-test-XXXXXX", temporary ? temporary : "/tmp");
    if (!getcwd(outer_folder, sizeof outer_folder) || !mkdtemp(scratch) || chdir(scratch))
        return -1;
    save_environment();
    set_path("ADJIT_CACHE_DIR", "cache");
    umask(S_IWGRP | S_IWOTH);
    compiled = loaded = warnings = 0;
    aj_set_log_callback(count_message, NULL);
    return 0;
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

int sandbox_leave(void **state)
{
    (void)state;
    aj_set_log_callback(NULL, NULL);
    restore_environment();
    if (chdir(outer_folder))
        return -1;
    return nftw(scratch, remove_file, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

void set_path(const char *variable, const char *name)
{
    char path[2 * PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", scratch, name);
    setenv(variable, path, 1);
}

void write_file(const char *path, const void *data, size_t size)
{
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRWXU);
    assert_true(file >= 0);
    assert_true(system_write(file, data, size, 0));
    assert_int_equal(ftruncate(file, (off_t)size), 0);
    close(file);
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

size_t count_files(const char *pattern)
{
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

int count_compiled(void)
{
    return compiled;
}

int count_loaded(void)
{
    return loaded;
}

int count_warnings(void)
{
    return warnings;
}

const char *last_warning(void)
{
    return warning;
}

/* Returns 0 in the child. Left as it is, a failure there would go on to the next test. */
static pid_t fork_test(void)
{
    (void)fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        (void)signal(SIGSEGV, SIG_DFL);
        (void)signal(SIGBUS, SIG_DFL);
        alarm(CHILD_SECONDS);
    }
    return child;
}

pid_t start_child(void (*work)(void))
{
    pid_t child = fork_test();
    if (child == 0) {
        work();
        _exit(0);
    }
    return child;
}

static int status_of(pid_t child)
{
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

void assert_child_passes(pid_t child)
{
    assert_int_equal(status_of(child), 0);
}

void kill_child(pid_t child)
{
    assert_int_equal(kill(child, SIGKILL), 0);
    (void)status_of(child);
}

void assert_passes_on_disk(void (*work)(void), unsigned long flags, const char *options)
{
    assert_int_equal(mkdir("disk", S_IRWXU), 0);
    pid_t child = fork_test();
    if (child == 0) {
        /* In a private namespace, the mount is the child's alone and ends with it. */
        if (unshare(CLONE_NEWNS) || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
            mount("tmpfs", "disk", "tmpfs", flags, options))
            _exit(NOT_ALLOWED);
        work();
        _exit(0);
    }
    int status = status_of(child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_ALLOWED) {
        print_message("This user may not mount a file system.\n");
        skip();
    }
    assert_int_equal(status, 0);
}
