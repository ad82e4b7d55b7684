/* Arrays, views, copies and fills. */
#include "runtime/op/strided.h"
#include <stdio.h>

#include "tests/c/helpers/api.h"

static void test_starts_at_zero_and_describes_itself(void **state)
{
    aj_array *array = NULL;
    assert_ok(aj_array_create(*state, "vec2", 2, (int64_t[]){2, 1}, AJ_REQUIRES_GRAD, &array));
    aj_array_info info = info_of(hold(array));
    assert_ptr_equal(info.device, *state);
    assert_int_equal(info.flags, AJ_REQUIRES_GRAD);
    assert_int_equal(info.element_size, 8);
    assert_int_equal(info.ndim, 2);
    assert_int_equal(info.shape[0], 2);
    assert_int_equal(info.strides[0], 8);
    assert_floats(array, 0, 0, 0, 0);
    assert_floats(grad_of(array), 0, 0, 0, 0);
    release_all();
}

static void test_bad_arrays_are_refused(void **state)
{
    aj_device *device = *state;
    aj_array *array = zeros_of(device, "f32", 4, 0);
    aj_array *made = array;
    const int64_t huge[] = {INT64_C(1) << 40, INT64_C(1) << 40};
    assert_fails(aj_array_create(device, "f32", 1, (int64_t[]){-1}, 0, &made), AJ_ERR_ARGUMENT,
                 "negative");
    assert_null(made);
    assert_fails(aj_array_create(device, "f32", 5, huge, 0, &made), AJ_ERR_ARGUMENT, "1 to 4");
    assert_fails(aj_array_create(device, "f32", 2, huge, 0, &made), AJ_ERR_MEMORY, "too large");
    assert_fails(aj_array_create(device, "f32[]", 1, huge, 0, &made), AJ_ERR_TYPE, "hold arrays");
    assert_fails(aj_array_create(NULL, "f32", 1, huge, 0, &made), AJ_ERR_ARGUMENT, "'device'");
    assert_fails(aj_array_view(array, NULL, 4, 1, (int64_t[]){4}, NULL, &made), AJ_ERR_ARGUMENT,
                 "outside");
    assert_fails(aj_array_view(array, NULL, INT64_MIN, 1, (int64_t[]){1}, NULL, &made),
                 AJ_ERR_ARGUMENT, "outside");
    assert_fails(aj_array_view(array, NULL, 2, 1, (int64_t[]){1}, NULL, &made), AJ_ERR_ARGUMENT,
                 "multiples of 4");
    assert_fails(aj_array_write(array, huge, 3), AJ_ERR_ARGUMENT, "16 bytes, not 3");
    assert_fails(aj_array_fill(array, huge, 8), AJ_ERR_ARGUMENT, "4 bytes, not 8");
    assert_fails(aj_array_copy(array, zeros_of(device, "i32", 4, 0)), AJ_ERR_TYPE, "f32", "i32");
    assert_fails(aj_array_copy(array, zeros_of(device, "f32", 3, 0)), AJ_ERR_ARGUMENT, "(4)",
                 "(3)");
    assert_fails(aj_array_fill(zeros_of(device, "f32", 1, AJ_READ_ONLY), NULL, 0), AJ_ERR_ARGUMENT,
                 "read-only");
    assert_fails(aj_array_set_grad(array, array), AJ_ERR_ARGUMENT, "its own gradient");
    assert_fails(aj_array_describe(array, &(aj_array_info){0}), AJ_ERR_ARGUMENT, "sizeof");
    release_all();
}

static void test_views_copy_and_fill_with_any_strides(void **state)
{
    aj_array *array = floats_of(*state, 0, FLOATS(0, 1, 2, 3, 4, 5));
    assert_floats(slice_of(array, 5, 3, -2), 5, 3, 1);
    assert_floats(slice_of(array, 2, 3, 0), 2, 2, 2);

    aj_array *transposed = NULL;
    assert_ok(aj_array_view(array, NULL, 0, 2, (int64_t[]){3, 2}, (int64_t[]){4, 12}, &transposed));
    assert_floats(hold(transposed), 0, 3, 1, 4, 2, 5);

    assert_ok(aj_array_copy(array, slice_of(array, 5, 6, -1)));
    assert_floats(array, 5, 4, 3, 2, 1, 0);
    assert_ok(aj_array_copy(slice_of(array, 1, 5, 1), slice_of(array, 0, 5, 1)));
    assert_floats(array, 5, 5, 4, 3, 2, 1);
    assert_ok(aj_array_fill(slice_of(array, 0, 3, 2), &(float){9}, sizeof(float)));
    assert_ok(aj_array_write(slice_of(array, 5, 2, -4), (float[]){7, 8}, 2 * sizeof(float)));
    assert_floats(array, 9, 8, 9, 3, 9, 7);
    assert_ok(aj_array_fill(slice_of(array, 1, 5, 1), &(float){2}, sizeof(float)));
    assert_floats(array, 9, 2, 2, 2, 2, 2);
    release_all();
}

