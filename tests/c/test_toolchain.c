/* From C source to loaded code, and what happens when the compiler misbehaves. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/device/cpu/toolchain.h"
#include "runtime/device/cpu/toolchain_find.h"
#include "tests/c/helpers/sandbox.h"

#define SEVEN "int answer(void) { return 7; }"

enum {
    LINE_BYTES = 2 * PATH_MAX,
    RELOADS = 100
};

static int call_answer(const loaded_code *code)
{
    void *symbol = toolchain_symbol(code, "answer");
    assert_non_null(symbol);
    int (*answer)(void);
    memcpy(&answer, &symbol, sizeof answer);
    return answer();
}

static int run(const char *source, const char *flag)
{
    loaded_code *code;
    assert_ok(toolchain_load("'sample'", source, (const char *[]){flag, NULL}, &code));
    int result = call_answer(code);
    assert_null(toolchain_symbol(code, "no_such_name"));
    toolchain_unload(code);
    return result;
}

static void assert_refused(const char *source, const char *reason)
{
    loaded_code *code;
    assert_int_equal(toolchain_load("'sample'", source, NULL, &code), AJ_ERR_COMPILER);
    assert_null(code);
    assert_contains(aj_last_error(), "'sample'");
    assert_contains(aj_last_error(), reason);
}

static void write_script(const char *path, const char *commands)
{
    char script[2 * LINE_BYTES];
    int length = snprintf(script, sizeof script, "#!/bin/sh\n%s\n", commands);
    write_file(path, script, (size_t)length);
}

static void use_as_compiler(const char *commands)
{
    write_script("compiler", commands);
    set_path("ADJIT_CLANG", "compiler");
}

/* Writes a script that leaves the file "started" and then runs the real Clang. */
static void wrap_clang(const char *path)
{
    tool clang;
    char commands[LINE_BYTES];
    assert_ok(find_clang(&clang));
    (void)snprintf(commands, sizeof commands, ": >started; exec '%s' \"$@\"", clang.path);
    write_script(path, commands);
}

static void test_code_calls_the_c_and_math_libraries(void **state)
{
    (void)state;
    const char *source = "double tgamma(double); int atoi(const char *);"
                         "int answer(void) { return (int)(tgamma(atoi(\"5\")) + 0.5); }";
    assert_int_equal(run(source, "-fno-builtin"), 24);
}

static void test_a_warm_start_runs_no_compiler(void **state)
{
    (void)state;
    wrap_clang("a \"quoted\" $name");
    set_path("ADJIT_CLANG", "a \"quoted\" $name");
    assert_int_equal(run(SEVEN, NULL), 7);
    assert_int_equal(remove("started"), 0);
    assert_int_equal(run(SEVEN, NULL), 7);
    assert_false(file_exists("started"));
}

static void test_source_flags_and_compiler_are_in_the_key(void **state)
{
    (void)state;
    wrap_clang("wrapper");
    set_path("ADJIT_CLANG", "wrapper");
    assert_int_equal(run("int answer(void) { return N; }", "-DN=1"), 1);
    assert_int_equal(run("int answer(void) { return N; }", "-DN=2"), 2);
    assert_int_equal(run("int answer(void) { return -N; }", "-DN=2"), -2);
    assert_int_equal(count_compiled(), 3);

    struct timespec upgraded[2] = {{.tv_sec = 1}, {.tv_sec = 1}};
    assert_int_equal(utimensat(AT_FDCWD, "wrapper", upgraded, 0), 0);
    assert_int_equal(run("int answer(void) { return N; }", "-DN=1"), 1);
    assert_int_equal(count_compiled(), 4);
}

static void test_the_environment_cannot_change_the_code(void **state)
{
    (void)state;
    setenv("CCC_OVERRIDE_OPTIONS", "+-DN=2", 1);
    assert_int_equal(run("int answer(void) { return N; }", "-DN=1"), 1);
}

static void test_each_load_is_its_own_code(void **state)
{
    (void)state;
    const char *sources[] = {"int answer(void) { static int calls; return calls++; }", SEVEN};
    loaded_code *codes[RELOADS];
    size_t open_files = count_files("/proc/self/fd/*");
    for (int i = 0; i < RELOADS; i++) {
        assert_ok(toolchain_load("'sample'", sources[i % 2], NULL, &codes[i]));
        assert_int_equal(call_answer(codes[i]), i % 2 * 7);
    }
    assert_int_equal(count_files("/proc/self/fd/*"), open_files);
    for (int i = 0; i < RELOADS; i++)
        toolchain_unload(codes[i]);
}

static void test_mistakes_in_the_source_are_quoted(void **state)
{
    (void)state;
    assert_refused("int answer(void) { return undeclared; }", "'undeclared'");
    assert_refused("int absent(void); int answer(void) { return absent(); }", "absent");
}

