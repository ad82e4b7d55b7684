/* Bvh and Mesh through the C API, against brute force. */
#include "runtime/library/own_kernel.h"
#include "tests/c/helpers/api.h"

enum {
    SIDE = 13, /* of a sheet of vertices, whose tree needs three levels of the pyramid */
    POINTS = SIDE * SIDE,
    FACES = 2 * (SIDE - 1) * (SIDE - 1),
    PROBES = 40
};

static const char source[] =
    "kernel drop(mesh: u64, from: vec3[], depth: f32[]) {\n"
    "    let hit = mesh_query_ray(mesh, from[tid()], vec3(0, 0, -1), inf)\n"
    "    depth[tid()] = hit.t + mesh_eval_velocity(mesh, hit.face, hit.u, hit.v).z\n"
    "}\n"
    "kernel sum_near(bvh: u64, centers: vec3[], sums: i32[]) {\n"
    "    let i = tid()\n"
    "    sums[i] = 0\n"
    "    for item in bvh_query_sphere(bvh, centers[i], 2.5) { sums[i] += item + 1 }\n"
    "}\n";

static aj_module *module;

typedef struct {
    float x, y, z;
} vec3;

static vec3 points[POINTS];
static int32_t indices[3 * FACES];
static vec3 probes[PROBES];

static float random_below(float limit)
{
    static uint32_t state = 1;
    state = state * 1664525U + 1013904223U;
    return limit * (float)(state >> 8) / (1 << 24);
}

/* A vertex at each whole x and y, at a new random height. */
static void shake_sheet(void)
{
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++)
            points[y * SIDE + x] = (vec3){(float)x, (float)y, random_below(3)};
    }
}

/* The probes are above the sheet, and every other one is in line with a vertex. */
static void make_scene(void)
{
    int32_t *next = indices;
    for (int a = 0; a < POINTS - SIDE; a++) {
        const int32_t cell[] = {a, a + 1, a + SIDE + 1, a, a + SIDE + 1, a + SIDE};
        for (size_t k = 0; k < LENGTH(cell) && a % SIDE < SIDE - 1; k++)
            *next++ = cell[k];
    }
    for (int i = 0; i < PROBES; i++) {
        vec3 probe = {random_below(SIDE - 1), random_below(SIDE - 1), 4};
        probes[i] = i % 2 ? probe : (vec3){floorf(probe.x), floorf(probe.y), probe.z};
    }
    shake_sheet();
}

static aj_array *array_of(aj_device *device, const char *dtype, const void *values, int64_t count,
                          uint32_t flags)
{
    aj_array *array = zeros_of(device, dtype, count, flags);
    assert_ok(aj_array_write(array, values, (size_t)count * info_of(array).element_size));
    return array;
}

/* The share of a vertex in the sheet's height below a probe. */
static float share_of(vec3 vertex, vec3 probe)
{
    float x = probe.x - vertex.x;
    float y = probe.y - vertex.y;
    return fmaxf(0, 1 - fmaxf(fmaxf(fabsf(x), fabsf(y)), fabsf(x - y)));
}

static void check_depths(aj_mesh *mesh, aj_array *from, aj_array *depth, float velocity)
{
    float found[PROBES];
    aj_arg id = aj_arg_int((int64_t)aj_mesh_id(mesh));
    assert_ok(launch_1d(module, "drop", PROBES, ARGS(id, A(from), A(depth))));
    assert_ok(aj_array_read(depth, found, sizeof found));
    for (int i = 0; i < PROBES; i++) {
        float expected = probes[i].z + velocity;
        for (int k = 0; k < POINTS; k++)
            expected -= share_of(points[k], probes[i]) * points[k].z;
        assert_float_equal(found[i], expected, 1e-5);
    }
}

static void check_gradient_of_depths(aj_array *vertices)
{
    vec3 found[POINTS];
    assert_ok(aj_array_read(grad_of(vertices), found, sizeof found));
    for (int k = 0; k < POINTS; k++) {
        float expected = 0;
        for (int i = 0; i < PROBES; i++)
            expected -= share_of(points[k], probes[i]);
        assert_float_equal(found[k].z, expected, 1e-5);
    }
}

