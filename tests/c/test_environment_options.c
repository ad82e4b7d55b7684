/* ADJIT_OPTIONS is read once, so each case runs in a child process. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/c/helpers/unit.h"

static bool gives_defaults(const char *unused)
{
    (void)unused;
    int64_t block_dim = 0;
    int64_t serial = 0;
    return aj_set_option("block_dim", 32) == AJ_OK &&
           aj_set_option("block_dim", AJ_INHERIT) == AJ_OK &&
           aj_get_option("block_dim", &block_dim) == AJ_OK &&
           aj_get_option("serial", &serial) == AJ_OK && block_dim == 64 && serial == 1;
}

static bool complains(const char *part)
{
    aj_module *module = NULL;
    return aj_module_create("empty", NULL, &module) == AJ_ERR_ARGUMENT &&
           strstr(aj_last_error(), "ADJIT_OPTIONS") && strstr(aj_last_error(), part);
}

static void expect(const char *setting, bool (*check)(const char *), const char *part)
{
    pid_t child = fork();
    if (!child)
        _exit(setenv("ADJIT_OPTIONS", setting, 1) != 0 || !check(part));
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status)
        fail_msg("ADJIT_OPTIONS=%s", setting);
}

static void test_the_environment_gives_defaults_or_a_reason(void **state)
{
    (void)state;
    expect("block_dim=64, serial=true,", gives_defaults, NULL);
    expect("seriall=1", complains, "did you mean 'serial'");
    expect("serial", complains, "name=value");
    expect("serial=yes", complains, "true or false");
    expect("block_dim=2000", complains, "from 1 to 1024");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_environment_gives_defaults_or_a_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
