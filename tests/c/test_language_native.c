/* Native functions and custom derivatives, compiled and run on each device. */
#include "adjit.h"
#include "tests/c/helpers/matrix.h"

enum {
    COUNT = 3
};

typedef struct {
    aj_status backward;
    float values[COUNT];
    float gradient[COUNT];
} outcome;

/* Runs k(x, y) over x = 1, 2, 3 and, if asked, takes the gradient of the sum of y. */
static outcome run_kernel(aj_device *device, const char *source, bool differentiates)
{
    static const float inputs[COUNT] = {1, 2, 3};
    static const float one = 1;
    const int64_t count = COUNT;
    aj_module *module = NULL;
    aj_kernel *kernel = NULL;
    aj_tape *tape = NULL;
    aj_array *x = NULL;
    aj_array *y = NULL;
    aj_array *seed = NULL;
    aj_array *gradient = NULL;
    assert_ok(aj_module_create("test.aj", source, &module));
    assert_ok(aj_module_get_kernel(module, "k", &kernel));
    assert_ok(aj_array_create(device, "f32", 1, &count, AJ_REQUIRES_GRAD, &x));
    assert_ok(aj_array_create(device, "f32", 1, &count, AJ_REQUIRES_GRAD, &y));
    assert_ok(aj_array_create(device, "f32", 1, &count, 0, &seed));
    assert_ok(aj_array_write(x, inputs, sizeof inputs));
    assert_ok(aj_array_fill(seed, &one, sizeof one));

    outcome result = {.backward = AJ_OK};
    aj_launch_config config = {.size = sizeof config, .dim = {COUNT}};
    assert_ok(aj_tape_create(&tape));
    assert_ok(aj_tape_begin(tape));
    assert_ok(aj_launch(kernel, &config, (aj_arg[]){aj_arg_array(x), aj_arg_array(y)}, 2));
    assert_ok(aj_tape_end(tape));
    if (differentiates)
        result.backward = aj_tape_backward(tape, &(aj_seed){y, seed}, 1);
    assert_ok(aj_array_read(y, result.values, sizeof result.values));
    assert_ok(aj_array_get_grad(x, &gradient));
    assert_ok(aj_array_read(gradient, result.gradient, sizeof result.gradient));

    aj_tape_release(tape);
    aj_array_release(gradient);
    aj_array_release(seed);
    aj_array_release(y);
    aj_array_release(x);
    aj_kernel_release(kernel);
    aj_module_release(module);
    return result;
}

static void expect_floats(const float *actual, const float expected[COUNT])
{
    for (int i = 0; i < COUNT; i++)
        assert_float_equal(actual[i], expected[i], 0);
}

static void native_code_takes_values_and_changes_inout_ones(void **state)
{
    outcome result = run_kernel(*state,
                                "native func f(a: mat<2, 3, f64>, up: bool, inout total: i64, "
                                "inout p: vec2) -> f32 \"\"\"\n"
                                "    total += (long long)a[1][2];\n"
                                "    p[1] = *p * 2;\n"
                                "    if (up == true) return 0.5f;\n"
                                "    return 0.25f; \"\"\"\n"
                                "kernel k(x: f32[], y: f32[]) {\n"
                                "    let i = tid(); total = i64(100); p = vec2(x[i], 0)\n"
                                "    y[i] = f(mat<2, 3, f64>(0, 0, 0, 0, 0, 10 * i), i == 1, "
                                "total, p) + f32(total) + p.y }",
                                false);
    expect_floats(result.values, (float[]){102.25F, 114.5F, 126.25F});
}

static void native_code_has_a_native_derivative(void **state)
{
    outcome result =
        run_kernel(*state,
                   "native func f(a: f32, x: f32[], i: i32) -> f32 \"return a * x[i];\"\n"
                   "native grad func f(a: f32, x: f32[], i: i32, adj_ret: f32)\n"
                   "    \"adj_a += x[i] * adj_ret; adj_x[i] += a * adj_ret;\"\n"
                   "kernel k(x: f32[], y: f32[]) { let i = tid(); y[i] = 3 * f(2 * x[i], x, i) }",
                   true);
    assert_ok(result.backward);
    expect_floats(result.values, (float[]){6, 24, 54});
    expect_floats(result.gradient, (float[]){12, 24, 36});
}

static void native_code_without_a_derivative_is_refused(void **state)
{
    outcome result = run_kernel(*state,
                                "native func f(a: f32) -> f32 \"return *&a * a;\"\n"
                                "kernel k(x: f32[], y: f32[]) { y[tid()] = f(x[tid()]) }",
                                true);
    assert_int_equal(result.backward, AJ_ERR_GRADIENT);
    expect_floats(result.values, (float[]){1, 4, 9});
}

static void a_grad_func_reaches_the_gradients_of_arrays(void **state)
{
    outcome result = run_kernel(*state,
                                "struct Pair { from: f32[], to: f32[] }\n"
                                "func f(p: Pair, i: i32) { p.to[i] = 2 * p.from[i] }\n"
                                "grad func f(p: Pair, i: i32) {\n"
                                "    adjoint[p.from][i] += 5 * p.from[i] * adjoint[p].to[i] }\n"
                                "kernel k(x: f32[], y: f32[]) { f(Pair(x, y), tid()) }",
                                true);
    assert_ok(result.backward);
    expect_floats(result.values, (float[]){2, 4, 6});
    expect_floats(result.gradient, (float[]){5, 10, 15});
}

static void gradients_pass_through_swapped_arrays(void **state)
{
    outcome result = run_kernel(*state,
                                "kernel k(x: f32[], y: f32[]) {\n"
                                "    let i = tid()\n"
                                "    for step in 0..2 * i + 1 { y[i] = 2 * x[i]; x, y = y, x } }",
                                true);
    assert_ok(result.backward);
    expect_floats(result.values, (float[]){2, 16, 96});
    expect_floats(result.gradient, (float[]){2, 8, 32});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(native_code_takes_values_and_changes_inout_ones),
        cmocka_unit_test(native_code_has_a_native_derivative),
        cmocka_unit_test(native_code_without_a_derivative_is_refused),
        cmocka_unit_test(a_grad_func_reaches_the_gradients_of_arrays),
        cmocka_unit_test(gradients_pass_through_swapped_arrays),
    };
    return run_on_devices(tests);
}
