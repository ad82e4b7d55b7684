/* Tapes: seeds, accumulation, options, and the caller's own steps. */
#include "tests/c/helpers/tape.h"

static void test_a_first_gradient_builds_one_kernel_and_its_adjoint(void **state)
{
    aj_module *fresh = NULL;
    assert_ok(aj_module_create("first.aj", tape_source, &fresh));
    assert_ok(aj_module_set_option(fresh, "check_cuda", 0));
    assert_ok(aj_module_set_option(fresh, "interpret", 0));
    listen_to_log();
    aj_array *x = input(*state, 3);
    aj_array *y = blank(*state, 1);
    record();
    assert_ok(launch_1d(fresh, "power", 1, ARGS(A(x), A(y))));
    aj_module_release(fresh);
    assert_ok(aj_tape_end(tape));
    assert_ok(aj_tape_backward(tape, &(aj_seed){y, NULL}, 1));
    assert_floats(grad_of(x), 6);
    assert_int_equal(heard.builds, 2);
    assert_ptr_equal(aj_tape_array_at(tape, 0), x);
    assert_ptr_equal(aj_tape_array_at(tape, 1), y);
    assert_null(aj_tape_array_at(tape, 2));
    finish();
}

static void test_enable_backward(void **state)
{
    const struct {
        int64_t of_module;
        int64_t of_kernel;
        const char *cause;
    } rows[] = {
        {false, AJ_INHERIT, "module 'tape.aj'"},
        {true, AJ_INHERIT, NULL},
        {false, true, NULL},
        {true, false, "its own option"},
    };
    aj_kernel *kernel = NULL;
    assert_ok(aj_module_get_kernel(module, "power", &kernel));
    for (size_t i = 0; i < LENGTH(rows); i++) {
        assert_ok(aj_module_set_option(module, "enable_backward", rows[i].of_module));
        assert_ok(aj_kernel_set_option(kernel, "enable_backward", rows[i].of_kernel));
        aj_array *x = input(*state, 3);
        aj_array *y = blank(*state, 1);
        listen_to_log();
        record();
        apply("power", x, y);
        apply("power", x, y);
        assert_int_equal(heard.warnings, 0);
        assert_ok(backward_of_sum(y));
        assert_floats(y, 9);
        assert_floats(grad_of(x), rows[i].cause ? 0 : 6);
        assert_int_equal(heard.warnings, rows[i].cause ? 1 : 0);
        if (rows[i].cause)
            assert_true(strstr(heard.warning, "'power'") && strstr(heard.warning, rows[i].cause));
    }
    assert_ok(aj_kernel_set_option(kernel, "enable_backward", AJ_INHERIT));
    aj_kernel_release(kernel);
    finish();
}

static void test_inputs_accumulate_and_leftovers_are_no_seeds(void **state)
{
    aj_array *x = input(*state, 1, 2);
    aj_array *t = blank(*state, 2);
    aj_array *y = blank(*state, 2);
    record();
    apply("add_into", x, t);
    apply("square", t, y);
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(t), 2, 4);
    assert_floats(grad_of(y), 0, 0);
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 4, 8);

    fill(grad_of(x), 0);
    fill(slice_of(grad_of(t), 0, 1, 1), 2);
    assert_ok(aj_tape_backward(tape, NULL, 0));
    assert_floats(grad_of(x), 2, 0);

    assert_ok(aj_tape_backward(tape, &(aj_seed){t, grad_of(t)}, 1));
    assert_floats(grad_of(x), 4, 0);
    assert_ok(aj_tape_reset(tape));
    assert_floats(grad_of(x), 0, 0);
    assert_int_equal(tape_info().launches, 0);
    finish();
}

static void test_a_mapped_gradient_seeds_only_if_that_is_clear(void **state)
{
    if (*state != aj_device_at(0))
        skip();
    aj_array *x = input(*state, 1, 2);
    aj_array *y = blank(*state, 2);
    record();
    apply("add_into", x, y);
    assert_ok(backward_of_sum(y));
    assert_ok(aj_array_map(grad_of(y)));
    ((float *)info_of(grad_of(y)).data)[1] = 5;
    assert_fails(aj_tape_backward(tape, NULL, 0), AJ_ERR_GRADIENT, "may or may not be a seed");
    ((float *)info_of(grad_of(y)).data)[0] = 0;
    aj_array_unmap(grad_of(y));
    assert_ok(aj_tape_backward(tape, NULL, 0));
    assert_floats(grad_of(x), 1, 6);
    finish();
}

