/* Custom ops, conditionals, untracked values, and handles that are retained. */
#include "tests/c/helpers/tape.h"

typedef struct {
    int forwards;
    int releases;
} counts;

static aj_status square_on_host(void *context, aj_array *const *values, aj_array *const *none)
{
    assert_null(none);
    ((counts *)context)->forwards++;
    float x = 0;
    assert_ok(aj_array_read(values[0], &x, sizeof x));
    return aj_array_write(values[1], &(float){x * x}, sizeof x);
}

static aj_status times_slope(aj_array *x, aj_array *given, aj_array *made)
{
    assert_ok(launch_1d(module, "multiply", 1, ARGS(A(x), A(given), A(made))));
    return launch_1d(module, "scale", 1, ARGS(A(made), aj_arg_uint(2), A(made)));
}

static aj_status square_vjp(void *context, aj_array *const *values, aj_array *const *gradients)
{
    (void)context;
    assert_null(values[1]);
    return times_slope(values[0], gradients[1], gradients[0]);
}

static aj_status square_jvp(void *context, aj_array *const *values, aj_array *const *tangents)
{
    (void)context;
    return times_slope(values[0], tangents[0], tangents[1]);
}

static void count_release(void *context)
{
    ((counts *)context)->releases++;
}

static aj_status square_in_place(counts *seen, aj_array *x)
{
    aj_custom_op square = {sizeof square, 0,          "square",      square_on_host,
                           square_vjp,    square_jvp, count_release, seen};
    return aj_custom_run(&square, (aj_operand[]){{x, AJ_SAVED}, {x, AJ_OUTPUT}}, 2);
}

static void test_a_custom_op_on_a_tape_and_in_forward_mode(void **state)
{
    counts seen = {0};
    aj_array *x = input(*state, 3);
    aj_array *y = blank(*state, 1);
    record();
    assert_ok(aj_array_copy(y, x));
    assert_ok(square_in_place(&seen, y));
    assert_ok(square_in_place(&seen, y));
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 108);
    assert_int_equal(seen.releases, 0);

    aj_array *tangent = NULL;
    assert_ok(aj_forward_begin());
    assert_ok(aj_array_set_tangent(x, floats_of(*state, 0, FLOATS(1))));
    assert_ok(square_in_place(&seen, x));
    assert_ok(aj_array_get_tangent(x, &tangent));
    assert_ok(aj_forward_end());
    assert_floats(hold(tangent), 6);
    finish();
    assert_int_equal(seen.forwards, 3);
    assert_int_equal(seen.releases, 3);
}

static void test_each_direction_has_a_tangent_of_its_own(void **state)
{
    counts seen = {0};
    aj_array *x = input(*state, 3);
    aj_array *tangents[3] = {NULL};
    assert_ok(aj_forward_begin_along(LENGTH(tangents)));
    assert_ok(aj_array_set_tangent(x, floats_of(*state, 0, FLOATS(1))));
    assert_ok(aj_array_set_tangent_along(x, 2, floats_of(*state, 0, FLOATS(-2))));
    assert_fails(aj_array_set_tangent_along(x, 3, x), AJ_ERR_ARGUMENT, "3 directions");
    assert_ok(square_in_place(&seen, x));
    apply("square", x, x);
    for (size_t i = 0; i < LENGTH(tangents); i++)
        assert_ok(aj_array_get_tangent_along(x, i, &tangents[i]));
    assert_ok(aj_forward_end());
    assert_floats(hold(tangents[0]), 108);
    assert_floats(hold(tangents[1]), 0);
    assert_floats(hold(tangents[2]), -216);
    release_all();
}

typedef struct {
    aj_array *value;
    aj_array *left;
} loop;

static aj_status square_and_count(void *context)
{
    static const char source[] = "kernel count_down(left: i32[]) { left[0] -= 1 }";
    const loop *arrays = context;
    aj_module *counter = NULL;
    assert_ok(aj_module_create("counter", source, &counter));
    apply("square", arrays->value, arrays->value);
    aj_status status = launch_1d(counter, "count_down", 1, ARGS(A(arrays->left)));
    aj_module_release(counter);
    return status;
}

