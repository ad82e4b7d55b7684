/* Accumulations on several workers: the way that each is kept apart, and its result. */
#include <stdlib.h>
#include <string.h>

#include "tests/c/helpers/oracle.h"
#include "tests/c/helpers/unit.h"

enum {
    WORKERS = 3
};

static void test_steady_cells_are_summed_in_registers(void **state)
{
    (void)state;
    const char *source = "kernel totals(x: f32[,], total: f32[], rows: f64[], count: i64[]) {\n"
                         "    let i, j = tid()\n"
                         "    total[0] += x[i, j]\n"
                         "    if x[i, j] > 9 { rows[i] += f64(x[i, j]); count[-1] += 1 }\n"
                         "    if x[i, j] > 99 { total[100000] += 1 }\n"
                         "}\n";
    scenario s = {.source = source, .dim = {300, 301}};
    schedule plan = schedule_of(s, WORKERS);
    assert_int_equal(plan.workers, WORKERS);
    assert_null(strstr(code_of(s), "atomic"));
    assert_null(strstr(code_of(s), "aj_sum"));
    expect_as_interpreted(s);
}

static void test_stencils_run_in_bands(void **state)
{
    (void)state;
    const char *source = "kernel stencil(out: f32[,], x: f32[,]) {\n"
                         "    let i, j = tid()\n"
                         "    if i + 2 < out.shape[0] { out[i + 2, j] += x[i, j] }\n"
                         "    out[i - 1, j] += 2 * x[i, j]\n"
                         "    out[i, j - 1] -= x[i, j]\n"
                         "}\n";
    scenario s = {.source = source, .dim = {301, 299}};
    schedule plan = schedule_of(s, WORKERS);
    assert_int_equal(plan.band_axis, 0);
    assert_int_equal(plan.phases, 2);
    assert_int_equal(plan.lead, 1);
    assert_true(plan.size[0] >= 3);
    assert_null(strstr(code_of(s), "atomic"));
    expect_as_interpreted(s);
}

static void test_neighbours_in_a_row_are_added_as_one(void **state)
{
    (void)state;
    const char *source = "kernel lines(out: f32[,], wide: f64[], small: i16[], x: f32[,]) {\n"
                         "    let i, j = tid()\n"
                         "    if j > 0 { out[i, j - 1] += x[i, j]; small[j - 1] += 1 }\n"
                         "    if i > 0 and x[i, j] > 4 { out[i, j] -= 2; out[i - 1, j] += 3 }\n"
                         "    for k in 0..i32(x[i, j]) / 8 { out[i, j + 3] += 5; small[j] += 2 }\n"
                         "    wide[j + 3] += f64(x[i, j])\n"
                         "    wide[j + 1] += 1\n"
                         "}\n";
    scenario s = {.source = source, .dim = {150, 160}, .shape = {163, 163}};
    assert_non_null(strstr(code_of(s), "aj_add_nonzero_f32"));
    assert_non_null(strstr(code_of(s), "aj_add_nonzero_f64"));
    assert_int_equal(schedule_of(s, WORKERS).workers, WORKERS);
    expect_as_interpreted(s);
}

static void test_bands_cross_the_lanes(void **state)
{
    (void)state;
    const char *source = "kernel line(out: vec3[], x: vec3[]) {\n"
                         "    let i = tid()\n"
                         "    out[i] += x[i]\n"
                         "    out[i + 40] -= x[i]\n"
                         "}\n";
    scenario s = {.source = source, .dim = {50001}, .shape = {50041}};
    schedule plan = schedule_of(s, WORKERS);
    assert_int_equal(plan.band_axis, 0);
    assert_true(plan.size[0] >= 40);
    expect_as_interpreted(s);
}

static void test_scatters_go_to_private_copies(void **state)
{
    (void)state;
    const char *source =
        "struct Cell { mass: f32, tag: i32, v: vec3 }\n"
        "kernel scatter(a: f32[], b: f32[], k: i32[], cells: Cell[], bins: i32[], d: f64[]) {\n"
        "    let i = tid() % 1000\n"
        "    a[k[i] * 7] += 1\n"
        "    b[k[i]] += 2\n"
        "    cells[k[i] * 9].v += vec3(1, 2, f32(k[i]))\n"
        "    cells[k[i]].mass += 1\n"
        "    bins[k[i] + i / 2] += 1\n"
        "    for j in 0..k[i] / 8 { d[j] += f64(k[i]) }\n"
        "}\n";
    scenario s = {.source = source, .dim = {30001}, .shape = {1000}, .overlapping = true};
    schedule plan = schedule_of(s, WORKERS);
    assert_int_equal(plan.workers, WORKERS);
    assert_int_equal(plan.band_axis, NO_BAND_AXIS);
    assert_false(plan.defers_sums);
    assert_null(strstr(code_of(s), "atomic"));
    expect_as_interpreted(s);
}

