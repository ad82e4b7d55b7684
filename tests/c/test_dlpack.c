/* DLPack tensors to and from arrays. */
#include "runtime/api/dlpack.h"
#include "tests/c/helpers/api.h"

static int deletions;

static void count_deletion(dl_versioned *tensor)
{
    (void)tensor;
    deletions++;
}

static dl_versioned host_floats(float *data, int32_t ndim, int64_t *shape, int64_t *strides)
{
    deletions = 0;
    return (dl_versioned){
        .version = {DL_MAJOR_VERSION, 0},
        .deleter = count_deletion,
        .dl_tensor = {data, {DL_CPU, 0}, ndim, {DL_FLOAT, 32, 1}, shape, strides, 0},
    };
}

static void test_components_are_the_last_axes(void **state)
{
    aj_array *array = NULL;
    dl_versioned *tensor = NULL;
    assert_ok(aj_array_create(*state, "mat<2, 3, f64>", 4, (int64_t[]){2, 1, 4, 5}, 0, &array));
    assert_ok(aj_array_to_dlpack(hold(array), NULL, &tensor));
    const dl_tensor *seen = &tensor->dl_tensor;
    const int64_t shape[] = {2, 1, 4, 5, 2, 3};
    const int64_t strides[] = {120, 120, 30, 6, 3, 1};
    assert_int_equal(tensor->version.major, 1);
    assert_int_equal(tensor->flags, 0);
    assert_int_equal(seen->device.device_type, *state == aj_device_at(0) ? DL_CPU : DL_CUDA);
    assert_int_equal(seen->dtype.code, DL_FLOAT);
    assert_int_equal(seen->dtype.bits, 64);
    assert_int_equal(seen->ndim, LENGTH(shape));
    assert_memory_equal(seen->shape, shape, sizeof shape);
    assert_memory_equal(seen->strides, strides, sizeof strides);

    aj_array *back = NULL;
    assert_fails(aj_array_from_dlpack(tensor, NULL, 0, &back), AJ_ERR_TYPE, "at most 4");
    assert_ok(aj_array_from_dlpack(tensor, "mat<2, 3, f64>", 0, &back));
    aj_array_info before = info_of(array);
    aj_array_info after = info_of(hold(back));
    before.flags |= AJ_ALIAS;
    assert_memory_equal(&before, &after, sizeof before);
    release_all();
}

static void test_a_legacy_tensor_keeps_its_array_alive(void **state)
{
    dl_legacy *tensor = NULL;
    aj_array *reversed = slice_of(floats_of(*state, 0, FLOATS(1, 2, 3, 4, 5)), 4, 3, -2);
    assert_ok(aj_array_to_legacy_dlpack(reversed, NULL, &tensor));
    release_all();
    assert_int_equal(tensor->dl_tensor.strides[0], -2);

    aj_array *back = NULL;
    assert_ok(aj_array_from_legacy_dlpack(tensor, NULL, 0, &back));
    assert_floats(hold(back), 5, 3, 1);
    release_all();
}

static void test_read_only_travels_or_is_refused(void **state)
{
    aj_array *array = zeros_of(*state, "f32", 2, AJ_READ_ONLY);
    dl_legacy *legacy = NULL;
    assert_fails(aj_array_to_legacy_dlpack(array, NULL, &legacy), AJ_ERR_ARGUMENT, "read-only");

    dl_versioned *tensor = NULL;
    aj_array *back = NULL;
    assert_ok(aj_array_to_dlpack(array, NULL, &tensor));
    assert_ok(aj_array_from_dlpack(tensor, NULL, 0, &back));
    assert_fails(aj_array_fill(hold(back), NULL, 0), AJ_ERR_ARGUMENT, "read-only");
    release_all();
}

