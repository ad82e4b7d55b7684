/* Sparse matrices, solves and maps through the C API, with the plan of each kind of device. */
#include "runtime/library/algorithms/algorithms.h"
#include "tests/c/helpers/tape.h"

#define INTEGERS(device, ...) \
    integers_of((device), (const int32_t[]){__VA_ARGS__}, LENGTH(((const int32_t[]){__VA_ARGS__})))

static aj_array *integers_of(aj_device *device, const int32_t *values, size_t count)
{
    aj_array *array = zeros_of(device, "i32", (int64_t)count, 0);
    assert_ok(aj_array_write(array, values, count * sizeof *values));
    return array;
}

/* [[4, 1, 0], [1, 3, 0], [0, 0, 2]], from triplets of which two meet and one lies outside. */
static aj_array *assemble(aj_device *device, aj_sparse *matrix)
{
    aj_triplets triplets = {.size = sizeof triplets,
                            .flags = AJ_SPARSE_PRUNE,
                            .rows = INTEGERS(device, 2, 1, 0, 0, 1, 0, 7),
                            .columns = INTEGERS(device, 2, 1, 1, 0, 0, 0, 0),
                            .values = input(device, 2, 3, 1, 1, 1, 3, 9)};
    assert_ok(aj_sparse_create(device, "f32", 3, 3, matrix));
    assert_ok(aj_sparse_assemble(matrix, &triplets));
    return triplets.values;
}

static void test_no_kernel_races_or_leaves_its_arrays(void **state)
{
    /* A solve runs as a graph, in which only the CPU can check for races. */
    check_own_kernels(true);
    own_options.values[OPTION_CHECK_RACES] = *state == aj_device_at(0);
    for (int as_gpu = 0; as_gpu < 2; as_gpu++) {
        many_threads_on_host = as_gpu;
        aj_sparse matrix;
        assemble(*state, &matrix);
        assert_ok(aj_sparse_count(&matrix));
        assert_int_equal(matrix.slots, 5);
        for (uint32_t method = AJ_CG; method <= AJ_GMRES; method++) {
            aj_array *x = blank(*state, 3);
            aj_solve_options options = {sizeof options, .method = method, .max_iterations = 9};
            assert_ok(aj_solve(&(aj_operator){.sparse = &matrix}, input(*state, 6, 7, 6), x,
                               &options, NULL));
            assert_floats(x, 1, 2, 3);
        }
        aj_array *y = blank(*state, 3);
        assert_ok(aj_sparse_multiply(&matrix, 1, &matrix, &matrix, -1, -1, 0));
        assert_ok(aj_sparse_add(&matrix, 1, &matrix, 1, AJ_SPARSE_TRANSPOSE));
        assert_ok(aj_sparse_apply(y, 0.5, &matrix, input(*state, 1, 1, 1), 0, 0));
        assert_floats(y, 19, 13, 2);
        aj_sparse_release(&matrix);
    }
    many_threads_on_host = false;
    check_own_kernels(false);
}

static void test_threads_sort_many_triplets_without_a_race(void **state)
{
    enum {
        SIDE = 41,
        COUNT = 11 * (SIDE + 1) * SIDE
    };
    static int32_t rows[COUNT];
    static int32_t columns[COUNT];
    static int32_t order[COUNT];
    for (int32_t i = 0; i < COUNT; i++) {
        rows[i] = SIDE - i % (SIDE + 1);
        columns[i] = i % SIDE;
    }
    aj_sparse matrix;
    aj_triplets triplets = {sizeof triplets, .rows = integers_of(*state, rows, COUNT),
                            .columns = integers_of(*state, columns, COUNT),
                            .order = zeros_of(*state, "i32", COUNT, 0)};
    assert_ok(aj_sparse_create(*state, "f32", SIDE, SIDE, &matrix));
    check_own_kernels(true);
    assert_ok(aj_sparse_assemble(&matrix, &triplets));
    check_own_kernels(false);
    assert_ok(aj_sparse_count(&matrix));
    assert_int_equal(matrix.slots, SIDE * SIDE);
    aj_sparse_release(&matrix);

    /* The row below the matrix is left out, and comes last. */
    assert_ok(aj_array_read(triplets.order, order, sizeof order));
    int64_t last = -1;
    for (int32_t i = 0; i < COUNT; i++) {
        int32_t row = rows[order[i]];
        int64_t key =
            ((int64_t)row * SIDE + (row < SIDE ? columns[order[i]] : 0)) * COUNT + order[i];
        assert_true(key > last);
        last = key;
    }
}