static void test_a_tape_follows_the_trips_of_a_graphs_loop(void **state)
{
    aj_array *x = input(*state, 2);
    loop arrays = {blank(*state, 1), zeros_of(*state, "i32", 1, 0)};
    aj_graph *graph = NULL;
    assert_ok(aj_capture_begin());
    assert_ok(aj_array_copy(arrays.value, x));
    assert_ok(aj_while(arrays.left, square_and_count, &arrays));
    assert_ok(aj_if(arrays.left, square_and_count, NULL, &arrays));
    assert_ok(aj_capture_end(&graph));

    assert_ok(aj_array_write(arrays.left, &(int32_t){3}, sizeof(int32_t)));
    assert_ok(aj_graph_launch(graph));
    assert_floats(arrays.value, 256);

    assert_ok(aj_array_write(arrays.left, &(int32_t){2}, sizeof(int32_t)));
    aj_graph_release(aj_graph_retain(graph));
    record();
    assert_ok(aj_graph_launch(graph));
    assert_ok(backward_of_sum(arrays.value));
    assert_floats(grad_of(x), 32);
    assert_fails(aj_while(x, square_and_count, &arrays), AJ_ERR_TYPE, "integer or bool");
    aj_graph_release(graph);
    finish();
}

static void test_untracked_values_are_refused_unless_they_are_detached(void **state)
{
    aj_array *x = input(*state, 3);
    aj_array *from_host = zeros_of(*state, "f32", 1, 0);
    aj_array *constant = NULL;
    assert_ok(aj_array_detach(from_host, &constant));
    aj_array *factors[] = {from_host, hold(constant)};
    assert_false(aj_array_is_differentiated(x));

    for (size_t i = 0; i < LENGTH(factors); i++) {
        aj_array *y = blank(*state, 1);
        record();
        assert_true(aj_is_recording() && aj_array_is_differentiated(x));
        fill(from_host, 5);
        assert_ok(aj_array_set_untracked(from_host, "it came from a file"));
        assert_ok(launch_1d(module, "multiply", 1, ARGS(A(x), A(factors[i]), A(y))));
        if (factors[i] == constant)
            assert_ok(backward_of_sum(y));
        else
            assert_fails(backward_of_sum(y), AJ_ERR_GRADIENT, "it came from a file");
    }
    assert_floats(grad_of(x), 5);
    finish();
}

static void test_arrays_of_a_modules_own_struct(void **state)
{
    const char *spring = NULL;
    assert_ok(aj_module_get_type(aj_module_retain(module), "Spring", &spring));
    aj_module_release(module);
    assert_int_equal(info_of(zeros_of(*state, spring, 2, 0)).element_size, 12);
    assert_int_not_equal(aj_module_get_type(module, "Sprung", &spring), AJ_OK);
    release_all();
}

static void test_settings_by_call(void **state)
{
    assert_fails(aj_set_setting("ADJIT_NOTHING", "1"), AJ_ERR_NOT_FOUND, "ADJIT_NOTHING");
    aj_module *fresh = NULL;
    aj_array *x = zeros_of(aj_device_at(0), "f32", 1, 0);
    (void)state;
    assert_ok(aj_module_create("fresh", "kernel k(x: f32[]) { x[0] = 0.3125 }", &fresh));
    assert_ok(aj_set_setting("ADJIT_CLANG", "/no/such/clang"));
    assert_fails(launch_1d(fresh, "k", 1, ARGS(A(x))), AJ_ERR_COMPILER, "/no/such/clang");
    assert_ok(aj_set_setting("ADJIT_CLANG", NULL));
    assert_ok(launch_1d(fresh, "k", 1, ARGS(A(x))));
    assert_floats(x, 0.3125F);
    aj_module_release(fresh);
    release_all();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_custom_op_on_a_tape_and_in_forward_mode),
        cmocka_unit_test(test_each_direction_has_a_tangent_of_its_own),
        cmocka_unit_test(test_a_tape_follows_the_trips_of_a_graphs_loop),
        cmocka_unit_test(test_untracked_values_are_refused_unless_they_are_detached),
        cmocka_unit_test(test_arrays_of_a_modules_own_struct),
        cmocka_unit_test(test_settings_by_call),
    };
    assert_ok(aj_module_create("tape.aj", tape_source, &module));
    int failures = run_on_devices(tests);
    aj_module_release(module);
    return failures;
}
