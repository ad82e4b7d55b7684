/* Modules, options, launches and their errors. */
#include "tests/c/helpers/api.h"

static const char source[] =
    "struct Body { mass: f32, cells: f32[] }\n"
    "kernel scale(x: f32[], k: f32, y: f32[]) { let i = tid(); y[i] = k * x[i] }\n"
    "kernel peek(x: f32[,], j: i32, y: f32[]) {\n"
    "    y[tid()] = x[tid(), j]\n"
    "}\n"
    "kernel divide(n: i32, y: f32[]) { assert n < 9, \"n is too large\"; y[0] = f32(6 / n) }\n"
    "kernel numbers(a: u8, b: i64, c: bool, d: f64, y: f32[]) {\n"
    "    y[0] = f32(a); y[1] = f32(b); y[2] = f32(c); y[3] = f32(d)\n"
    "}\n"
    "kernel weigh(body: Body, v: vec2) { body.cells[tid()] = body.mass * v[tid()] }\n"
    "kernel double(x: T[], k) { x[tid()] *= T(k) }\n"
    "kernel count(y: f32[]) { y[tid()] += 1.0 }\n"
    "kernel grid(y: f32[]) { let i, j = tid(); y[i] = f32(10 * i + j) }\n"
    "kernel spread(x: f32[]) options(check_races=true, block_dim=64) {\n"
    "    let next = x[(tid() + 1) % len(x)]\n"
    "    x[tid()] = next + 1.0\n"
    "}\n"
    "kernel wrong(x: f32[]) { x[0] = missing }\n";

static aj_module *module;

static void test_launches_and_reuses_its_code(void **state)
{
    aj_array *x = floats_of(*state, 0, FLOATS(1, 2, 3));
    aj_array *y = zeros_of(*state, "f32", 3, 0);
    assert_ok(launch_1d(module, "scale", 3, ARGS(A(x), aj_arg_float(2), A(y))));
    assert_floats(y, 2, 4, 6);

    listen_to_log();
    assert_ok(launch_1d(module, "scale", 2, ARGS(A(x), aj_arg_int(5), A(y))));
    assert_ok(launch_1d(module, "scale", 0, ARGS(A(NULL), aj_arg_int(7), A(y))));
    assert_floats(y, 5, 10, 6);
    assert_int_equal(heard.builds, 0);

    assert_ok(launch_1d(module, "scale", 3, ARGS(A(slice_of(x, 2, 3, -1)), aj_arg_int(1), A(y))));
    assert_ok(launch_1d(module, "scale", 3, ARGS(A(y), aj_arg_int(2), A(y))));
    assert_floats(y, 6, 4, 2);
    release_all();
}

static void test_passes_numbers_structs_and_generics(void **state)
{
    aj_array *y = zeros_of(*state, "f32", 4, 0);
    assert_ok(launch_1d(module, "numbers", 1,
                        ARGS(aj_arg_int(255), aj_arg_int(-7), aj_arg_int(1), aj_arg_int(3), A(y))));
    assert_floats(y, 255, -7, 1, 3);

    struct {
        float mass;
        aj_array *cells;
    } body = {3, y};
    const float v[] = {2, 5};
    assert_ok(launch_1d(module, "weigh", 2,
                        ARGS(aj_arg_value(NULL, &body, sizeof body), aj_arg_value("vec2f", v, 8))));
    assert_ok(launch_1d(module, "double", 4, ARGS(A(y), aj_arg_float(0.5))));
    assert_floats(y, 3, 7.5F, 0.5F, 1.5F);

    int16_t number = 21;
    aj_array *shorts = zeros_of(*state, "i16", 1, 0);
    assert_ok(aj_array_write(shorts, &number, sizeof number));
    assert_ok(launch_1d(module, "double", 1, ARGS(A(shorts), aj_arg_int(2))));
    assert_ok(aj_array_read(shorts, &number, sizeof number));
    assert_int_equal(number, 42);
    release_all();
}

static void test_more_or_fewer_axes_than_the_kernel_asks_for(void **state)
{
    aj_array *y = zeros_of(*state, "f32", 2, 0);
    aj_launch_config config = {.ndim = 3, .dim = {2, 3, 4}};
    assert_ok(launch_with(module, "count", config, ARGS(A(y))));
    assert_floats(y, 12, 12);
    assert_ok(launch_1d(module, "grid", 2, ARGS(A(y))));
    assert_floats(y, 0, 10);
    release_all();
}

