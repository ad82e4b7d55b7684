/* The array algorithms, against plain loops. tests/python/test_utils.py has the other types. */
#include <stdlib.h>

#include "runtime/library/algorithms/algorithms.h"
#include "runtime/library/own_kernel.h"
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
    aj_array_info info = info_of(array);
    int64_t count = info.shape[0] * (info.ndim == 2 ? info.shape[1] : 1);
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

/* In place. A view that runs backwards cannot be taken in blocks. */
static void check_scan(aj_device *device, int64_t count, bool inclusive, bool backwards)
{
    uint32_t *values = random_words(count, UINT32_MAX);
    aj_array *array = words_of(device, "i32", values, count);
    aj_array *view = backwards && count ? slice_of(array, count - 1, count, -1) : array;
    assert_ok(scan_array(view, view, inclusive, 0));
    uint32_t *sums = read_words(array);
    uint32_t total = 0;
    for (int64_t k = 0; k < count; k++) {
        int64_t i = backwards ? count - 1 - k : k;
        assert_int_equal(sums[i], inclusive ? total + values[i] : total);
        total += values[i];
    }
    free(values);
    free(sums);
    release_all();
}

static void check_runs(aj_device *device, int64_t count, uint32_t mean_length)
{
    uint32_t *values = random_words(count, 0);
    for (int64_t i = 1; i < count; i++)
        values[i] = values[i - 1] + (next_random() % mean_length == 0);
    aj_array *run_values = zeros_of(device, "i32", count, 0);
    aj_array *run_lengths = zeros_of(device, "i32", count, 0);
    aj_array *run_count = zeros_of(device, "i32", 1, 0);
    assert_ok(aj_runlength_encode(words_of(device, "i32", values, count), run_values, run_lengths,
                                  run_count));
    uint32_t *heads = read_words(run_values);
    uint32_t *lengths = read_words(run_lengths);
    uint32_t runs = 0;
    assert_ok(aj_array_read(run_count, &runs, sizeof runs));
    int64_t next = 0;
    for (uint32_t run = 0; run < runs; run++) {
        assert_true(lengths[run] > 0 && (run == 0 || heads[run] != heads[run - 1]));
        for (uint32_t i = 0; i < lengths[run]; i++)
            assert_true(next < count && values[next++] == heads[run]);
    }
    assert_int_equal(next, count);
    for (int64_t run = runs; run < count; run++)
        assert_true(heads[run] == 0 && lengths[run] == 0);
    free(values);
    free(heads);
    free(lengths);
    release_all();
}

/* Of a table with this many rows and columns: each row, each column, and all. */
static void check_sums(aj_device *device, int64_t rows, int64_t columns)
{
    uint32_t *values = random_words(rows * columns, UINT32_MAX);
    aj_array *table = NULL;
    assert_ok(aj_array_view(words_of(device, "i32", values, rows * columns), NULL, 0, 2,
                            (int64_t[]){rows, columns}, NULL, &table));
    hold(table);
    const int64_t shapes[][2] = {{rows, 1}, {1, columns}, {1, 1}};
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        const int64_t *shape = shapes[i];
        aj_array *out = NULL;
        assert_ok(aj_array_create(device, "i32", 2, shape, 0, &out));
        assert_ok(aj_array_sum(hold(out), table));
        uint32_t *left = read_words(out);
        for (int64_t k = 0; k < rows * columns; k++)
            left[k / columns % shape[0] + k % columns % shape[1]] -= values[k];
        for (int64_t k = 0; k < shape[0] * shape[1]; k++)
            assert_int_equal(left[k], 0);
        free(left);
    }
    free(values);
    release_all();
}

/* A GPU sorts in tiles of 2,048, and takes 16 or more of those as a group. */
static void check_sizes(aj_device *device)
{
    static const int64_t counts[] = {0,    1,    2,    31,   33,    513,   2047,  2048,
                                     2049, 4096, 4097, 8193, 32768, 32769, 300007};
    for (size_t i = 0; i < LENGTH(counts); i++) {
        check_sort(device, counts[i], UINT32_MAX, 0);
        check_sort(device, counts[i], 0x10003, 17);
        check_sort(device, counts[i], 0, 1);
        check_sums(device, 3, counts[i]);
    }
    check_sums(device, 1100, 70);
}

static void check_scans_and_runs(aj_device *device, int64_t count)
{
    check_scan(device, count, count % 2, false);
    check_scan(device, count, count % 3, true);
    check_runs(device, count, count % 2 ? 1 : 3);
    check_runs(device, count, 20000);
}

/* At each edge; a short block past it, which needs no further thread; and a whole block past it. */
static void check_edges(aj_device *device, const int64_t *edges, size_t count, int64_t block)
{
    for (size_t i = 0; i < count; i++) {
        check_scans_and_runs(device, edges[i]);
        check_scans_and_runs(device, edges[i] + block - 1);
        check_scans_and_runs(device, edges[i] + block);
    }
}

