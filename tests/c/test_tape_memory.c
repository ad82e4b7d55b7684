/* Tapes and memory that is overwritten, shared or mapped. */
#include "tests/c/helpers/tape.h"

static void test_linear_kernels_and_fresh_states_copy_nothing(void **state)
{
    aj_array *x = input(*state, 1, 2);
    aj_array *states = blank(*state, 6);
    record();
    assert_ok(
        launch_1d(module, "scale", 2, ARGS(A(x), aj_arg_int(2), A(slice_of(states, 0, 2, 1)))));
    apply("square", slice_of(states, 0, 2, 1), slice_of(states, 2, 2, 1));
    apply("square", slice_of(states, 2, 2, 1), slice_of(states, 4, 2, 1));
    assert_ok(aj_tape_end(tape));
    fill(x, 0);
    assert_ok(backward_of_sum(slice_of(states, 4, 2, 1)));
    assert_floats(grad_of(x), 64, 512);
    assert_int_equal(tape_info().snapshot_bytes + tape_info().log_bytes, 0);
    finish();
}

static void test_rows_picked_by_a_parameter_are_copied_only_when_overwritten(void **state)
{
    aj_array *x = input(*state, 1, 2);
    aj_array *f = blank(*state, 2);
    aj_array *states = NULL;
    assert_ok(aj_array_view(blank(*state, 6), NULL, 0, 2, (int64_t[]){3, 2}, NULL, &states));
    hold(states);
    record();
    assert_ok(launch_1d(module, "put", 2, ARGS(A(x), aj_arg_int(0), A(states))));
    for (int t = 0; t < 2; t++) {
        assert_ok(launch_1d(module, "take_square", 2, ARGS(A(states), aj_arg_int(t), A(f))));
        assert_ok(launch_1d(module, "put", 2, ARGS(A(f), aj_arg_int(t + 1), A(states))));
    }
    assert_int_equal(tape_info().snapshot_bytes, 0);
    assert_ok(launch_1d(module, "put", 2, ARGS(A(f), aj_arg_int(-2), A(states))));
    assert_int_equal(tape_info().snapshot_bytes, 6 * sizeof(float));
    assert_ok(backward_of_sum(f));
    assert_floats(grad_of(x), 4, 32);
    finish();
}

typedef enum {
    BY_KERNEL,
    BY_COPY,
    BY_FILL,
    BY_UPLOAD,
    BY_WRAPPER,
    BY_MAP,
    WAYS
} way;

/* Sets both elements to 25. */
static void overwrite(aj_array *array, way how)
{
    aj_array_info info = info_of(array);
    const float values[] = {25, 25};
    aj_array *wrapper = NULL;
    if (how == BY_KERNEL) {
        apply("square", floats_of(info.device, 0, FLOATS(5, 5)), array);
    } else if (how == BY_COPY) {
        assert_ok(aj_array_copy(array, floats_of(aj_device_at(0), 0, values, 2)));
    } else if (how == BY_FILL) {
        fill(array, values[0]);
    } else if (how == BY_WRAPPER) {
        info.flags = 0;
        assert_ok(aj_array_wrap(&info, NULL, NULL, &wrapper));
        fill(hold(wrapper), values[0]);
    } else if (how == BY_MAP && info.device == aj_device_at(0)) {
        assert_ok(aj_array_map(array));
        memcpy(info.data, values, sizeof values);
        aj_array_unmap(array);
    } else {
        assert_ok(aj_array_write(array, values, sizeof values));
    }
}

static void test_inputs_overwritten_after_the_launch(void **state)
{
    for (way how = 0; how < WAYS; how++) {
        aj_array *x = input(*state, 1, 2);
        aj_array *y = blank(*state, 2);
        record();
        apply("square", x, blank(*state, 2));
        apply("square", x, y);
        assert_ok(aj_tape_end(tape));
        overwrite(x, how);
        assert_ok(backward_of_sum(y));
        assert_floats(grad_of(x), 2, 4);
        assert_floats(x, 25, 25);
        assert_int_equal(tape_info().snapshot_bytes, 2 * sizeof(float));
        finish();
    }
}

