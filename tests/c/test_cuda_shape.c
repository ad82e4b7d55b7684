/* The shape of the emitted CUDA, on which its speed rests. Needs no GPU. */
#include <stdio.h>
#include <string.h>

#include "tests/c/helpers/gpu.h"

enum {
    EXTENT = 16
};

static const cuda_variant PLAIN = {0};
static const cuda_variant LARGE = {.large = true};

static gpu_trial trial;

static void open_kernel(const char *source, int rank)
{
    gpu_case wanted = {.source = source, .dim = {EXTENT, rank > 1 ? EXTENT : 0}};
    for (int i = 0; i < GPU_MAX_ARRAYS; i++)
        wanted.shapes[i][0] = wanted.shapes[i][1] = EXTENT;
    gpu_trial_close(&trial);
    gpu_trial_open(&trial, &wanted);
}

/* In the kernel itself, not its primitives. */
static int count(cuda_variant variant, const char *text)
{
    int found = 0;
    const char *at = strstr(gpu_emit(&trial, variant).source, "__global__");
    while ((at = strstr(at + 1, text)))
        found++;
    return found;
}

static void test_a_short_kernel_keeps_many_loads_in_flight(void **state)
{
    (void)state;
    open_kernel("kernel axpy(x: f32[], a: f32, y: f32[]) { y[tid()] += a * x[tid()] }", 1);
    assert_null(strstr(gpu_emit(&trial, PLAIN).source, "#include"));
    assert_null(strstr(gpu_emit(&trial, LARGE).source, "atomic"));
    assert_int_equal(count(PLAIN, "const char *__restrict__ x_"), 1);
    assert_int_equal(count(PLAIN, "*(const f32 *)"), 1);
    assert_int_equal(count(LARGE, "*(const f32 *)"), 4);
    assert_int_equal(count(LARGE, "fault"), 0);
}

static void test_loads_come_first_and_clearing_last(void **state)
{
    (void)state;
    open_kernel("kernel take(a: f32[], b: f32[], c: f32[]) {\n"
                "    let i = tid()\n"
                "    let taken = a[i]\n"
                "    a[i] = 0; b[i] = taken; c[i] = c[i] + taken\n"
                "}",
                1);
    const char *source = gpu_emit(&trial, PLAIN).source;
    const char *first_store = strstr(source, "    *(f32 *)");
    assert_null(strstr(first_store, "= *(f32 *)"));
    assert_null(strstr(strstr(first_store, "= 0.0f;"), "*(f32 *)"));
}

static void test_an_invariant_address_is_summed_once_per_block(void **state)
{
    (void)state;
    open_kernel("kernel energy(x: f32[], at: i32, out: f32[]) {\n"
                "    if x[tid()] > 0 { out[0] += x[tid()]; out[at] += 1 }\n"
                "}",
                1);
    assert_true(gpu_emit(&trial, PLAIN).reduces);
    assert_int_equal(count(PLAIN, "aj_block_add"), 1);
    assert_int_equal(count(PLAIN, "atomic"), 0);
    assert_int_equal(count(PLAIN, "return"), 0);
}

static void test_a_uniform_address_is_summed_once_per_warp(void **state)
{
    (void)state;
    open_kernel("kernel pull(x: vec3[], n: i32, out: vec3[]) {\n"
                "    for j in 0..n { out[j] += x[tid()] - x[j] }\n"
                "}",
                1);
    assert_int_equal(count(PLAIN, "aj_warp_add"), 1);
    assert_int_equal(count(PLAIN, "aj_batch<f32, 30>"), 1);
    assert_int_equal(count(PLAIN, "aj_parts<f32, 3>"), 2);
    assert_int_equal(count(PLAIN, "atomic"), 0);
}

static void test_lanes_that_may_leave_a_loop_apart_sum_on_each_trip(void **state)
{
    (void)state;
    static const char *const sources[] = {
        "kernel counts(k: i32[], out: i32[]) { for j in 0..k[tid()] { out[j] += 1 } }",
        "kernel breaks(n: i32, out: i32[]) {\n"
        "    for j in 0..n { out[j] += 1; if j == tid() { break } }\n"
        "}",
        "kernel faults(n: i32, out: i32[]) { for j in 0..n { out[j] += n / (tid() - j) } }",
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        open_kernel(sources[i], 1);
        assert_int_equal(count(PLAIN, "aj_warp_add"), 1);
        assert_int_equal(count(PLAIN, "aj_batch"), 0);
    }
}

static void test_only_a_short_loop_of_loads_is_unrolled_further(void **state)
{
    (void)state;
    open_kernel("kernel loops(x: f32[], k: i32[], n: i32, out: f32[]) {\n"
                "    var sum = 0.0\n"
                "    for j in 0..n { sum += x[j] }\n"
                "    for j in 0..k[tid()] { sum += x[j] }\n"
                "    for j in 0..n { sum += sin(x[j]) * cos(sum) }\n"
                "    out[tid()] = sum\n"
                "}",
                1);
    assert_int_equal(count(PLAIN, "#pragma unroll"), 1);
    gpu_compile(&trial, 75);
}