static void test_retain_grad_changes_no_other_gradient(void **state)
{
    aj_array *dead = input(*state, 1);
    aj_array *x = input(*state, 3);
    aj_array *t = zeros_of(*state, "f32", 1, AJ_REQUIRES_GRAD | AJ_RETAIN_GRAD);
    aj_array *y = blank(*state, 1);
    record();
    apply("square", dead, t);
    apply("square", x, t);
    apply("square", t, y);
    for (int pass = 1; pass <= 2; pass++) {
        assert_ok(backward_of_sum(y));
        assert_floats(grad_of(t), 18);
        assert_floats(grad_of(x), 108.0F * (float)pass);
        assert_floats(grad_of(dead), 0);
    }
    finish();
}

static void test_gradients_of_values(void **state)
{
    const char *dtype = "struct Spring { n: i32, stiffness: vec2 }";
    struct {
        int32_t n;
        float stiffness[2];
    } spring = {7, {0, 5}};
    aj_array *x = floats_of(*state, 0, FLOATS(1, 2));
    aj_array *t = zeros_of(*state, "f32", 2, 0);
    aj_array *y = zeros_of(*state, "f32", 2, 0);
    aj_array *by_k = zeros_of(aj_device_at(0), "f64", 1, 0);
    aj_array *by_spring = zeros_of(*state, dtype, 1, 0);
    aj_arg pulled = aj_arg_with_grad(aj_arg_value(dtype, &spring, sizeof spring), by_spring);
    record();
    assert_ok(launch_1d(module, "pull", 2, ARGS(A(x), pulled, A(t))));
    spring.stiffness[1] = 100;
    assert_ok(
        launch_1d(module, "scale", 2, ARGS(A(t), aj_arg_with_grad(aj_arg_int(2), by_k), A(y))));
    assert_fails(
        launch_1d(module, "scale", 2, ARGS(A(t), aj_arg_with_grad(aj_arg_int(2), x), A(y))),
        AJ_ERR_TYPE, "'k'", "one writable f32");
    assert_ok(backward_of_sum(y));

    double got = 0;
    assert_ok(aj_array_read(by_k, &got, sizeof got));
    assert_true(got == 15);
    assert_floats(by_spring, 0, 0, 6);
    assert_ok(aj_tape_zero(tape));
    assert_floats(by_spring, 0, 0, 0);
    finish();
}

typedef struct {
    aj_array *array;
    int releases;
} tripling;

static aj_status triple_gradient(void *context)
{
    aj_array *grad = grad_of(((tripling *)context)->array);
    assert_fails(aj_tape_reset(tape), AJ_ERR_STATE, "during its own backward");
    return launch_1d(module, "scale", 1, ARGS(A(grad), aj_arg_int(3), A(grad)));
}

static void count_release(void *context)
{
    ((tripling *)context)->releases++;
}

static void test_an_unrecorded_launch_cuts_unless_the_caller_derives_it(void **state)
{
    const aj_launch_config unrecorded = {.flags = AJ_LAUNCH_UNRECORDED, .dim = {1}};
    for (int derived = 0; derived <= 1; derived++) {
        aj_array *x = input(*state, 2);
        tripling step = {.array = blank(*state, 1)};
        aj_array *t = step.array;
        aj_array *y = blank(*state, 1);
        record();
        apply("square", x, t);
        assert_ok(launch_with(module, "scale", unrecorded, ARGS(A(t), aj_arg_int(3), A(t))));
        if (derived)
            assert_ok(aj_tape_record_func(tape, triple_gradient, count_release, &step, &t, 1));
        apply("square", t, y);
        assert_ok(backward_of_sum(y));
        assert_floats(y, 144);
        assert_floats(grad_of(x), derived ? 288 : 0);
        assert_int_equal(tape_info().launches, 2);
        assert_int_equal(aj_tape_replay(tape), derived ? AJ_ERR_STATE : AJ_OK);
        finish();
        assert_int_equal(step.releases, derived);
    }
}