static void test_an_overwrite_between_launches_ends_the_path(void **state)
{
    for (way how = 0; how < WAYS; how++) {
        aj_array *x = input(*state, 1, 2);
        aj_array *t = blank(*state, 2);
        aj_array *y = blank(*state, 2);
        record();
        apply("square", x, t);
        apply("square", t, y);
        overwrite(t, how);
        apply("add_into", t, y);
        assert_ok(backward_of_sum(y));
        assert_floats(y, 26, 41);
        assert_floats(grad_of(x), 4, 32);
        finish();
    }
}

static void test_a_lasting_map_cuts_only_what_changes(void **state)
{
    if (*state != aj_device_at(0))
        skip();
    aj_array *x = input(*state, 1, 2);
    aj_array *t = blank(*state, 2);
    aj_array *y = blank(*state, 2);
    assert_ok(aj_array_map(t));
    record();
    apply("square", x, t);
    ((float *)info_of(t).data)[0] = 3;
    apply("square", t, y);
    ((float *)info_of(t).data)[1] = 3;
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 0, 32);
    finish();
}

static void test_a_write_while_paused_is_refused(void **state)
{
    for (way how = 0; how <= WAYS; how++) {
        if (how == BY_WRAPPER)
            continue;
        aj_array *t = blank(*state, 2);
        aj_array *y = blank(*state, 2);
        record();
        apply("square", input(*state, 1, 2), t);
        assert_ok(aj_tape_end(tape));
        assert_ok(aj_array_map(slice_of(t, 0, 1, 1))); /* only a look */
        aj_array_unmap(t);
        if (how < WAYS)
            overwrite(t, how);
        assert_ok(aj_tape_begin(tape));
        apply("square", t, y);
        if (how < WAYS)
            assert_fails(backward_of_sum(y), AJ_ERR_GRADIENT, "tape.aj:1", "argument 'x'",
                         "not recording");
        else
            assert_ok(backward_of_sum(y));
        finish();
    }
}

static void test_a_mapped_input_is_copied_once_while_it_stays_the_same(void **state)
{
    if (*state != aj_device_at(0))
        skip();
    aj_array *x = input(*state, 1, 2);
    aj_array *y = blank(*state, 2);
    assert_ok(aj_array_map(x));
    record();
    apply("square", x, blank(*state, 2));
    apply("square", x, blank(*state, 2));
    assert_int_equal(tape_info().snapshot_bytes, 2 * sizeof(float));
    ((float *)info_of(x).data)[1] = 5;
    apply("square", x, y);
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 2, 10);
    finish();
}

static void test_in_place_and_ping_pong(void **state)
{
    aj_array *x = input(*state, 1, 2);
    aj_array *a = zeros_of(*state, "f32", 2, 0);
    aj_array *b = zeros_of(*state, "f32", 2, 0);
    record();
    assert_ok(aj_array_copy(a, x));
    apply("square", a, b);
    apply("square", b, a);
    apply("square", a, a);
    assert_ok(backward_of_sum(a));
    assert_floats(a, 1, 256);
    assert_floats(grad_of(x), 8, 1024);
    finish();
}

static void test_views_share_one_gradient(void **state)
{
    aj_array *x = input(*state, 1, 2);
    aj_array *t = zeros_of(*state, "f32", 4, 0);
    aj_array *odd = slice_of(t, 3, 2, -2);
    aj_array *tail = slice_of(t, 1, 3, 1);
    aj_array *y = blank(*state, 3);
    assert_ok(aj_array_set_grad(tail, blank(*state, 3)));
    record();
    apply("square", x, odd);
    assert_ok(aj_array_copy(slice_of(t, 2, 2, 1), slice_of(t, 3, 2, -1)));
    apply("square", tail, y);
    assert_ok(backward_of_sum(y));
    assert_floats(y, 16, 1, 0);
    assert_floats(grad_of(x), 4, 32);
    finish();
}