/* The edges are those of a word, a share, a batch of totals, and each level of their tree. */
static void test_each_size(void **state)
{
    static const int64_t edges[] = {0, 1, 32, 4096, 4096 * 32, 4096 * 256};
    check_sizes(*state);
    check_edges(*state, edges, LENGTH(edges), 8);
}

static void test_the_plan_for_a_gpu_on_each_device(void **state)
{
    static const int64_t edges[] = {0, 1, 32, 32 * 32, 32 * 256, 32 * 512, 32 * 256 * 256};
    many_threads_on_host = true;
    check_sizes(*state);
    check_edges(*state, edges, LENGTH(edges), 16);
    check_sort(*state, 2048 * 256 + 1, 0x1ff, 9); /* two batches of groups */
    check_sort(*state, 2048 * 289, 0x1ff, 9);     /* two batches of tiles in each */
    many_threads_on_host = false;
}

static void test_no_kernel_races_or_leaves_its_arrays(void **state)
{
    check_own_kernels(true);
    for (int as_gpu = 0; as_gpu < 2; as_gpu++) {
        many_threads_on_host = as_gpu;
        check_sort(*state, as_gpu ? 4200 : 8300, 0x1ff, 9);
        check_sort(*state, 3, 0x1ff, 9);
        check_scans_and_runs(*state, 8213);
        check_sums(*state, 2, 1100);
    }
    many_threads_on_host = false;
    check_own_kernels(false);
}

static void test_a_tape_differentiates_them_in_a_row(void **state)
{
    aj_array *x = input(*state, 3, -1, 2);
    aj_array *weights = floats_of(*state, 0, FLOATS(1, 10, 100));
    aj_array *sorted = zeros_of(*state, "f32", 3, 0);
    aj_array *wide = zeros_of(*state, "f64", 3, 0);
    aj_array *loss = blank(*state, 1);
    record();
    assert_ok(aj_array_cast(wide, x));
    assert_ok(aj_sort_pairs(wide, NULL, NULL));
    assert_ok(aj_array_cast(sorted, wide));
    assert_ok(aj_array_scan(sorted, sorted, true));
    assert_ok(aj_array_inner(loss, sorted, weights));
    assert_ok(backward_of_sum(loss));
    assert_floats(loss, 409);
    assert_floats(grad_of(x), 100, 111, 110);
    finish();
}

/* Two levels of totals, a few elements after the last block, and not aligned. */
static void test_the_gradient_of_a_long_scan(void **state)
{
    const int64_t count = (1 << 16) + 5;
    many_threads_on_host = true;
    aj_array *x = slice_of(blank(*state, count + 1), 1, count, 1);
    aj_array *sums = blank(*state, count);
    fill(x, 1);
    record();
    assert_ok(aj_array_scan(sums, x, false));
    assert_ok(backward_of_sum(sums));
    many_threads_on_host = false;
    uint32_t *forward = read_words(sums);
    uint32_t *backward = read_words(grad_of(x));
    for (int64_t i = 0; i < count; i++) {
        float expected = (float)i;
        assert_memory_equal(&forward[i], &expected, sizeof expected);
        assert_memory_equal(&backward[count - 1 - i], &expected, sizeof expected);
    }
    free(forward);
    free(backward);
    finish();
}

static void test_misuse_is_an_error_and_changes_nothing(void **state)
{
    aj_array *keys = floats_of(*state, 0, FLOATS(3, 1, 2));
    aj_array *fixed = zeros_of(*state, "i32", 3, AJ_READ_ONLY);
    aj_sort_options options = {.size = sizeof options, .begin_bit = 9, .end_bit = 8};
    assert_fails(aj_sort_pairs(keys, NULL, &options), AJ_ERR_ARGUMENT, "begin_bit <= end_bit");
    options = (aj_sort_options){.size = sizeof options, .segment_starts = fixed};
    assert_fails(aj_sort_pairs(keys, NULL, &options), AJ_ERR_ARGUMENT, "their ends");
    assert_fails(aj_sort_pairs(keys, fixed, NULL), AJ_ERR_ARGUMENT, "values", "read-only");
    assert_fails(aj_sort_pairs(keys, slice_of(keys, 0, 2, 1), NULL), AJ_ERR_ARGUMENT, "2 for 3");
    assert_fails(aj_array_sum(slice_of(keys, 0, 2, 1), keys), AJ_ERR_ARGUMENT, "one element");
    assert_fails(aj_array_cast(zeros_of(*state, "struct P { x: f32 }", 3, 0), keys), AJ_ERR_TYPE,
                 "f32 into P");
    assert_fails(aj_array_scan(NULL, keys, true), AJ_ERR_ARGUMENT, "'out' is NULL");
    assert_floats(keys, 3, 1, 2);
    release_all();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_size),
        cmocka_unit_test(test_the_plan_for_a_gpu_on_each_device),
        cmocka_unit_test(test_no_kernel_races_or_leaves_its_arrays),
        cmocka_unit_test(test_a_tape_differentiates_them_in_a_row),
        cmocka_unit_test(test_the_gradient_of_a_long_scan),
        cmocka_unit_test(test_misuse_is_an_error_and_changes_nothing),
    };
    return run_on_devices(tests);
}
