/* A scratch folder, a count of log messages, and child processes, for tests that change what
 * belongs to the whole process. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "tests/c/helpers/unit.h"

/* Runs a test in a new scratch folder, with ADJIT_CACHE_DIR set to "cache" inside it. The working
 * folder and the environment are put back afterwards. */
#define sandbox_test(test) cmocka_unit_test_setup_teardown(test, sandbox_enter, sandbox_leave)

int sandbox_enter(void **state);
int sandbox_leave(void **state);

/* Sets the environment variable to the absolute path of `name` in the scratch folder. */
void set_path(const char *variable, const char *name);

void write_file(const char *path, const void *data, size_t size);
bool file_exists(const char *path);
size_t count_files(const char *pattern);

/* Since the test began. */
int count_compiled(void);
int count_loaded(void);
int count_warnings(void);
const char *last_warning(void);

#define assert_contains(text, part)                                  \
    do {                                                             \
        if (!strstr((text), (part)))                                 \
            fail_msg("\"%s\" does not hold \"%s\"", (text), (part)); \
    } while (0)

/* Forks, and runs `work` in the child, where cmocka's assertions also work. */
pid_t start_child(void (*work)(void));
void assert_child_passes(pid_t child);
void kill_child(pid_t child);

/* Runs `work` in a child that has a file system of its own in memory at the folder "disk", with
 * these mount flags and options. Skips the test where the system does not allow that. */
void assert_passes_on_disk(void (*work)(void), unsigned long flags, const char *options);
