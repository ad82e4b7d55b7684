/* Hash grids through the C API, against brute force. */
#include "runtime/library/own_kernel.h"
#include "runtime/op/ids.h"
#include "tests/c/helpers/api.h"

enum {
    POINTS = 60
};

static const float radius = 0.8F;
static const char source[] = "kernel crowding(grid: u64, x: vec3[], radius: f32, sums: f32[]) {\n"
                             "    let i = hash_grid_point_id(grid, tid())\n"
                             "    var sum = 0.0\n"
                             "    for j in hash_grid_query(grid, x[i], radius) {\n"
                             "        sum += max(radius ** 2 - length_sq(x[j] - x[i]), 0)\n"
                             "    }\n"
                             "    sums[i] = sum\n"
                             "}\n";

typedef struct {
    float at[POINTS][3];
} cloud;

static cloud make_cloud(void)
{
    cloud made;
    for (int i = 0; i < POINTS; i++) {
        for (int axis = 0; axis < 3; axis++)
            made.at[i][axis] = 1.5F * sinf((float)((i + 1) * (i + 7 * axis + 3)));
    }
    return made;
}

static aj_status crowding(aj_device *device, uint64_t id, aj_array *x, aj_array *sums)
{
    aj_module *module = NULL;
    assert_ok(aj_module_create("crowding.aj", source, &module));
    aj_status status =
        launch_with(module, "crowding", (aj_launch_config){.device = device, .dim = {POINTS}},
                    ARGS(aj_arg_int((int64_t)id), A(x), aj_arg_float(radius), A(sums)));
    aj_module_release(module);
    return status;
}

/* Compares the sum for point i, and the gradient of all the sums by it. */
static void check_point(const cloud *points, int i, float sum, const float *gradient)
{
    double expected_sum = 0;
    double expected_gradient[3] = {0};
    for (int j = 0; j < POINTS; j++) {
        double gap = radius * radius;
        for (int axis = 0; axis < 3; axis++)
            gap -= pow(points->at[j][axis] - points->at[i][axis], 2);
        expected_sum += fmax(gap, 0);
        for (int axis = 0; gap > 0 && axis < 3; axis++)
            expected_gradient[axis] += 4 * (points->at[j][axis] - points->at[i][axis]);
    }
    assert_true(fabs(sum - expected_sum) < 1e-5);
    for (int axis = 0; axis < 3; axis++)
        assert_true(fabs(gradient[axis] - expected_gradient[axis]) < 1e-5);
}

static void test_sums_and_gradients_match_brute_force(void **state)
{
    const cloud points = make_cloud();
    aj_array *x = zeros_of(*state, "vec3", POINTS, AJ_REQUIRES_GRAD);
    aj_array *sums = zeros_of(*state, "f32", POINTS, AJ_REQUIRES_GRAD);
    assert_ok(aj_array_write(x, &points, sizeof points));
    assert_ok(aj_array_fill(grad_of(sums), &(float){1}, sizeof(float)));

    aj_hash_grid *grid = NULL;
    aj_tape *tape = NULL;
    assert_ok(aj_hash_grid_create(*state, 2, 3, 8, &grid));
    assert_ok(aj_tape_create(&tape));
    assert_ok(aj_tape_begin(tape));
    assert_ok(aj_hash_grid_build(grid, x, radius, NULL));
    assert_ok(crowding(*state, aj_hash_grid_id(grid), x, sums));
    assert_ok(aj_tape_end(tape));
    aj_hash_grid_release(grid);
    assert_ok(aj_tape_backward(tape, NULL, 0));
    aj_tape_release(tape);

    float found[POINTS];
    cloud gradients;
    assert_ok(aj_array_read(sums, found, sizeof found));
    assert_ok(aj_array_read(grad_of(x), &gradients, sizeof gradients));
    for (int i = 0; i < POINTS; i++)
        check_point(&points, i, found[i], gradients.at[i]);
    release_all();
}

/* The kernels of a build usually run without checks. */
static void test_a_build_stays_in_bounds_and_has_no_race(void **state)
{
    cloud points = make_cloud();
    const float extremes[] = {NAN, INFINITY, -INFINITY, 3e38F, -3e38F, -1e-45F};
    for (size_t i = 0; i < LENGTH(extremes); i++)
        points.at[i][i % 3] = extremes[i];
    aj_array *x = zeros_of(*state, "vec3", POINTS, 0);
    assert_ok(aj_array_write(x, &points, sizeof points));
    aj_array *groups = zeros_of(*state, "i32", POINTS, 0);
    aj_hash_grid *grid = NULL;
    assert_ok(aj_hash_grid_create(*state, 3, 1, 5, &grid));

    check_own_kernels(true);
    aj_status plain = aj_hash_grid_build(grid, x, radius, NULL);
    aj_status grouped = aj_hash_grid_build(grid, x, radius, groups);
    check_own_kernels(false);
    assert_ok(plain);
    assert_ok(grouped);
    aj_hash_grid_release(grid);
    release_all();
}

static void test_mistakes_are_errors(void **state)
{
    aj_hash_grid *grid = NULL;
    assert_fails(aj_hash_grid_create(*state, 4, 0, 4, &grid), AJ_ERR_ARGUMENT, "(4, 0, 4)");
    assert_null(grid);
    assert_fails(aj_hash_grid_create(*state, INT64_MAX, 2, 2, &grid), AJ_ERR_ARGUMENT, "2^30");
    assert_fails(aj_hash_grid_reserve(NULL, 1), AJ_ERR_ARGUMENT, "NULL");
    assert_int_equal(aj_hash_grid_id(NULL), 0);

    assert_ok(aj_hash_grid_create(*state, 4, 4, 4, &grid));
    assert_fails(aj_hash_grid_build(grid, NULL, 1, NULL), AJ_ERR_ARGUMENT, "'points' is NULL");
    assert_fails(aj_hash_grid_build(grid, zeros_of(*state, "vec2", 3, 0), 1, NULL), AJ_ERR_TYPE,
                 "not a 1D array of vec2");
    uint64_t id = aj_hash_grid_id(grid);
    aj_hash_grid_release(grid);
    assert_fails(crowding(*state, id, NULL, NULL), AJ_ERR_ARGUMENT, "'grid'", "stale");

    assert_ok(id_create(*state, "Mesh", NULL, &id));
    assert_fails(crowding(*state, id, NULL, NULL), AJ_ERR_TYPE, "id of a HashGrid",
                 "that of a Mesh");
    id_drop(id);
    release_all();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sums_and_gradients_match_brute_force),
        cmocka_unit_test(test_a_build_stays_in_bounds_and_has_no_race),
        cmocka_unit_test(test_mistakes_are_errors),
    };
    return run_on_devices(tests);
}