static void test_a_repeated_element_sums_its_gradient(void **state)
{
    aj_array *x = input(*state, 3);
    aj_array *y = blank(*state, 4);
    record();
    apply("square", slice_of(x, 0, 4, 0), y);
    assert_ok(aj_tape_end(tape));
    fill(x, 0);
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 24);
    assert_int_equal(tape_info().snapshot_bytes, sizeof(float));
    finish();
}

static void test_a_value_that_lies_in_a_gradient(void **state)
{
    aj_array *x = input(*state, 3);
    aj_array *y = blank(*state, 1);
    aj_array *z = blank(*state, 1);
    fill(grad_of(y), 5);
    record();
    assert_ok(launch_1d(module, "multiply", 1, ARGS(A(x), A(grad_of(y)), A(y))));
    apply("add_into", y, z);
    assert_ok(backward_of_sum(z));
    assert_floats(grad_of(x), 30); /* the seed is 5, plus 1 from z */
    finish();
}

static void test_stale_tapes_and_replay(void **state)
{
    aj_array *x = input(*state, 1, 2);
    record();
    aj_array *made_inside = input(*state, 1, 1);
    aj_array *t = floats_of(*state, 0, FLOATS(10, 10));
    aj_array *sum = blank(*state, 2);
    aj_array *y = blank(*state, 2);
    apply("add_into", x, t);
    apply("add_into", t, sum);
    apply("add_into", made_inside, sum);
    apply("square", sum, y);
    assert_ok(launch_1d(module, "multiply", 2, ARGS(A(x), A(x), A(blank(*state, 2)))));
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(made_inside), 24, 26);

    uint64_t held = tape_info().snapshot_bytes;
    fill(x, 4);
    fill(made_inside, 2);
    assert_int_equal(tape_info().snapshot_bytes, held);
    assert_fails(backward_of_sum(y), AJ_ERR_GRADIENT, "stale", "'multiply'", "replay");
    assert_floats(grad_of(x), 24, 26);

    assert_ok(aj_tape_replay(tape));
    assert_floats(y, 256, 256);
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 56, 58);

    assert_ok(aj_array_map(x));
    aj_array_unmap(x);
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 88, 90);
    finish();
}

static void test_a_full_log_pool_grows(void **state)
{
    const int32_t counts[] = {200, 3};
    aj_array *x = input(*state, 0, 2);
    aj_array *s = blank(*state, 2);
    aj_array *times = zeros_of(*state, "i32", 2, 0);
    assert_ok(aj_array_write(times, counts, sizeof counts));
    assert_ok(aj_module_set_option(module, "log_pool_bytes", 64));
    record();
    assert_ok(aj_array_copy(s, x));
    assert_ok(launch_1d(module, "square_often", 2, ARGS(A(s), A(times))));
    assert_ok(aj_module_set_option(module, "log_pool_bytes", AJ_INHERIT));
    assert_floats(s, 0, 256);
    assert_ok(backward_of_sum(s));
    assert_floats(grad_of(x), 0, 1024);
    assert_true(tape_info().log_bytes >= 203 * sizeof(float));
    finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_linear_kernels_and_fresh_states_copy_nothing),
        cmocka_unit_test(test_rows_picked_by_a_parameter_are_copied_only_when_overwritten),
        cmocka_unit_test(test_inputs_overwritten_after_the_launch),
        cmocka_unit_test(test_an_overwrite_between_launches_ends_the_path),
        cmocka_unit_test(test_a_lasting_map_cuts_only_what_changes),
        cmocka_unit_test(test_a_write_while_paused_is_refused),
        cmocka_unit_test(test_a_mapped_input_is_copied_once_while_it_stays_the_same),
        cmocka_unit_test(test_in_place_and_ping_pong),
        cmocka_unit_test(test_views_share_one_gradient),
        cmocka_unit_test(test_a_repeated_element_sums_its_gradient),
        cmocka_unit_test(test_a_value_that_lies_in_a_gradient),
        cmocka_unit_test(test_stale_tapes_and_replay),
        cmocka_unit_test(test_a_full_log_pool_grows),
    };
    assert_ok(aj_module_create("tape.aj", tape_source, &module));
    int failures = run_on_devices(tests);
    aj_module_release(module);
    return failures;
}