/* Each width of word, at each alignment, and elements too long to be set word by word. */
static void test_a_fill_sets_exactly_its_elements(void **state)
{
    enum {
        COUNT = 5,
        ROOM = 1600
    };
    static const size_t sizes[] = {1, 2, 3, 4, 6, 8, 12, 256, 300};
    static const size_t periods[] = {1, 2, 4, 251};
    for (size_t each = 0; each < LENGTH(sizes) * LENGTH(periods) * 4; each++) {
        size_t size = sizes[each % LENGTH(sizes)];
        size_t period = periods[each / LENGTH(sizes) % LENGTH(periods)];
        size_t start = each / LENGTH(sizes) / LENGTH(periods);
        uint8_t expected[ROOM] = {0};
        for (size_t i = 0; i < COUNT * size; i++)
            expected[start + i] = (uint8_t)(1 + i % size % period);

        char dtype[32];
        (void)snprintf(dtype, sizeof dtype, "vec<%zu, u8>", size);
        aj_array *bytes = zeros_of(*state, "u8", ROOM, 0);
        aj_array *view = NULL;
        assert_ok(aj_array_view(bytes, dtype, (int64_t)start, 1, &(int64_t){COUNT}, NULL, &view));
        assert_ok(aj_array_fill(hold(view), expected + start, size));
        uint8_t found[ROOM];
        assert_ok(aj_array_read(bytes, found, sizeof found));
        assert_memory_equal(found, expected, sizeof found);
        release_all();
    }
}

static void test_copies_between_devices(void **state)
{
    aj_array *host = floats_of(aj_device_at(0), 0, FLOATS(1, 2, 3, 4));
    aj_array *array = zeros_of(*state, "f32", 4, 0);
    assert_ok(aj_array_copy(slice_of(array, 0, 2, 2), slice_of(host, 3, 2, -2)));
    assert_ok(aj_array_copy(host, array));
    assert_floats(host, 4, 0, 2, 0);
    release_all();
}

static void test_the_host_waits_for_copies_of_pinned_memory(void **state)
{
    const int64_t count = 1 << 22; /* so that a copy is still running when the host looks */
    aj_array *pinned = zeros_of(aj_device_at(0), "f32", count, AJ_PINNED);
    aj_array *array = zeros_of(*state, "f32", count, 0);
    aj_array *ends = slice_of(pinned, 0, 2, count - 1);
    assert_int_equal(info_of(ends).flags, AJ_PINNED);
    assert_floats(ends, 0, 0);
    assert_ok(aj_array_fill(pinned, &(float){1}, sizeof(float)));
    assert_ok(aj_array_copy(array, pinned));
    assert_ok(aj_array_fill(ends, &(float){2}, sizeof(float)));
    assert_ok(aj_array_copy(pinned, array));
    assert_floats(ends, 1, 1);

    aj_array *made = NULL;
    if (*state != aj_device_at(0))
        assert_fails(aj_array_create(*state, "f32", 1, &count, AJ_PINNED, &made), AJ_ERR_ARGUMENT,
                     "on the CPU");
    release_all();
}

static void test_running_out_of_memory_is_survived(void **state)
{
    aj_device_info device = {.size = sizeof device};
    assert_ok(aj_device_describe(*state, &device));
    assert_true(device.processors > 0 && device.free_bytes <= device.total_bytes);
    assert_int_equal(device.ordinal < 0, *state == aj_device_at(0));

    aj_array *made = NULL;
    assert_fails(aj_array_create(*state, "u8", 1, (int64_t[]){INT64_C(1) << 58}, 0, &made),
                 AJ_ERR_MEMORY, "memory");
    assert_floats(floats_of(*state, 0, FLOATS(1)), 1);
    release_all();
}

static void test_empty_arrays_work(void **state)
{
    aj_array *empty = zeros_of(*state, "vec3", 0, AJ_REQUIRES_GRAD);
    assert_ok(aj_array_fill(empty, NULL, 0));
    assert_ok(aj_array_write(empty, NULL, 0));
    assert_ok(aj_array_read(empty, NULL, 0));
    assert_ok(aj_array_copy(empty, grad_of(empty)));
    assert_int_equal(info_of(slice_of(empty, 0, 0, 1)).shape[0], 0);
    release_all();
}