static void test_a_gpu_shares_a_long_row_among_threads(void **state)
{
    enum {
        WIDTH = 203
    };
    aj_sparse row;
    aj_array *ones = blank(*state, WIDTH);
    aj_array *y = input(*state, 1000);
    aj_triplets triplets = {sizeof triplets, .rows = zeros_of(*state, "i32", WIDTH, 0),
                            .columns = zeros_of(*state, "i32", WIDTH, 0), .values = ones};
    fill(ones, 1);
    assert_ok(aj_array_cast(triplets.columns, ones));
    assert_ok(aj_array_scan(triplets.columns, triplets.columns, false));
    assert_ok(aj_sparse_create(*state, "f32", 1, WIDTH, &row));
    assert_ok(aj_sparse_assemble(&row, &triplets));
    many_threads_on_host = true;
    assert_ok(aj_sparse_apply(y, 2, &row, ones, 3, 0));
    many_threads_on_host = false;
    assert_floats(y, 3406);
    aj_sparse_release(&row);
}

static void test_a_solve_has_a_gradient_by_its_triplets(void **state)
{
    many_threads_on_host = true;
    aj_sparse matrix;
    aj_array *near_inverse = NULL;
    aj_array *b = input(*state, 6, 7, 6);
    aj_array *x = blank(*state, 3);
    aj_solve_info info = {.size = sizeof info};
    record();
    aj_array *values = assemble(*state, &matrix);
    aj_operator equation = {.sparse = &matrix};
    assert_ok(aj_jacobi(&equation, AJ_JACOBI, &near_inverse));
    aj_solve_options options = {sizeof options, .preconditioner.dense = hold(near_inverse)};
    assert_ok(aj_solve(&equation, b, x, &options, &info));
    aj_sparse_release(&matrix);
    assert_true(info.converged);
    assert_ok(backward_of_sum(x));
    many_threads_on_host = false;
    assert_floats(grad_of(b), 2.0F / 11, 3.0F / 11, 0.5F);
    assert_floats(grad_of(values), -1.5F, -6.0F / 11, -4.0F / 11, -2.0F / 11, -3.0F / 11,
                  -2.0F / 11, 0);
}

static void test_maps_broadcast_and_reduce(void **state)
{
    aj_kernel *kernel = NULL;
    aj_array *table = NULL;
    aj_array *greatest = NULL;
    aj_array *column = NULL;
    assert_ok(aj_array_view(input(*state, 1, 2), NULL, 0, 2, (int64_t[]){2, 1}, NULL, &column));
    aj_arg args[] = {A(hold(column)), A(input(*state, 10, 30, 20)), aj_arg_float(0.5)};
    assert_ok(aj_map_kernel(module, "func f(a, b, c) { return a * b + c }", "f", args, 3, &kernel));
    assert_ok(aj_map(kernel, args, 3, &table, 1));
    assert_ok(aj_array_reduce(hold(table), AJ_MAX, 1 << 1, &greatest));
    assert_floats(hold(greatest), 30.5F, 60.5F);
    assert_fails(aj_map(kernel, args, 3, (aj_array *[]){greatest}, 1), AJ_ERR_ARGUMENT,
                 "cannot take");
    aj_kernel_release(kernel);
}

static void test_mistakes(void **state)
{
    aj_sparse matrix = {0};
    aj_array *x = blank(*state, 3);
    assert_fails(aj_sparse_scale(&matrix, 2), AJ_ERR_ARGUMENT, "aj_sparse_create");
    assert_fails(aj_solve(&(aj_operator){0}, x, x, NULL, NULL), AJ_ERR_ARGUMENT, "or a callback");
    assemble(*state, &matrix);
    assert_fails(aj_sparse_add(&matrix, 1, &matrix, 1, AJ_SPARSE_MASKED | AJ_SPARSE_PADDED),
                 AJ_ERR_ARGUMENT, "both masked and padded");
    matrix.slots = 99;
    assert_fails(aj_sparse_apply(x, 1, &matrix, x, 0, 0), AJ_ERR_ARGUMENT, "99 columns");
    aj_sparse_release(&matrix);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_kernel_races_or_leaves_its_arrays),
        cmocka_unit_test(test_threads_sort_many_triplets_without_a_race),
        cmocka_unit_test(test_a_gpu_shares_a_long_row_among_threads),
        cmocka_unit_test(test_a_solve_has_a_gradient_by_its_triplets),
        cmocka_unit_test(test_maps_broadcast_and_reduce),
        cmocka_unit_test(test_mistakes),
    };
    assert_ok(aj_module_create("tape.aj", tape_source, &module));
    int failures = run_on_devices(tests);
    aj_module_release(module);
    return failures;
}
