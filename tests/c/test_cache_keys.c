/* What makes a kernel hit or miss the cache, through the public API. */
#include <stdlib.h>

#include "runtime/device/cpu/level.h"
#include "tests/c/helpers/matrix.h"
#include "tests/c/helpers/sandbox.h"

/* The index comes from memory, so that the kernel keeps its bounds check. */
#define SOURCE(constant, callee)             \
    "const K = " constant "\n"               \
    "func shape(v) { return " callee " }\n"  \
    "kernel apply(x: f32[], at: i32) {\n"    \
    "    x[i32(x[at])] = shape(x[at] + K)\n" \
    "}\n"

#define ORIGINAL SOURCE("3.0", "v * v")

/* Runs the source as a new module, with the option off if one is named. */
static bool compiles(aj_device *device, const char *source, const char *option, float expected)
{
    int before = count_compiled();
    aj_module *module;
    aj_kernel *kernel;
    aj_array *x;
    assert_ok(aj_module_create("keys.aj", source, &module));
    if (option)
        assert_ok(aj_module_set_option(module, option, 0));
    assert_ok(aj_module_get_kernel(module, "apply", &kernel));
    assert_ok(aj_array_create(device, "f32", 1, (int64_t[]){1}, 0, &x));

    float result = 0;
    aj_launch_config config = {.size = sizeof config, .dim = {1}};
    assert_ok(aj_launch(kernel, &config, (aj_arg[]){aj_arg_array(x), aj_arg_int(0)}, 2));
    assert_ok(aj_array_read(x, &result, sizeof result));
    assert_float_equal(result, expected, 0);

    aj_array_release(x);
    aj_kernel_release(kernel);
    aj_module_release(module);
    return count_compiled() > before;
}

static void test_a_changed_constant_callee_or_option_misses(void **state)
{
    assert_true(compiles(*state, ORIGINAL, NULL, 9));
    assert_true(compiles(*state, SOURCE("4.0", "v * v"), NULL, 16));
    assert_true(compiles(*state, SOURCE("3.0", "v + v"), NULL, 6));
    assert_true(compiles(*state, ORIGINAL, "check_bounds", 9));
    assert_false(compiles(*state, ORIGINAL, NULL, 9));
}

static void test_a_moved_or_commented_kernel_hits(void **state)
{
    assert_true(compiles(*state, ORIGINAL, NULL, 9));
    assert_false(compiles(*state, "\n\nkernel other(y: i32[]) { y[0] = 1 }\n" ORIGINAL, NULL, 9));
    assert_false(compiles(*state, "#file \"elsewhere.aj\"\n" ORIGINAL, NULL, 9));
    assert_false(compiles(*state, SOURCE("3.0 // three", "v /* squared */ * v"), NULL, 9));
}

static void compile_for_the_cpu(void)
{
    assert_true(compiles(aj_device_at(0), ORIGINAL, NULL, 9));
}

static void hit_for_the_cpu(void)
{
    assert_false(compiles(aj_device_at(0), ORIGINAL, NULL, 9));
}

static void test_another_cpu_misses_and_another_process_hits(void **state)
{
    (void)state;
    for (uint32_t level = 0; level < cpu_level_count(); level++) {
        setenv("ADJIT_CPU_LEVEL", cpu_levels[level].name, 1);
        assert_child_passes(start_child(compile_for_the_cpu));
        assert_child_passes(start_child(hit_for_the_cpu));
    }
}

int main(void)
{
    /* These come first, because a process chooses its CPU level once. */
    const struct CMUnitTest in_children[] = {
        sandbox_test(test_another_cpu_misses_and_another_process_hits),
    };
    const struct CMUnitTest on_devices[] = {
        sandbox_test(test_a_changed_constant_callee_or_option_misses),
        sandbox_test(test_a_moved_or_commented_kernel_hits),
    };
    int failures = cmocka_run_group_tests(in_children, NULL, NULL);
    return failures + run_on_devices(on_devices);
}