static void test_bad_arguments_are_refused_before_anything_runs(void **state)
{
    aj_array *y = floats_of(*state, 0, FLOATS(1, 1, 1, 1));
    aj_array *ints = zeros_of(*state, "i32", 4, 0);
    aj_array *fixed = zeros_of(*state, "f32", 4, AJ_READ_ONLY);
    aj_arg one = aj_arg_int(1);
    assert_fails(launch_1d(module, "scale", 4, ARGS(A(y), one)), AJ_ERR_ARGUMENT, "'scale'",
                 "3 arguments (x, k, y)", "got 2");
    assert_fails(launch_1d(module, "scale", 4, ARGS(A(ints), one, A(y))), AJ_ERR_TYPE, "'x'",
                 "needs a 1D array of f32", "got a 1D array of i32");
    assert_fails(launch_1d(module, "peek", 4, ARGS(A(y), one, A(y))), AJ_ERR_TYPE, "needs a 2D",
                 "got a 1D");
    assert_fails(launch_1d(module, "scale", 4, ARGS(one, one, A(y))), AJ_ERR_TYPE, "an integer");
    assert_fails(launch_1d(module, "scale", 4, ARGS(A(y), A(y), A(y))), AJ_ERR_TYPE, "'k'");
    assert_fails(launch_1d(module, "divide", 1, ARGS(aj_arg_float(1), A(y))), AJ_ERR_TYPE, "'n'",
                 "i32", "a float");
    assert_fails(launch_1d(module, "divide", 1, ARGS(aj_arg_int(INT64_C(1) << 31), A(y))),
                 AJ_ERR_ARGUMENT, "'n'", "2147483648", "does not fit");
    assert_fails(launch_1d(module, "numbers", 1, ARGS(aj_arg_int(-1), one, one, one, A(y))),
                 AJ_ERR_ARGUMENT, "'a'", "u8", "-1");
    assert_fails(launch_1d(module, "scale", 4, ARGS(A(y), aj_arg_value("i32", &one, 4), A(y))),
                 AJ_ERR_TYPE, "'k'", "f32", "i32");
    assert_fails(launch_1d(module, "scale", 4, ARGS(A(y), aj_arg_value(NULL, &one, 8), A(y))),
                 AJ_ERR_TYPE, "4 bytes", "got 8");
    assert_fails(launch_1d(module, "scale", 4, ARGS(A(y), one, A(fixed))), AJ_ERR_ARGUMENT, "'y'",
                 "read-only");
    assert_fails(launch_1d(module, "count", -1, ARGS(A(y))), AJ_ERR_ARGUMENT, "(-1)");
    assert_fails(launch_1d(module, "wrong", 1, ARGS(A(y))), AJ_ERR_SOURCE, "launch.aj:18",
                 "missing");
    if (*state != aj_device_at(0)) {
        aj_array *host = zeros_of(aj_device_at(0), "f32", 4, 0);
        assert_fails(launch_1d(module, "scale", 4, ARGS(A(y), one, A(host))), AJ_ERR_ARGUMENT,
                     "'y'", "is on cpu");
    }
    assert_floats(y, 1, 1, 1, 1);
    release_all();
}

static aj_status launch_and_wait(aj_device *device, const char *name, const aj_arg *args,
                                 size_t count)
{
    aj_status status = launch_1d(module, name, 1, args, count);
    return status == AJ_OK ? aj_device_synchronize(device) : status;
}

