/* The array algorithms, against plain loops. tests/python/test_utils.py has the other types. */
#include <stdlib.h>

#include "runtime/algorithms/algorithms.h"
#include "runtime/own_kernel.h"
#include "tests/c/helpers/tape.h"

static uint32_t next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

static uint32_t *random_words(int64_t count, uint32_t mask)
{
    uint32_t *words = calloc((size_t)count + 1, sizeof *words);
    assert_non_null(words);
    for (int64_t i = 0; i < count; i++)
        words[i] = next_random() & mask;
    return words;
}

static aj_array *words_of(aj_device *device, const char *dtype, const void *words, int64_t count)
{
    aj_array *array = zeros_of(device, dtype, count, 0);
    assert_ok(aj_array_write(array, words, (size_t)count * sizeof(uint32_t)));
    return array;
}

static uint32_t *read_words(aj_array *array)
{
    int64_t count = info_of(array).shape[0];
    uint32_t *words = random_words(count, 0);
    assert_ok(aj_array_read(array, words, (size_t)count * sizeof *words));
    return words;
}

/* Pairs that strictly rise are all different, so `order` is a permutation. */
static void check_sort(aj_device *device, int64_t count, uint32_t mask, uint32_t key_bits)
{
    uint32_t *keys = random_words(count, mask);
    aj_array *sorted_array = zeros_of(device, "u32", count, 0);
    aj_array *order_array = zeros_of(device, "i32", count, 0);
    assert_ok(
        sort_indices(words_of(device, "u32", keys, count), key_bits, sorted_array, order_array, 0));
    uint32_t *sorted = read_words(sorted_array);
    uint32_t *order = read_words(order_array);
    for (int64_t i = 0; i < count; i++) {
        assert_true(order[i] < count && sorted[i] == keys[order[i]]);
        assert_true(i == 0 || sorted[i - 1] < sorted[i] ||
                    (sorted[i - 1] == sorted[i] && order[i - 1] < order[i]));
    }
    free(keys);
    free(sorted);
    free(order);
    release_all();
}

static void check_scan(aj_device *device, int64_t count, bool inclusive)
{
    uint32_t *values = random_words(count, UINT32_MAX);
    aj_array *array = words_of(device, "i32", values, count);
    assert_ok(scan_array(array, array, inclusive, 0));
    uint32_t *sums = read_words(array);
    uint32_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        assert_int_equal(sums[i], inclusive ? total + values[i] : total);
        total += values[i];
    }
    free(values);
    free(sums);
    release_all();
}

static void check_sizes(aj_device *device)
{
    static const int64_t counts[] = {0, 1, 2, 31, 33, 512, 513, 4096, 4097, 8193, 50001, 300007};
    for (size_t i = 0; i < LENGTH(counts); i++) {
        check_sort(device, counts[i], UINT32_MAX, 0);
        check_sort(device, counts[i], 0x10003, 17);
        check_sort(device, counts[i], 0, 1);
        check_scan(device, counts[i], i % 2);
    }
}

static void test_sorts_and_scans_of_each_size(void **state)
{
    check_sizes(*state);
}

static void test_the_plan_for_a_gpu_on_each_device(void **state)
{
    algorithms_imitate_gpu(true);
    check_sizes(*state);
    algorithms_imitate_gpu(false);
}

static void test_no_kernel_races_or_leaves_its_arrays(void **state)
{
    own_set_checked(true);
    for (int as_gpu = 0; as_gpu < 2; as_gpu++) {
        algorithms_imitate_gpu(as_gpu);
        check_sort(*state, as_gpu ? 4200 : 8300, 0x1ff, 9);
        check_sort(*state, 3, 0x1ff, 9);
        check_scan(*state, 4100, true);
    }
    algorithms_imitate_gpu(false);
    own_set_checked(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sorts_and_scans_of_each_size),
        cmocka_unit_test(test_the_plan_for_a_gpu_on_each_device),
        cmocka_unit_test(test_no_kernel_races_or_leaves_its_arrays),
    };
    return run_on_devices(tests);
}