static void test_a_missing_compiler_is_named(void **state)
{
    (void)state;
    setenv("ADJIT_CLANG", "no-such-clang", 1);
    assert_refused(SEVEN, "ADJIT_CLANG is 'no-such-clang'");
    unsetenv("ADJIT_CLANG");
    set_path("PATH", "empty");
    assert_refused(SEVEN, "pip install \"adjit[clang]\", or apt install clang");
}

static void test_a_broken_compiler_is_described(void **state)
{
    (void)state;
    use_as_compiler("ulimit -c 0; kill -SEGV $$");
    assert_refused(SEVEN, "crashed with signal 11");
    use_as_compiler("echo out of ideas >&2; exit 3");
    assert_refused(SEVEN, "exit status 3:\nout of ideas");
    use_as_compiler("true");
    assert_refused(SEVEN, "produced nothing");
    use_as_compiler("echo hello");
    assert_refused(SEVEN, "is it Clang?");
    write_file("compiler", "not a program", strlen("not a program"));
    assert_refused(SEVEN, "cannot start");
    assert_int_equal(count_files("cache/*"), 1); /* only the ledger */
}

static void test_a_hanging_compiler_is_stopped_with_its_children(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("held", S_IRWXU), 0);
    int held = open("held", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    use_as_compiler("sleep 20 >held; :");
    setenv("ADJIT_COMPILE_TIMEOUT", "1", 1);
    assert_refused(SEVEN, "did not finish in 1 seconds");

    /* A pipe reads as ended once nothing holds it open. */
    char byte;
    int looks = 0;
    while (read(held, &byte, 1) != 0 && ++looks < 500)
        usleep(10000);
    assert_int_equal(read(held, &byte, 1), 0);
    close(held);
}

static void test_the_time_limit_counts_cpu_time(void **state)
{
    (void)state;
    setenv("ADJIT_COMPILE_TIMEOUT", "1", 1);
    use_as_compiler("while :; do :; done");
    assert_refused(SEVEN, "did not finish in 1 seconds");

    /* Like a compiler on a busy machine, this outlasts the limit but gets little of a core. */
    use_as_compiler("for round in 1 2 3 4 5 6 7 8; do\n"
                    "    n=0; while [ $n -lt 20000 ]; do n=$((n + 1)); done; sleep 0.2\n"
                    "done; echo ran to its end >&2; exit 1");
    assert_refused(SEVEN, "ran to its end");
}

static void test_the_newest_versioned_clang_is_the_fallback(void **state)
{
    (void)state;
    tool found;
    unsetenv("ADJIT_CLANG");
    set_path("PATH", ".");
    write_script("clang-15", "");
    write_script("clang-19", "");
    assert_ok(find_clang(&found));
    assert_string_equal(basename(found.path), "clang-19");
    write_script("clang", "");
    assert_ok(find_clang(&found));
    assert_string_equal(basename(found.path), "clang");
}

static void test_a_clang_that_is_too_old_is_passed_over(void **state)
{
    (void)state;
    tool found;
    unsetenv("ADJIT_CLANG");
    set_path("PATH", ".");
    write_script("clang-11", "");
    assert_int_equal(symlink("clang-11", "clang"), 0);
    assert_refused(SEVEN, "too old");
    write_script("clang-14", "");
    assert_ok(find_clang(&found));
    assert_string_equal(basename(found.path), "clang-14");

    assert_int_equal(remove("clang"), 0);
    write_script("clang", "echo Ubuntu clang version 10.0.0-4ubuntu1");
    assert_ok(find_clang(&found));
    assert_string_equal(basename(found.path), "clang-14");
}