static void test_faults_say_where_and_what(void **state)
{
    aj_device *device = *state;
    aj_array *y = zeros_of(device, "f32", 1, 0);
    aj_array *x = NULL;
    assert_ok(aj_array_create(device, "f32", 2, (int64_t[]){2, 3}, 0, &x));
    hold(x);
    assert_ok(launch_and_wait(device, "peek", ARGS(A(x), aj_arg_int(-3), A(y))));
    assert_fails(launch_and_wait(device, "peek", ARGS(A(x), aj_arg_int(3), A(y))), AJ_ERR_FAULT,
                 "launch.aj:4", "index 3", "axis 1 of 'x'", "(2, 3)", "kernel 'peek'", "thread 0",
                 "y[tid()] = x[tid(), j]");
    assert_fails(launch_and_wait(device, "divide", ARGS(aj_arg_int(0), A(y))), AJ_ERR_FAULT,
                 "launch.aj:6", "division by zero");
    assert_fails(launch_and_wait(device, "divide", ARGS(aj_arg_int(9), A(y))), AJ_ERR_FAULT,
                 "n is too large");
    assert_ok(launch_and_wait(device, "divide", ARGS(aj_arg_int(2), A(y))));
    assert_floats(y, 3);
    release_all();
}

static void test_check_races_names_both_lines(void **state)
{
    aj_array *x = floats_of(*state, 0, FLOATS(1, 2, 3));
    assert_ok(launch_1d(module, "spread", 1, ARGS(A(x))));
    assert_floats(x, 3, 2, 3);
    assert_fails(launch_1d(module, "spread", 3, ARGS(A(x))), AJ_ERR_FAULT, "launch.aj:15",
                 "launch.aj:16");
    release_all();
}

static void test_proofs_make_few_variants(void **state)
{
    enum {
        INDICES = 4,
        MOST_VARIANTS = 9
    };
    aj_module *own = NULL;
    assert_ok(aj_module_create("few.aj",
                               "kernel pick(x: f32[], a: i32, b: i32, c: i32, d: i32) { x[0] = "
                               "x[a] + x[b] + x[c] + x[d] - 3 * x[1] }",
                               &own));
    assert_ok(aj_module_set_option(own, "check_cuda", 0));
    aj_array *x = floats_of(*state, 0, FLOATS(0, 1));
    listen_to_log();
    for (int signs = 0; signs < 1 << INDICES; signs++) {
        aj_arg args[1 + INDICES] = {A(x)};
        for (int i = 0; i < INDICES; i++)
            args[1 + i] =
                aj_arg_int(signs >> i & 1 ? -1 : 1); /* a negative index keeps its check */
        assert_ok(launch_1d(own, "pick", 1, args, LENGTH(args)));
    }
    assert_floats(x, 1, 1);
    assert_in_range(heard.builds, 0, MOST_VARIANTS);
    aj_module_release(own);
    release_all();
}

static int64_t block_dim_of(aj_kernel *kernel)
{
    int64_t value = 0;
    assert_ok(aj_kernel_get_option(kernel, "block_dim", &value));
    return value;
}

static void test_the_innermost_option_wins(void **state)
{
    (void)state;
    aj_kernel *kernel = NULL;
    assert_ok(aj_kernel_create(module, "kernel own() {}", &kernel));
    int64_t initial = block_dim_of(kernel);
    assert_ok(aj_set_option("block_dim", 32));
    assert_int_equal(block_dim_of(kernel), 32);
    assert_ok(aj_kernel_set_option(kernel, "block_dim", 128));
    assert_ok(aj_module_set_option(module, "block_dim", 96));
    assert_int_equal(block_dim_of(kernel), 128);
    assert_ok(aj_kernel_set_option(kernel, "block_dim", AJ_INHERIT));
    assert_int_equal(block_dim_of(kernel), 96);
    assert_ok(aj_module_set_option(module, "block_dim", AJ_INHERIT));
    assert_ok(aj_set_option("block_dim", AJ_INHERIT));
    assert_int_equal(block_dim_of(kernel), initial);
    aj_kernel_release(kernel);

    assert_ok(aj_module_get_kernel(module, "spread", &kernel));
    assert_int_equal(block_dim_of(kernel), 64);
    aj_kernel_release(kernel);
}