static void test_casts_and_their_gradients_follow_the_points(void **state)
{
    aj_array *vertices = array_of(*state, "vec3", points, POINTS, AJ_REQUIRES_GRAD);
    aj_array *from = array_of(*state, "vec3", probes, PROBES, 0);
    aj_array *depth = zeros_of(*state, "f32", PROBES, AJ_REQUIRES_GRAD);
    aj_array *faces = array_of(*state, "i32", indices, LENGTH(indices), 0);
    aj_mesh *mesh = NULL;
    aj_tape *tape = NULL;
    assert_ok(aj_mesh_create(vertices, faces, NULL, 0, &mesh));
    assert_ok(aj_tape_create(&tape));
    assert_ok(aj_tape_begin(tape));
    check_depths(mesh, from, depth, 0);
    assert_ok(aj_tape_end(tape));
    aj_seed seed = {depth, zeros_of(*state, "f32", PROBES, 0)};
    assert_ok(aj_array_fill(seed.gradient, &(float){1}, sizeof(float)));
    assert_ok(aj_tape_backward(tape, &seed, 1));
    aj_tape_release(tape);
    check_gradient_of_depths(vertices);

    shake_sheet();
    assert_ok(aj_array_write(vertices, points, sizeof points));
    assert_ok(aj_mesh_refit(mesh));
    check_depths(mesh, from, depth, 0);

    shake_sheet();
    aj_array *velocities = zeros_of(*state, "vec3", POINTS, 0);
    assert_ok(aj_array_fill(velocities, &(vec3){0, 0, 2}, sizeof(vec3)));
    assert_ok(aj_mesh_set_velocities(mesh, velocities));
    assert_ok(aj_mesh_set_points(mesh, array_of(*state, "vec3", points, POINTS, 0)));
    check_depths(mesh, from, depth, 2);

    aj_arg id = aj_arg_int((int64_t)aj_mesh_id(mesh));
    aj_mesh_release(mesh);
    assert_fails(launch_1d(module, "drop", PROBES, ARGS(id, A(from), A(depth))), AJ_ERR_ARGUMENT,
                 "Mesh");
    release_all();
}

static void check_sums(aj_device *device, aj_bvh *bvh)
{
    int32_t found[PROBES];
    aj_array *sums = zeros_of(device, "i32", PROBES, 0);
    aj_array *centers = array_of(device, "vec3", probes, PROBES, 0);
    aj_arg id = aj_arg_int((int64_t)aj_bvh_id(bvh));
    assert_ok(launch_1d(module, "sum_near", PROBES, ARGS(id, A(centers), A(sums))));
    assert_ok(aj_array_read(sums, found, sizeof found));
    for (int i = 0; i < PROBES; i++) {
        int32_t expected = 0;
        for (int k = 0; k < POINTS; k++) {
            float across = hypotf(points[k].x - probes[i].x, points[k].y - probes[i].y);
            expected += hypotf(across, points[k].z - probes[i].z) <= 2.5F ? k + 1 : 0;
        }
        assert_int_equal(found[i], expected);
    }
}

/* The library's kernels run in the interpreter here, which fails at a race or a bad index. */
static void test_builds_have_no_races_and_queries_follow_the_boxes(void **state)
{
    aj_array *corners = array_of(*state, "vec3", points, POINTS, 0);
    aj_array *faces = array_of(*state, "i32", indices, LENGTH(indices), 0);
    aj_array *groups = array_of(*state, "i32", indices, FACES, 0);
    aj_bvh *bvh = NULL;
    aj_mesh *mesh = NULL;
    check_own_kernels(true);
    assert_ok(aj_mesh_create(corners, faces, groups, AJ_MESH_WINDING_NUMBER, &mesh));
    assert_ok(aj_mesh_rebuild(mesh));
    assert_ok(aj_bvh_create(corners, corners, NULL, &bvh));
    check_sums(*state, bvh);
    for (int rebuilds = 0; rebuilds < 2; rebuilds++) {
        shake_sheet();
        assert_ok(aj_array_write(corners, points, sizeof points));
        assert_ok(rebuilds ? aj_bvh_rebuild(bvh) : aj_bvh_refit(bvh));
        check_sums(*state, bvh);
    }
    check_own_kernels(false);
    aj_bvh_release(bvh);
    aj_mesh_release(mesh);
    release_all();
}

static void test_misuse_is_an_error(void **state)
{
    aj_array *three = zeros_of(*state, "vec3", 3, 0);
    aj_array *face = zeros_of(*state, "i32", 3, 0);
    aj_mesh *mesh = NULL;
    aj_bvh *bvh = NULL;
    assert_fails(aj_mesh_create(NULL, face, NULL, 0, &mesh), AJ_ERR_ARGUMENT, "points");
    assert_fails(aj_mesh_create(three, three, NULL, 0, &mesh), AJ_ERR_TYPE, "indices", "i32");
    assert_fails(aj_mesh_create(three, face, face, 0, &mesh), AJ_ERR_ARGUMENT, "groups");
    assert_fails(aj_mesh_create(three, face, NULL, 2, &mesh), AJ_ERR_ARGUMENT, "flags");
    assert_fails(aj_bvh_create(three, face, NULL, &bvh), AJ_ERR_TYPE, "uppers", "vec3");
    assert_fails(aj_mesh_refit(NULL), AJ_ERR_ARGUMENT, "mesh");

    const int64_t too_many = (1 << 27) + 1;
    aj_array *repeated = NULL;
    assert_ok(aj_array_view(three, NULL, 0, 1, &too_many, &(int64_t){0}, &repeated));
    assert_fails(aj_bvh_create(hold(repeated), repeated, NULL, &bvh), AJ_ERR_ARGUMENT, "at most");
    assert_null(mesh);
    assert_null(bvh);
    aj_mesh_release(NULL);
    aj_bvh_release(NULL);
    release_all();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_casts_and_their_gradients_follow_the_points),
        cmocka_unit_test(test_builds_have_no_races_and_queries_follow_the_boxes),
        cmocka_unit_test(test_misuse_is_an_error),
    };
    make_scene();
    assert_ok(aj_module_create("mesh.aj", source, &module));
    int failures = run_on_devices(tests);
    aj_module_release(module);
    return failures;
}