static void test_a_view_follows_a_gradient_with_other_strides(void **state)
{
    aj_array *reversed = slice_of(zeros_of(*state, "f32", 8, 0), 7, 4, -2);
    assert_ok(aj_array_set_grad(reversed, floats_of(*state, 0, FLOATS(1, 2, 3, 4))));
    assert_floats(grad_of(slice_of(reversed, -2, 2, -4)), 2, 4);

    aj_array *gaps = NULL;
    assert_fails(aj_array_view(reversed, NULL, 0, 1, (int64_t[]){2}, (int64_t[]){-4}, &gaps),
                 AJ_ERR_ARGUMENT, "other strides");
    release_all();
}

static void count_deletion(void *context)
{
    ++*(int *)context;
}

static void test_wrapped_memory_outlives_its_views(void **state)
{
    aj_array_info info = info_of(floats_of(*state, 0, FLOATS(1, 2, 3)));
    int deletions = 0;
    aj_array *wrapped = NULL;
    aj_array *view = NULL;
    assert_ok(aj_array_wrap(&info, count_deletion, &deletions, &wrapped));
    assert_ok(aj_array_view(wrapped, "vec2", 4, 1, (int64_t[]){1}, NULL, &view));
    aj_array_release(wrapped);
    assert_floats(view, 2, 3);
    assert_int_equal(deletions, 0);
    aj_array_release(view);
    assert_ok(aj_device_synchronize(*state));
    assert_int_equal(deletions, 1);

    info.flags = AJ_RETAIN_GRAD;
    assert_fails(aj_array_wrap(&info, count_deletion, &deletions, &wrapped), AJ_ERR_ARGUMENT,
                 "requires_grad");
    assert_int_equal(deletions, 1);
    release_all();
}

/* On the CPU too, so that the kernels run where there is no GPU. */
static void test_the_strided_kernels_touch_only_floats(void **state)
{
    typedef struct {
        float a[2];
        int32_t n;
    } item;
    const char *dtype = "struct Item { a: vec2, n: i32 }";
    item items[] = {{{1, 2}, 3}, {{4, 5}, 6}};
    aj_array *from = zeros_of(*state, dtype, 2, 0);
    aj_array *to = zeros_of(*state, dtype, 2, 0);
    aj_array *reversed = slice_of(from, 3, 2, -3);
    assert_ok(aj_array_write(from, items, sizeof items));

    assert_ok(strided_apply(STRIDED_COPY, to, reversed, true));
    assert_ok(strided_apply(STRIDED_ADD, to, from, true));
    assert_ok(strided_apply(STRIDED_ADD, to, from, true));
    assert_ok(strided_apply(STRIDED_SUBTRACT, to, reversed, true));
    assert_ok(aj_array_read(to, items, sizeof items));
    const item expected[] = {{{2, 4}, 6}, {{8, 10}, 3}};
    assert_memory_equal(items, expected, sizeof items);
    release_all();
}

static uint32_t failure_of_marking(aj_device *device, const int64_t *values, int64_t count)
{
    enum {
        BOUND = 40,
        WORDS = 3
    };
    uint32_t words[WORDS];
    aj_array *table = zeros_of(device, "i64", count, 0);
    aj_array *seen = zeros_of(device, "u32", WORDS, 0);
    assert_ok(aj_array_write(table, values, (size_t)count * sizeof *values));
    assert_ok(strided_mark(table, BOUND, seen));
    assert_ok(aj_array_read(seen, words, sizeof words));
    release_all();
    return words[WORDS - 1];
}

static void test_marking_finds_repeats_and_strays(void **state)
{
    assert_false(failure_of_marking(*state, (int64_t[]){39, 7, 0, 32, 31}, 5));
    assert_true(failure_of_marking(*state, (int64_t[]){39, 7, 39}, 3));
    assert_true(failure_of_marking(*state, (int64_t[]){0, 40}, 2));
    assert_true(failure_of_marking(*state, (int64_t[]){0, -1}, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_starts_at_zero_and_describes_itself),
        cmocka_unit_test(test_bad_arrays_are_refused),
        cmocka_unit_test(test_views_copy_and_fill_with_any_strides),
        cmocka_unit_test(test_a_fill_sets_exactly_its_elements),
        cmocka_unit_test(test_copies_between_devices),
        cmocka_unit_test(test_the_host_waits_for_copies_of_pinned_memory),
        cmocka_unit_test(test_running_out_of_memory_is_survived),
        cmocka_unit_test(test_empty_arrays_work),
        cmocka_unit_test(test_a_view_follows_a_gradient_with_other_strides),
        cmocka_unit_test(test_wrapped_memory_outlives_its_views),
        cmocka_unit_test(test_the_strided_kernels_touch_only_floats),
        cmocka_unit_test(test_marking_finds_repeats_and_strays),
    };
    return run_on_devices(tests);
}
