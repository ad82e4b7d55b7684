/* Forward mode and Hessian products through the C API. */
#include "tests/c/helpers/tape.h"

static aj_array *tangent_of(aj_array *array)
{
    aj_array *tangent = NULL;
    assert_ok(aj_array_get_tangent(array, &tangent));
    return hold(tangent);
}

static void test_a_tangent_is_taken_by_value_and_outlives_forward_mode(void **state)
{
    aj_array *x = input(*state, 3, 4);
    aj_array *v = input(*state, 1, 2);
    aj_array *y = blank(*state, 2);
    assert_ok(aj_forward_begin());
    assert_true(aj_is_forward());
    assert_ok(aj_array_set_tangent(x, v));
    fill(v, 0);
    apply("square", x, y);
    aj_array *tangent = tangent_of(y);
    assert_ok(aj_forward_end());
    assert_false(aj_is_forward());
    apply("square", v, y);
    assert_floats(tangent, 6, 16);
    finish();
}

static void test_the_gradient_of_a_value_has_a_tangent(void **state)
{
    aj_array *x = input(*state, 3, 4);
    aj_array *y = blank(*state, 2);
    aj_array *by_k = zeros_of(*state, "f32", 1, 0);
    assert_ok(aj_forward_begin());
    assert_ok(aj_array_set_tangent(x, input(*state, 1, 2)));
    record();
    aj_arg k = aj_arg_with_grad(aj_arg_float(5), by_k);
    assert_ok(launch_1d(module, "scale", 2, ARGS(A(x), k, A(y))));
    assert_ok(backward_of_sum(y));
    assert_floats(by_k, 7);
    assert_floats(tangent_of(by_k), 3);
    assert_ok(aj_forward_end());
    finish();
}

static aj_status fourth_power(void *x, aj_array **loss)
{
    aj_array *square = zeros_of(info_of(x).device, "f32", 1, 0);
    *loss = zeros_of(info_of(x).device, "f32", 1, 0);
    apply("square", x, square);
    apply("square", square, *loss);
    return AJ_OK;
}

static aj_status give_up(void *context, aj_array **loss)
{
    (void)context;
    (void)loss;
    return AJ_ERR_UNSUPPORTED;
}

static void test_a_hessian_product(void **state)
{
    aj_array *x = input(*state, 3);
    aj_array *v = input(*state, 2);
    aj_array *product = x;
    assert_int_equal(aj_hessian_product(give_up, NULL, &x, &v, 1, &product), AJ_ERR_UNSUPPORTED);
    assert_null(product);
    assert_false(aj_is_forward());
    assert_ok(aj_hessian_product(fourth_power, x, &x, &v, 1, &product));
    assert_floats(hold(product), 216);
    assert_floats(grad_of(x), 0);
    finish();
}

static void test_mistakes(void **state)
{
    aj_array *x = input(*state, 3);
    aj_array *out[2];
    assert_int_equal(aj_forward_end(), AJ_ERR_STATE);
    assert_int_equal(aj_array_set_tangent(x, x), AJ_ERR_STATE);
    assert_int_equal(aj_array_get_tangent(x, out), AJ_ERR_STATE);
    assert_int_equal(aj_array_set_tangent(x, NULL), AJ_ERR_ARGUMENT);
    assert_int_equal(aj_hessian_product(NULL, NULL, &x, &x, 1, out), AJ_ERR_ARGUMENT);
    assert_int_equal(aj_hessian_product(fourth_power, x, &x, &x, 0, out), AJ_ERR_ARGUMENT);
    aj_array *twice[] = {x, x};
    assert_int_equal(aj_hessian_product(fourth_power, x, twice, twice, 2, out), AJ_ERR_ARGUMENT);
    assert_null(out[0]);
    aj_array *row = input(*state, 1, 2, 3);
    aj_array *parts[2];
    for (int64_t i = 0; i < 2; i++) {
        int64_t offset = i * (int64_t)sizeof(float);
        assert_ok(aj_array_view(row, NULL, offset, 1, &(int64_t){2}, NULL, &parts[i]));
        hold(parts[i]);
    }
    assert_int_equal(aj_hessian_product(give_up, NULL, parts, parts, 2, out), AJ_ERR_ARGUMENT);
    finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_tangent_is_taken_by_value_and_outlives_forward_mode),
        cmocka_unit_test(test_the_gradient_of_a_value_has_a_tangent),
        cmocka_unit_test(test_a_hessian_product),
        cmocka_unit_test(test_mistakes),
    };
    assert_ok(aj_module_create("tape.aj", tape_source, &module));
    int failures = run_on_devices(tests);
    aj_module_release(module);
    return failures;
}
