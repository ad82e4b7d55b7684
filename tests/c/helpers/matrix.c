#include "tests/c/helpers/matrix.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/system.h"

enum {
    CHECKED_ARCHITECTURE = 90,
    NAME_BYTES = 200
};

typedef struct {
    const struct CMUnitTest *tests;
    size_t count;
    int devices_run;
    int failures;
} matrix;

/* "cuda" stands for every GPU. */
static bool names_device(const char *word, size_t length, const char *device)
{
    return length && strncmp(word, device, length) == 0 &&
           (device[length] == '\0' || device[length] == ':');
}

static bool is_listed(const char *variable, const char *device)
{
    const char *list = system_setting(variable);
    if (!list)
        return true;
    while (*list) {
        size_t length = strcspn(list, ",");
        if (names_device(list, length, device))
            return true;
        list += length + (list[length] == ',');
    }
    return false;
}

/* CTest runs each program once for each kind of device, and names the kind. */
static bool runs_now(const char *device)
{
    return is_listed("ADJIT_TEST_DEVICE", device) && is_listed("ADJIT_TEST_KIND", device);
}

static void skip_test(void **state)
{
    (void)state;
    skip();
}

/* Without a device, each test is reported as skipped. */
static void run_group(matrix *all, const char *name, aj_device *device)
{
    struct CMUnitTest tests[all->count];
    char ids[all->count][NAME_BYTES];
    for (size_t i = 0; i < all->count; i++) {
        (void)snprintf(ids[i], NAME_BYTES, "%s[%s]", all->tests[i].name, name);
        tests[i] = device ? all->tests[i] : (struct CMUnitTest){.test_func = skip_test};
        tests[i].name = ids[i];
        tests[i].initial_state = device;
    }
    all->failures += _cmocka_run_group_tests(name, tests, all->count, NULL, NULL);
    all->devices_run += device != NULL;
}

static void run_on_cpu(matrix *all, bool check_cuda)
{
    if (check_cuda && aj_set_option("check_cuda", CHECKED_ARCHITECTURE) != AJ_OK) {
        print_error("%s\n", aj_last_error());
        all->failures++;
    }
    run_group(all, "cpu", aj_device_at(0));
    if (check_cuda)
        (void)aj_set_option("check_cuda", AJ_INHERIT);
}

static bool selection_is_known(void)
{
    bool known = is_listed("ADJIT_TEST_DEVICE", "cuda:0");
    for (size_t i = 0; !known && aj_device_at(i); i++)
        known = is_listed("ADJIT_TEST_DEVICE", aj_device_name(aj_device_at(i)));
    return known;
}

int run_matrix(const struct CMUnitTest *tests, size_t count)
{
    if (!selection_is_known()) {
        print_error("ADJIT_TEST_DEVICE names no device; try cpu, cuda or cuda:N\n");
        return 1;
    }

    matrix all = {.tests = tests, .count = count};
    bool gpu_missing = is_listed("ADJIT_TEST_DEVICE", "cuda:0") && !aj_device_at(1);
    if (runs_now("cpu"))
        run_on_cpu(&all, gpu_missing);
    for (size_t i = 1; aj_device_at(i); i++) {
        const char *name = aj_device_name(aj_device_at(i));
        if (runs_now(name))
            run_group(&all, name, aj_device_at(i));
    }

    aj_device *gpu = NULL;
    if (gpu_missing && runs_now("cuda:0") && aj_device_get("cuda", &gpu) != AJ_OK) {
        print_message("Skipping CUDA: %s\n", aj_last_error());
        run_group(&all, "cuda:0", NULL);
    }
    if (!all.devices_run)
        print_message("No device ran these tests.\n"); /* CTest looks for this line */
    return all.failures;
}
