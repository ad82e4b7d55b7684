/* Graphs, alone and with tapes. */
#include "tests/c/helpers/tape.h"

static aj_graph *end_capture(void)
{
    aj_graph *graph = NULL;
    assert_ok(aj_capture_end(&graph));
    return graph;
}

static void test_work_runs_only_when_the_graph_does(void **state)
{
    aj_array *x = floats_of(*state, 0, FLOATS(1, 2));
    aj_array *sum = zeros_of(*state, "f32", 2, 0);
    aj_array *host = zeros_of(aj_device_at(0), "f32", 2, AJ_PINNED);
    aj_array *temporary = NULL;
    float values[] = {10, 20};
    assert_ok(aj_capture_begin());
    assert_true(aj_is_capturing());
    assert_ok(aj_array_create(*state, "f32", 1, (int64_t[]){2}, 0, &temporary));
    apply("add_into", x, temporary);
    apply("add_into", temporary, sum);
    assert_ok(aj_array_write(temporary, values, sizeof values));
    apply("add_into", temporary, sum);
    fill(temporary, 100);
    fill(slice_of(temporary, 1, 2, -1), 100);
    apply("add_into", temporary, sum);
    assert_ok(aj_array_copy(host, slice_of(sum, 1, 2, -1)));
    aj_array_release(temporary);
    aj_graph *graph = end_capture();
    values[0] = 0;

    assert_floats(sum, 0, 0);
    assert_ok(aj_graph_launch(graph));
    assert_floats(host, 122, 111);
    fill(x, 0);
    assert_ok(aj_graph_launch(graph));
    assert_floats(host, 242, 221);

    release_all();
    assert_ok(aj_graph_launch(graph));
    aj_graph_release(graph);
    assert_ok(aj_device_synchronize(*state));
}

static void test_misuse_is_an_error(void **state)
{
    aj_graph *graph = NULL;
    aj_array *x = floats_of(*state, 0, FLOATS(3));
    aj_array *y = blank(*state, 1);
    float value = 0;
    assert_fails(aj_capture_end(&graph), AJ_ERR_STATE, "not capturing");
    assert_ok(aj_capture_begin());
    graph = end_capture();

    assert_ok(aj_capture_begin());
    assert_fails(aj_capture_begin(), AJ_ERR_STATE, "already capturing");
    assert_fails(aj_device_synchronize(*state), AJ_ERR_STATE, "being captured");
    record();
    apply("square", x, y);
    assert_ok(aj_tape_end(tape));
    assert_floats(x, 3);
    assert_fails(aj_array_read(y, &value, sizeof value), AJ_ERR_STATE, "no values yet");
    assert_ok(aj_capture_end(NULL));

    assert_floats(y, 0);
    assert_fails(backward_of_sum(y), AJ_ERR_GRADIENT, "has not run");
    aj_graph_release(graph);
    finish();
}

/* y = (x^2 + x)^2, in place and through an array that is only added to. */
static aj_array *record_model(aj_device *device, aj_array *x, aj_array *sum)
{
    record();
    aj_array *y = blank(device, 2);
    assert_ok(aj_array_copy(y, x));
    apply("square", y, y);
    apply("add_into", y, sum);
    apply("add_into", x, sum);
    apply("square", sum, y);
    assert_ok(aj_tape_end(tape));
    return y;
}

static void test_a_graph_holds_a_tape_and_its_backward(void **state)
{
    aj_array *x = input(*state, 1, 2);
    aj_array *sum = blank(*state, 2);
    assert_ok(aj_capture_begin());
    fill(sum, 0);
    aj_array *y = record_model(*state, x, sum);
    assert_ok(backward_of_sum(y));
    fill(grad_of(y), 2);
    assert_ok(aj_tape_backward(tape, NULL, 0));
    aj_graph *graph = end_capture();

    assert_floats(grad_of(x), 0, 0);
    assert_ok(aj_graph_launch(graph));
    assert_floats(grad_of(x), 3 * 12, 3 * 60);
    fill(x, 1);
    assert_ok(aj_graph_launch(graph));
    assert_floats(grad_of(x), 6 * 12, 3 * 72);
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 7 * 12, 3 * 72 + 12);

    aj_tape_release(tape);
    tape = NULL;
    fill(grad_of(x), 0);
    assert_ok(aj_graph_launch(graph));
    assert_floats(grad_of(x), 36, 36);
    aj_graph_release(graph);
    finish();
}