static void test_empty_arrays_have_no_data(void **state)
{
    dl_versioned *tensor = NULL;
    aj_array *back = NULL;
    aj_array *empty = slice_of(zeros_of(*state, "f32", 4, 0), 0, 0, 1);
    assert_ok(aj_array_to_dlpack(empty, NULL, &tensor));
    assert_null(tensor->dl_tensor.data);
    assert_ok(aj_array_from_dlpack(tensor, NULL, 0, &back));
    assert_int_equal(info_of(hold(back)).shape[0], 0);

    aj_array *structs = zeros_of(*state, "struct P { x: f32 }", 1, 0);
    assert_fails(aj_array_to_dlpack(structs, NULL, &tensor), AJ_ERR_TYPE, "no type for P");
    release_all();
}

static void test_offsets_missing_strides_and_scalars(void **state)
{
    (void)state;
    float data[] = {0, 1, 2, 3, 4};
    dl_versioned tensor = host_floats(data, 2, (int64_t[]){2, 2}, NULL);
    tensor.dl_tensor.byte_offset = sizeof(float);
    aj_array *array = NULL;
    assert_ok(aj_array_from_dlpack(&tensor, "vec2", AJ_REQUIRES_GRAD, &array));
    assert_floats(array, 1, 2, 3, 4);
    assert_floats(grad_of(array), 0, 0, 0, 0);
    assert_int_equal(deletions, 0);
    aj_array_release(array);
    assert_int_equal(deletions, 1);

    dl_versioned scalar = host_floats(&data[3], 0, NULL, NULL);
    scalar.deleter = NULL;
    assert_ok(aj_array_from_dlpack(&scalar, NULL, 0, &array));
    assert_floats(hold(array), 3);
    release_all();
}

static void expect_refusal(dl_versioned tensor, const char *dtype, aj_status status,
                           const char *reason)
{
    aj_array *array = NULL;
    assert_fails(aj_array_from_dlpack(&tensor, dtype, 0, &array), status, reason);
    assert_null(array);
    assert_int_equal(deletions, 0);
}

static void test_a_refused_tensor_stays_the_callers(void **state)
{
    (void)state;
    float data[4] = {0};
    int64_t square[] = {2, 2};
    const dl_versioned good = host_floats(data, 2, square, NULL);
    expect_refusal(good, "vec3", AJ_ERR_TYPE, "ends in (3");
    expect_refusal(good, "i32", AJ_ERR_TYPE, "f32 cannot be");
    expect_refusal(host_floats(data, 2, square, (int64_t[]){1, 2}), "vec2", AJ_ERR_ARGUMENT,
                   "adjacent");
    expect_refusal(host_floats(data, 2, square, (int64_t[]){INT64_MAX, 1}), NULL, AJ_ERR_ARGUMENT,
                   "too large");
    expect_refusal(host_floats(data, 1, (int64_t[]){-1}, NULL), NULL, AJ_ERR_ARGUMENT, "negative");
    expect_refusal(host_floats(data, 1, NULL, NULL), NULL, AJ_ERR_ARGUMENT, "shape");
    expect_refusal(host_floats(NULL, 2, square, NULL), NULL, AJ_ERR_ARGUMENT, "NULL");

    dl_versioned bad = good;
    bad.version.major = 2;
    expect_refusal(bad, NULL, AJ_ERR_UNSUPPORTED, "version 2.0");
    bad = good;
    bad.dl_tensor.byte_offset = 1;
    expect_refusal(bad, NULL, AJ_ERR_ARGUMENT, "multiples of 4");
    bad = good;
    bad.dl_tensor.device.device_type = 4;
    expect_refusal(bad, NULL, AJ_ERR_TYPE, "DLPack type 4");
    bad = good;
    bad.dl_tensor.dtype.lanes = 2;
    expect_refusal(bad, NULL, AJ_ERR_TYPE, "2 lanes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_components_are_the_last_axes),
        cmocka_unit_test(test_a_legacy_tensor_keeps_its_array_alive),
        cmocka_unit_test(test_read_only_travels_or_is_refused),
        cmocka_unit_test(test_empty_arrays_have_no_data),
        cmocka_unit_test(test_offsets_missing_strides_and_scalars),
        cmocka_unit_test(test_a_refused_tensor_stays_the_callers),
    };
    return run_on_devices(tests);
}