static void test_copies_keep_the_gaps_of_a_view(void **state)
{
    (void)state;
    const char *source = "kernel gaps(out: f32[], k: i32[]) {\n"
                         "    out[k[tid() % 500] * 20] += 1\n"
                         "}\n";
    scenario s = {.source = source, .dim = {90001}, .shape = {500}, .spacing = -3};
    schedule plan = schedule_of(s, WORKERS);
    assert_int_equal(plan.workers, WORKERS);
    expect_as_interpreted(s);
}

static void test_a_few_adds_to_a_huge_array_are_deferred(void **state)
{
    (void)state;
    const char *source = "kernel sparse(out: f32[], n: i32) {\n"
                         "    let i = tid()\n"
                         "    var x = f32(i)\n"
                         "    for j in 0..n { x = sqrt(x + 1) }\n"
                         "    out[i * 7919 % 50] += rint(x)\n"
                         "}\n";
    scenario s = {.source = source, .dim = {512}, .first_extent = 1 << 24, .scalar = 100000};
    assert_true(schedule_of(s, WORKERS).defers_sums);
    expect_as_serial(s);
    s.first_extent = 50;
    assert_false(schedule_of(s, WORKERS).defers_sums);
}

static void test_adds_to_an_array_that_is_also_read(void **state)
{
    (void)state;
    const char *source = "kernel mixed(x: f32[], k: i32[], out: f32[]) {\n"
                         "    let i = tid()\n"
                         "    x[k[i]] += 1\n"
                         "    x[23] += 1\n"
                         "    out[i] = x[24 + k[i]]\n"
                         "}\n";
    scenario s = {.source = source, .dim = {30001}};
    /* Atomics would add in an order that changes from run to run. */
    assert_null(strstr(code_of(s), "aj_atomic_add_f32"));
    assert_int_equal(schedule_of(s, WORKERS).workers, 1);
    expect_as_interpreted(s);
}

static void test_small_launches_stay_on_the_caller(void **state)
{
    (void)state;
    const char *source = "kernel steps(x: f32[], n: i32) {\n"
                         "    for j in 0..n { x[tid()] = sin(x[tid()]) }\n"
                         "}\n";
    scenario s = {.source = source, .dim = {2048}, .scalar = 1};
    assert_int_equal(schedule_of(s, WORKERS).workers, 1);
    s.scalar = 1000;
    assert_int_equal(schedule_of(s, WORKERS).workers, WORKERS);
}

enum {
    SIDE = 256,
    CELLS = SIDE * SIDE
};

static int32_t shuffled(int32_t i)
{
    return (int32_t)((int64_t)i * (2 * 9973 * (int64_t)i + 40503) % CELLS);
}

static int32_t transposed(int32_t i)
{
    return i % SIDE * SIDE + i / SIDE;
}

static int32_t in_two_runs(int32_t i)
{
    return i / 2 + i % 2 * (CELLS / 2);
}

static void test_a_light_random_scatter_keeps_to_one_of_few_workers(void **state)
{
    (void)state;
    scenario s = {.source = "kernel k(to: i32[], x: f32[], y: f32[]) { y[to[tid()]] = x[tid()] }",
                  .dim = {CELLS},
                  .table = shuffled};
    assert_int_equal(schedule_of(s, 2).workers, 1);
    assert_true(schedule_of(s, 8).workers > 1);
    s.table = transposed;
    assert_int_equal(schedule_of(s, 2).workers, 2);
    s.table = in_two_runs;
    assert_int_equal(schedule_of(s, 2).workers, 2);

    s.table = shuffled;
    s.source = "kernel k(to: i32[], x: f64[], y: f64[]) { y[to[tid()]] = sin(exp(x[tid()])) }";
    assert_int_equal(schedule_of(s, 2).workers, 2);
}

int main(void)
{
    setenv("ADJIT_NUM_THREADS", "3", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_steady_cells_are_summed_in_registers),
        cmocka_unit_test(test_stencils_run_in_bands),
        cmocka_unit_test(test_neighbours_in_a_row_are_added_as_one),
        cmocka_unit_test(test_bands_cross_the_lanes),
        cmocka_unit_test(test_scatters_go_to_private_copies),
        cmocka_unit_test(test_copies_keep_the_gaps_of_a_view),
        cmocka_unit_test(test_a_few_adds_to_a_huge_array_are_deferred),
        cmocka_unit_test(test_adds_to_an_array_that_is_also_read),
        cmocka_unit_test(test_small_launches_stay_on_the_caller),
        cmocka_unit_test(test_a_light_random_scatter_keeps_to_one_of_few_workers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