static void test_a_loop_over_a_large_local_array_loads_ahead(void **state)
{
    (void)state;
    static const char format[] = "kernel rows(x: f32[], from: i32, to: i32, out: f32[]) {\n"
                                 "    var a = zeros((%d, 20), f32)\n"
                                 "    for k in 0..20 { a[from, k] = x[k %% 16] }\n"
                                 "    for k in 0..20 { a[to, k] -= 2 * a[from, k] }\n"
                                 "    out[tid()] = a[to, tid()]\n"
                                 "}";
    char source[2 * sizeof format];
    for (int rows = 5; rows <= 20; rows *= 4) {
        (void)snprintf(source, sizeof source, format, rows);
        open_kernel(source, 1);
        assert_int_equal(count(PLAIN, "f32 ahead"), rows == 20 ? 2 : 0);
    }
    gpu_compile(&trial, 75);
}

static void test_a_load_after_an_inner_loop_starts_before_it(void **state)
{
    (void)state;
    static const char format[] = "kernel sums(n: i32, x: f32[,], y: f32[,]) {\n"
                                 "    for j in 0..n {\n"
                                 "        var sum = 1.0\n"
                                 "        for k in 0..j { sum = sin(sum); %c[tid(), k] = sum }\n"
                                 "        y[tid(), j] *= sum\n"
                                 "    }\n"
                                 "}";
    char source[2 * sizeof format];
    for (int written = 'x'; written <= 'y'; written++) {
        (void)snprintf(source, sizeof source, format, written);
        open_kernel(source, 1);
        const char *kernel = strstr(gpu_emit(&trial, PLAIN).source, "__global__");
        assert_int_equal(strstr(kernel, "= *(f32 *)") < strstr(kernel, "aj_sin"), written == 'x');
    }
}

static void test_a_gather_prefetches_the_cells_of_a_later_scatter(void **state)
{
    (void)state;
    open_kernel("kernel pull(x: vec3[], to: i32[], out: vec3[]) {\n"
                "    let k = to[tid()]\n"
                "    out[k] += normalize(x[k])\n"
                "}",
                1);
    assert_int_equal(count(PLAIN, "aj_prefetch"), 0);
    assert_int_equal(count(LARGE, "aj_prefetch(out_"), 1);
    const char *kernel = strstr(gpu_emit(&trial, LARGE).source, "__global__");
    assert_true(strstr(kernel, "aj_prefetch") < strstr(kernel, "*(const f32 *)"));
    gpu_compile(&trial, 75);
}

static void test_the_ends_of_an_edge_are_added_together(void **state)
{
    (void)state;
    open_kernel("kernel pull(x: vec3[], ends: vec2i[], out: vec3[], near: vec3[]) {\n"
                "    let i = tid()\n"
                "    out[ends[i][0]] += x[i]; out[ends[i][1]] -= x[i]\n"
                "    near[i / 2] += x[i]; near[i / 3] -= x[i]\n"
                "}",
                1);
    assert_int_equal(count(PLAIN, "aj_spread"), 0);
    assert_int_equal(count(LARGE, "aj_spread_edge<i32>(out_"), 1);
    assert_int_equal(count(LARGE, "aj_spread_add<i32>(near_"), 2);
    gpu_compile(&trial, 75);
}

static void test_an_array_that_is_also_read_keeps_its_atomics(void **state)
{
    (void)state;
    open_kernel("kernel both(a: f32[], seen: f32[]) { a[0] += 1; seen[tid()] = a[0] }", 1);
    assert_int_equal(count(LARGE, "aj_block_add"), 0);
    assert_int_equal(count(PLAIN, "aj_atomic_add_f32"), 1);
    assert_int_equal(gpu_emit(&trial, PLAIN).possible_tables, 0);
}

static void test_scatters_use_tables_or_adjacent_atomics(void **state)
{
    (void)state;
    open_kernel("kernel scatter(out: vec3[], to: i32[]) { out[to[tid()]] += vec3(1, 2, 3) }", 1);
    assert_int_equal(count(PLAIN, "aj_atomic_add_f32"), 3);
    assert_int_equal(count(LARGE, "aj_spread_add"), 1);

    cuda_variant table = {.tables = gpu_emit(&trial, PLAIN).possible_tables};
    assert_int_equal(table.tables, 1);
    assert_int_equal(count(table, "aj_tables"), 3);
    assert_int_equal(count(table, "aj_table_flush"), 1);
}

static void test_a_stencil_adds_once_per_cell_of_a_row(void **state)
{
    (void)state;
    open_kernel("kernel spread(g: f32[,], u: f32[,]) {\n"
                "    let i, j = tid()\n"
                "    if j > 0 and j < 9 { let v = g[i, j]; u[i, j - 1] += v; u[i, j] -= v; u[i, j "
                "+ 1] += v }\n"
                "}",
                2);
    assert_int_equal(count(LARGE, "aj_row_add"), 4);
    assert_int_equal(count(LARGE, "atomic"), 0);
}

