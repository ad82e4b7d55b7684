/* The per-device test matrix: write a test once, and it runs on each device.
 *
 *     static void test_adds(void **state)
 *     {
 *         aj_device *device = *state;
 *     }
 *
 *     const struct CMUnitTest tests[] = {cmocka_unit_test(test_adds)};
 *     return run_on_devices(tests);
 *
 * That runs test_adds[cpu], test_adds[cuda:0] and so on. ADJIT_TEST_DEVICE selects, as in "cpu",
 * "cuda" or "cpu,cuda:1". If CUDA is selected and there is no GPU, its runs are skipped with the
 * reason, and the CPU's runs also compile each kernel with NVRTC. */
#pragma once

#include "tests/c/helpers/unit.h"

/* Returns the number of failures. */
int run_matrix(const struct CMUnitTest *tests, size_t count);

#define run_on_devices(tests) run_matrix((tests), sizeof(tests) / sizeof((tests)[0]))