static void test_wrong_names_suggest_right_ones(void **state)
{
    (void)state;
    aj_kernel *kernel = NULL;
    aj_module *other = NULL;
    aj_device *device = NULL;
    assert_fails(aj_set_option("fastmath", 1), AJ_ERR_NOT_FOUND, "did you mean 'fast_math'");
    assert_fails(aj_set_option("zzz", 1), AJ_ERR_NOT_FOUND, "enable_backward, fast_math");
    assert_fails(aj_set_option("block_dim", 0), AJ_ERR_ARGUMENT, "from 1 to 1024");
    assert_fails(aj_module_create("m.aj", "kernel k() options(max_unrol=2) {}", &other),
                 AJ_ERR_SOURCE, "m.aj:1", "did you mean 'max_unroll'");
    assert_fails(aj_module_get_kernel(module, "scael", &kernel), AJ_ERR_NOT_FOUND, "mean 'scale'");
    assert_fails(aj_module_load("no/such.aj", &other), AJ_ERR_NOT_FOUND, "no/such.aj");
    assert_fails(aj_kernel_create(module, "", &kernel), AJ_ERR_SOURCE, "one kernel, not 0");
    assert_fails(aj_device_get("cuda:x", &device), AJ_ERR_NOT_FOUND, "cuda:N");
}

static bool emits(aj_kernel *kernel, const aj_arg *args, uint32_t form, const char *part)
{
    aj_launch_config config = {.size = sizeof config, .dim = {3}};
    char *code = NULL;
    assert_ok(aj_kernel_emit(kernel, args ? &config : NULL, args, 3, form, &code));
    bool found = strstr(code, part) != NULL;
    aj_text_release(code);
    return found;
}

static void test_lists_and_emits_kernels(void **state)
{
    aj_kernel *kernel = NULL;
    const char *dtype = NULL;
    assert_ok(aj_module_get_kernel(module, aj_module_kernel_at(module, 0), &kernel));
    assert_ok(aj_kernel_check(kernel));
    assert_string_equal(aj_kernel_param_at(kernel, 1, &dtype), "k");
    assert_string_equal(dtype, "f32");
    assert_null(aj_kernel_param_at(kernel, 3, &dtype));

    aj_array *x = zeros_of(*state, "f32", 3, AJ_REQUIRES_GRAD);
    const aj_arg args[] = {A(x), aj_arg_float(2), A(zeros_of(*state, "f32", 3, 0))};
    assert_true(emits(kernel, NULL, AJ_EMIT_SSA, "index"));
    assert_false(emits(kernel, args, AJ_EMIT_SSA, "index"));
    assert_false(emits(kernel, args, AJ_EMIT_SSA | AJ_EMIT_ADJOINT, "accumulate"));
    assert_true(emits(kernel, args, AJ_EMIT_CUDA | AJ_EMIT_ADJOINT, "__global__"));
    assert_false(emits(kernel, NULL, AJ_EMIT_C, "__global__"));
    aj_kernel_release(kernel);
    release_all();
}

static void test_evaluates_a_function(void **state)
{
    (void)state;
    const char *functions = "func pair() { return 2 * vec2(1.0, 3.0) }\n"
                            "func broken() { var n = 0; return 1 / n }";
    const char *dtype = NULL;
    float value[2] = {0};
    assert_fails(aj_evaluate(functions, "pair", &dtype, value, 4), AJ_ERR_ARGUMENT, "8 bytes");
    assert_string_equal(dtype, "vec2");
    assert_ok(aj_evaluate(functions, "pair", &dtype, value, sizeof value));
    assert_true(value[0] == 2 && value[1] == 6);
    assert_fails(aj_evaluate(functions, "broken", &dtype, value, sizeof value), AJ_ERR_FAULT,
                 "zero");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_launches_and_reuses_its_code),
        cmocka_unit_test(test_passes_numbers_structs_and_generics),
        cmocka_unit_test(test_more_or_fewer_axes_than_the_kernel_asks_for),
        cmocka_unit_test(test_bad_arguments_are_refused_before_anything_runs),
        cmocka_unit_test(test_faults_say_where_and_what),
        cmocka_unit_test(test_check_races_names_both_lines),
        cmocka_unit_test(test_proofs_make_few_variants),
        cmocka_unit_test(test_the_innermost_option_wins),
        cmocka_unit_test(test_wrong_names_suggest_right_ones),
        cmocka_unit_test(test_lists_and_emits_kernels),
        cmocka_unit_test(test_evaluates_a_function),
    };
    assert_ok(aj_module_create("launch.aj", source, &module));
    int failures = run_on_devices(tests);
    aj_module_release(module);
    return failures;
}