static void test_launching_a_graph_refreshes_its_tape(void **state)
{
    aj_array *x = input(*state, 1, 2);
    assert_ok(aj_capture_begin());
    aj_array *y = blank(*state, 2);
    record();
    apply("square", x, y);
    apply("square", y, y);
    assert_ok(aj_tape_end(tape));
    aj_graph *graph = end_capture();

    assert_ok(aj_graph_launch(graph));
    fill(x, 3);
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 4, 32);
    assert_ok(aj_graph_launch(graph));
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 112, 140);

    fill(x, 1);
    assert_fails(backward_of_sum(y), AJ_ERR_GRADIENT, "stale");
    assert_ok(aj_graph_launch(graph));
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 116, 144);
    aj_graph_release(graph);
    finish();
}

static void test_forward_and_backward_in_two_graphs(void **state)
{
    aj_array *x = input(*state, 1, 2);
    aj_array *y = blank(*state, 2);
    assert_ok(aj_capture_begin());
    record();
    apply("square", x, y);
    assert_ok(aj_tape_end(tape));
    aj_graph *forward = end_capture();
    assert_ok(aj_capture_begin());
    assert_ok(backward_of_sum(y));
    aj_graph *backward = end_capture();

    assert_ok(aj_graph_launch(forward));
    assert_ok(aj_array_map(x));
    aj_array_unmap(x);
    assert_ok(aj_graph_launch(backward));
    assert_floats(grad_of(x), 2, 4);

    aj_tape_release(tape);
    tape = NULL;
    fill(x, 5);
    assert_fails(aj_graph_launch(backward), AJ_ERR_GRADIENT, "stale");
    assert_ok(aj_graph_launch(forward));
    assert_ok(aj_graph_launch(backward));
    assert_floats(grad_of(x), 12, 14);
    aj_graph_release(forward);
    aj_graph_release(backward);
    finish();
}

static void test_a_launch_of_a_graph_is_a_write(void **state)
{
    aj_array *x = input(*state, 1, 2);
    aj_array *y = blank(*state, 2);
    record();
    apply("square", x, y);
    assert_ok(aj_tape_end(tape));
    assert_ok(aj_capture_begin());
    fill(x, 7);
    aj_graph *graph = end_capture();
    assert_int_equal(tape_info().snapshot_bytes, 0);
    assert_ok(aj_graph_launch(graph));
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 2, 4);

    record();
    assert_ok(aj_graph_launch(graph));
    apply("square", x, y);
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 0, 0); /* the fill ends its path */
    aj_graph_release(graph);
    finish();
}

static void test_logs_and_value_gradients_in_a_graph(void **state)
{
    const int32_t counts[] = {1, 2};
    aj_array *x = input(*state, 1, 1);
    aj_array *s = blank(*state, 2);
    aj_array *times = zeros_of(*state, "i32", 2, 0);
    aj_array *by_k = zeros_of(*state, "f32", 1, 0);
    assert_ok(aj_array_write(times, counts, sizeof counts));
    assert_ok(aj_module_set_option(module, "log_pool_bytes", 1 << 14));
    assert_ok(aj_capture_begin());
    record();
    aj_arg k = aj_arg_with_grad(aj_arg_int(1), by_k);
    assert_ok(launch_1d(module, "scale", 2, ARGS(A(x), k, A(s))));
    assert_ok(launch_1d(module, "square_often", 2, ARGS(A(s), A(times))));
    assert_ok(backward_of_sum(s));
    aj_graph *graph = end_capture();
    assert_ok(aj_module_set_option(module, "log_pool_bytes", AJ_INHERIT));

    assert_ok(aj_graph_launch(graph));
    assert_ok(aj_graph_launch(graph));
    assert_floats(grad_of(x), 4, 8);
    assert_floats(by_k, 12);
    assert_ok(aj_array_fill(times, &(int32_t){1 << 13}, sizeof(int32_t)));
    assert_fails(aj_graph_launch(graph), AJ_ERR_GRADIENT, "log_pool_bytes");
    assert_floats(grad_of(x), 4, 8);
    aj_graph_release(graph);
    finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_work_runs_only_when_the_graph_does),
        cmocka_unit_test(test_misuse_is_an_error),
        cmocka_unit_test(test_a_graph_holds_a_tape_and_its_backward),
        cmocka_unit_test(test_launching_a_graph_refreshes_its_tape),
        cmocka_unit_test(test_forward_and_backward_in_two_graphs),
        cmocka_unit_test(test_a_launch_of_a_graph_is_a_write),
        cmocka_unit_test(test_logs_and_value_gradients_in_a_graph),
    };
    assert_ok(aj_module_create("tape.aj", tape_source, &module));
    int failures = run_on_devices(tests);
    aj_module_release(module);
    return failures;
}