static void test_alignment_is_assumed_only_for_vectors(void **state)
{
    (void)state;
    open_kernel("kernel k(a: vec4[], b: vec3[], c: vec2[]) {\n"
                "    c[tid()] = vec2(a[tid()].x, b[tid()].x)\n"
                "}",
                1);
    assert_int_equal(count(PLAIN, "aj_aligned<16>"), 1);
    assert_int_equal(count(PLAIN, "aj_aligned<8>"), 1);
    assert_int_equal(count(PLAIN, "aj_aligned"), 2);
    assert_int_equal(count((cuda_variant){.misaligned = true}, "aj_aligned"), 0);
}

static void test_only_a_loop_that_waits_pays_for_fences(void **state)
{
    (void)state;
    open_kernel("kernel wait(flag: i32[]) {\n"
                "    var seen = 0\n"
                "    while seen == 0 { seen = flag[tid()] }\n"
                "    flag[tid() + 1] = seen + 1\n"
                "}",
                1);
    assert_true(count(PLAIN, "volatile") >= 2);
    open_kernel("kernel halve(x: i32[], y: i32[]) {\n"
                "    var k = x[tid()]\n"
                "    while k > 0 { k /= 2; y[tid()] = y[tid()] + k }\n"
                "}",
                1);
    assert_int_equal(count(PLAIN, "volatile") + count(PLAIN, "fence"), 0);
}

static void test_only_an_unused_extremum_may_see_a_stale_cell(void **state)
{
    (void)state;
    open_kernel("kernel last(x: f32[], low: f32[], arrived: i32[], out: f32[]) {\n"
                "    atomic_min(low, 0, x[tid()])\n"
                "    if atomic_add(arrived, 0, 1) == 15 { out[0] = atomic_min(low, 0, 1e30) }\n"
                "}",
                1);
    assert_int_equal(count(PLAIN, "aj_atomic_min_f32<true>("), 1);
    assert_int_equal(count(PLAIN, "= aj_atomic_min_f32("), 1);
    gpu_compile(&trial, 75);
}

static void test_indices_need_no_division(void **state)
{
    (void)state;
    open_kernel("kernel grid(x: f32[,]) { let i, j = tid(); x[i, j] = 1 }", 2);
    assert_int_equal(count(PLAIN, "aj_divide"), 1);
    assert_int_equal(count(PLAIN, " / ") + count(PLAIN, " % "), 0);
}

static void test_only_a_root_that_cannot_be_tiny_skips_that_case(void **state)
{
    (void)state;
    open_kernel("kernel roots(d: vec3[], x: f32[], ordinary: vec2[], others: vec4[]) {\n"
                "    let i = tid()\n"
                "    let square = dot(d[i], d[i])\n"
                "    ordinary[i] = vec2(sqrt(square + 0.01), sqrt(max(x[i], 1.2621775e-29)))\n"
                "    others[i] = vec4(sqrt(square + 1e-30), sqrt(x[i] + 1), sqrt(square - 1),\n"
                "                     sqrt(max(x[i], square + 1)))\n"
                "}",
                1);
    assert_int_equal(count(PLAIN, "aj_ordinary_sqrt_f32"), 2);
    assert_int_equal(count(PLAIN, "aj_sqrt_f32"), 4);
}

static void test_long_printouts_are_split(void **state)
{
    (void)state;
    open_kernel("kernel show(m: mat<6, 6, f32>) { print(m) }", 1);
    assert_true(count(PLAIN, "printf(") >= 2);
    gpu_compile(&trial, 75);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_short_kernel_keeps_many_loads_in_flight),
        cmocka_unit_test(test_loads_come_first_and_clearing_last),
        cmocka_unit_test(test_an_invariant_address_is_summed_once_per_block),
        cmocka_unit_test(test_a_uniform_address_is_summed_once_per_warp),
        cmocka_unit_test(test_lanes_that_may_leave_a_loop_apart_sum_on_each_trip),
        cmocka_unit_test(test_only_a_short_loop_of_loads_is_unrolled_further),
        cmocka_unit_test(test_a_loop_over_a_large_local_array_loads_ahead),
        cmocka_unit_test(test_a_load_after_an_inner_loop_starts_before_it),
        cmocka_unit_test(test_a_gather_prefetches_the_cells_of_a_later_scatter),
        cmocka_unit_test(test_the_ends_of_an_edge_are_added_together),
        cmocka_unit_test(test_an_array_that_is_also_read_keeps_its_atomics),
        cmocka_unit_test(test_scatters_use_tables_or_adjacent_atomics),
        cmocka_unit_test(test_a_stencil_adds_once_per_cell_of_a_row),
        cmocka_unit_test(test_alignment_is_assumed_only_for_vectors),
        cmocka_unit_test(test_only_a_loop_that_waits_pays_for_fences),
        cmocka_unit_test(test_only_an_unused_extremum_may_see_a_stale_cell),
        cmocka_unit_test(test_indices_need_no_division),
        cmocka_unit_test(test_only_a_root_that_cannot_be_tiny_skips_that_case),
        cmocka_unit_test(test_long_printouts_are_split),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gpu_trial_close(&trial);
    return failures;
}