static void test_a_refusal_touches_no_gradient(void **state)
{
    aj_array *x = input(*state, 1, 2);
    aj_array *sums = blank(*state, 2);
    aj_array *y = blank(*state, 2);
    fill(grad_of(y), 7);
    record();
    assert_ok(launch_1d(module, "running_sum", 2, ARGS(A(x), A(blank(*state, 1)), A(sums))));
    apply("square", sums, y);
    assert_fails(backward_of_sum(y), AJ_ERR_GRADIENT, "tape.aj:12");
    assert_floats(grad_of(y), 7, 7);
    assert_floats(grad_of(sums), 0, 0);
    finish();
}

static void test_an_output_that_nobody_differentiates_cannot_refuse(void **state)
{
    aj_array *x = input(*state, 1, 2);
    aj_array *y = blank(*state, 2);
    aj_array *total = zeros_of(*state, "f32", 1, 0);
    record();
    assert_ok(launch_1d(module, "running_sum", 2,
                        ARGS(A(x), A(total), A(zeros_of(*state, "f32", 2, 0)))));
    apply("square", x, y);
    assert_ok(backward_of_sum(y));
    assert_floats(grad_of(x), 2, 4);
    finish();
}

static void test_a_launch_that_faulted_has_no_gradient(void **state)
{
    aj_array *x = input(*state, 1, 2);
    aj_array *y = blank(*state, 3);
    record();
    aj_status status = launch_1d(module, "square", 3, ARGS(A(x), A(y)));
    if (status == AJ_OK) /* on a GPU, only a wait finds the fault */
        assert_int_equal(aj_device_synchronize(*state), AJ_ERR_FAULT);
    else
        assert_fails(backward_of_sum(y), AJ_ERR_GRADIENT, "record again", "index 2");
    finish();
}

static void test_an_adjoint_by_hand(void **state)
{
    const aj_launch_config adjoint = {.flags = AJ_LAUNCH_ADJOINT, .dim = {2}};
    aj_array *x = input(*state, 1, 2);
    aj_array *y = blank(*state, 2);
    fill(grad_of(y), 3);
    assert_ok(launch_with(module, "square", adjoint, ARGS(A(x), A(y))));
    assert_floats(y, 0, 0);
    assert_floats(grad_of(x), 6, 12);
    assert_fails(launch_with(module, "square", adjoint, ARGS(A(x), A(x))), AJ_ERR_GRADIENT,
                 "'square'", "on a tape");
    assert_floats(grad_of(x), 6, 12);
    finish();
}

static void test_misuse_is_an_error(void **state)
{
    aj_tape *other = NULL;
    aj_array *plain = zeros_of(*state, "f32", 1, 0);
    assert_ok(aj_tape_create(&other));
    record();
    assert_fails(aj_tape_begin(other), AJ_ERR_STATE, "already recording");
    assert_fails(aj_tape_end(other), AJ_ERR_STATE, "not recording");
    assert_fails(aj_tape_replay(tape), AJ_ERR_STATE, "while one is recording");
    assert_fails(aj_tape_backward(tape, &(aj_seed){blank(*state, 2), NULL}, 1), AJ_ERR_ARGUMENT,
                 "one float", "(2)");
    assert_fails(aj_tape_backward(tape, &(aj_seed){plain, NULL}, 1), AJ_ERR_ARGUMENT,
                 "requires_grad");
    assert_fails(aj_tape_backward(tape, &(aj_seed){blank(*state, 2), plain}, 1), AJ_ERR_ARGUMENT,
                 "shape (2)");
    finish();
    assert_ok(aj_tape_begin(other));
    aj_tape_release(other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_first_gradient_builds_one_kernel_and_its_adjoint),
        cmocka_unit_test(test_enable_backward),
        cmocka_unit_test(test_inputs_accumulate_and_leftovers_are_no_seeds),
        cmocka_unit_test(test_a_mapped_gradient_seeds_only_if_that_is_clear),
        cmocka_unit_test(test_retain_grad_changes_no_other_gradient),
        cmocka_unit_test(test_gradients_of_values),
        cmocka_unit_test(test_an_unrecorded_launch_cuts_unless_the_caller_derives_it),
        cmocka_unit_test(test_a_refusal_touches_no_gradient),
        cmocka_unit_test(test_an_output_that_nobody_differentiates_cannot_refuse),
        cmocka_unit_test(test_a_launch_that_faulted_has_no_gradient),
        cmocka_unit_test(test_an_adjoint_by_hand),
        cmocka_unit_test(test_misuse_is_an_error),
    };
    assert_ok(aj_module_create("tape.aj", tape_source, &module));
    int failures = run_on_devices(tests);
    aj_module_release(module);
    return failures;
}