static void test_the_wheels_zig_serves_as_compiler_and_linker(void **state)
{
    (void)state;
    tool clang;
    tool lld;
    char commands[2 * LINE_BYTES];
    assert_ok(find_clang(&clang));
    assert_true(find_tool("ld.lld", &lld));
    (void)snprintf(commands, sizeof commands,
                   "role=$1; shift; : >$role.ran\n"
                   "case $role in clang) exec '%s' \"$@\";; ld.lld) exec '%s' \"$@\";; esac",
                   clang.path, lld.path);
    const char *folders[] = {"lib", "lib/python3.12", "lib/python3.12/site-packages",
                             "lib/python3.12/site-packages/ziglang"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        assert_int_equal(mkdir(folders[i], S_IRWXU), 0);
    write_script("lib/python3.12/site-packages/ziglang/zig", commands);
    unsetenv("ADJIT_CLANG");
    set_path("VIRTUAL_ENV", ".");
    set_path("PATH", ".");
    assert_int_equal(run(SEVEN, NULL), 7);
    assert_true(file_exists("clang.ran") && file_exists("ld.lld.ran"));

    write_script("clang-19", "");
    assert_ok(find_clang(&clang));
    assert_string_equal(basename(clang.path), "clang-19");
}

static void test_lld_may_be_installed_as_ld(void **state)
{
    (void)state;
    tool lld;
    char commands[LINE_BYTES];
    assert_true(find_tool("ld.lld", &lld));
    (void)snprintf(commands, sizeof commands, "exec '%s' \"$@\"", lld.path);
    write_script("ld", commands);
    wrap_clang("clang");
    const char *others[] = {"ld.bfd", "ld.gold", "ld.lld", "ld.mold"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        write_script(others[i], "exit 1");
    set_path("PATH", ".");
    set_path("ADJIT_CLANG", "clang");
    assert_int_equal(run(SEVEN, NULL), 7);
    assert_false(file_exists("-"));
}

/* As after a move to an older C library, the stored code needs a symbol that is gone. */
static void test_an_entry_that_does_not_load_is_a_miss(void **state)
{
    (void)state;
    const char *source =
        "#if __has_include(<newer.h>)\n#include <newer.h>\n#else\n" SEVEN "\n#endif";
    const char *newer = "int lent(void); int answer(void) { return lent(); }";
    write_file("newer.h", newer, strlen(newer));
    loaded_code *lender;
    Dl_info where;
    assert_ok(toolchain_load("'lender'", "int lent(void) { return 3; }", NULL, &lender));
    assert_true(dladdr(toolchain_symbol(lender, "lent"), &where));
    void *global = dlopen(where.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    assert_non_null(global);
    assert_int_equal(run(source, "-I."), 3);

    dlclose(global);
    toolchain_unload(lender);
    assert_int_equal(remove("newer.h"), 0);
    assert_int_equal(run(source, "-I."), 7);
    assert_int_equal(run(source, "-I."), 7);
    assert_int_equal(count_compiled(), 3);
}

static void test_the_next_linker_stands_in_for_a_broken_one(void **state)
{
    (void)state;
    wrap_clang("clang");
    write_script("ld.bfd", ": >tried; exit 1");
    set_path("PATH", ".");
    set_path("ADJIT_CLANG", "clang");
    assert_int_equal(run(SEVEN, NULL), 7);
    assert_true(file_exists("tried"));
}

static void run_in_a_daemon(void)
{
    (void)signal(SIGCHLD, SIG_IGN);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    setenv("TMPDIR", "no such folder", 1);
    assert_int_equal(run(SEVEN, NULL), 7);
    assert_refused("mistake", "mistake");
}

static void test_a_host_may_ignore_children_and_close_its_streams(void **state)
{
    (void)state;
    assert_child_passes(start_child(run_in_a_daemon));
}

static void run_with_no_room_for_files(void)
{
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}), 0);
    assert_refused(SEVEN, "too large");
}

static void test_a_file_size_limit_is_an_error_and_not_a_signal(void **state)
{
    (void)state;
    assert_child_passes(start_child(run_with_no_room_for_files));
}

static void run_from_the_disk(void)
{
    set_path("ADJIT_CACHE_DIR", "disk/cache");
    assert_int_equal(run(SEVEN, NULL), 7);
    assert_int_equal(run(SEVEN, NULL), 7);
    assert_int_equal(count_loaded(), 1);
    assert_int_equal(count_warnings(), 0);
}

static void test_the_cache_may_be_mounted_noexec(void **state)
{
    (void)state;
    assert_passes_on_disk(run_from_the_disk, MS_NOEXEC, "size=1m");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandbox_test(test_code_calls_the_c_and_math_libraries),
        sandbox_test(test_a_warm_start_runs_no_compiler),
        sandbox_test(test_source_flags_and_compiler_are_in_the_key),
        sandbox_test(test_the_environment_cannot_change_the_code),
        sandbox_test(test_each_load_is_its_own_code),
        sandbox_test(test_mistakes_in_the_source_are_quoted),
        sandbox_test(test_a_missing_compiler_is_named),
        sandbox_test(test_a_broken_compiler_is_described),
        sandbox_test(test_a_hanging_compiler_is_stopped_with_its_children),
        sandbox_test(test_the_time_limit_counts_cpu_time),
        sandbox_test(test_the_newest_versioned_clang_is_the_fallback),
        sandbox_test(test_a_clang_that_is_too_old_is_passed_over),
        sandbox_test(test_the_wheels_zig_serves_as_compiler_and_linker),
        sandbox_test(test_lld_may_be_installed_as_ld),
        sandbox_test(test_an_entry_that_does_not_load_is_a_miss),
        sandbox_test(test_the_next_linker_stands_in_for_a_broken_one),
        sandbox_test(test_a_host_may_ignore_children_and_close_its_streams),
        sandbox_test(test_a_file_size_limit_is_an_error_and_not_a_signal),
        sandbox_test(test_the_cache_may_be_mounted_noexec),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
