/* Whole kernels on the GPU against the interpreter: control flow, each way of writing memory, and
 * faults. Launches of GPU_LARGE threads take the variants for large launches. */
#include <stdio.h>
#include <string.h>

#include "tests/c/helpers/gpu.h"

enum {
    N = 1000,
    BIG = GPU_LARGE
};

static void check_all(const gpu_case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++)
        gpu_check(&cases[i]);
    gpu_finish();
}

/* Runs the case with `dim[0]` as given and as BIG. Arrays of that extent follow it. */
static void check_small_and_large(gpu_case launch)
{
    gpu_check(&launch);
    for (int i = 0; i < GPU_MAX_ARRAYS; i++)
        if (launch.shapes[i][0] == launch.dim[0])
            launch.shapes[i][0] = BIG;
    launch.dim[0] = BIG;
    gpu_check(&launch);
}

static void test_branches(void **state)
{
    (void)state;
    check_small_and_large(
        (gpu_case){"kernel branches(x: i32[], flag: bool, out: i32[], rare: i32[]) {\n"
                   "    let i = tid()\n"
                   "    var v = 7\n"
                   "    if x[i] > 0 {\n"
                   "        if i > 0 and x[i - 1] == 2 { v = x[i - 1] + i } else { out[i] += 5 }\n"
                   "    } else if flag { v = x[-1 - i] } else { return }\n"
                   "    if i % 5000 == 1 { rare[i] = 100 / (x[i] + 1) }\n"
                   "    out[i] = out[i] * 3 + v\n"
                   "}",
                   {N},
                   {{N}, {N}, {N}},
                   {1},
                   .checked = true});
    gpu_finish();
}

static void test_loops_and_locals(void **state)
{
    (void)state;
    static const gpu_case cases[] = {
        {"kernel loops(x: i32[], out: i32[]) {\n"
         "    let i = tid()\n"
         "    var a = 1; var b = 2; var c = 3\n"
         "    for j in 0..(i % 7 - 1) {\n"
         "        a, b, c = b, c, a\n"
         "        if x[j] == 1 { continue }\n"
         "        var k = i\n"
         "        while k > 1 { k = k / 2; c += k; if c % 11 == 0 { break } }\n"
         "        if c % 13 == 0 { return }\n"
         "    }\n"
         "    out[i] = a + 10 * b + 100 * c\n"
         "}",
         {N},
         {{N}, {N}},
         .checked = true},
        {"kernel locals(x: i32[], out: f64[]) {\n"
         "    let i = tid()\n"
         "    for round in 0..x[i] {\n"
         "        var bins = zeros(4, f64)\n"
         "        for j in 0..(i % 40) { bins[x[j]] += f64(j) }\n"
         "        out[i] += bins[round] - bins[-1]\n"
         "    }\n"
         "}",
         {N},
         {{N}, {N}},
         .checked = true,
         .wide = true},
    };
    check_all(cases, COUNT_OF(cases));
}

/* The threads cover each distance from a store to a load, within a round of trips and beyond it. */
static void test_loads_that_run_ahead_see_earlier_stores(void **state)
{
    (void)state;
    static const char *const bodies[] = {
        "a[to + k] += 3 * a[from + k]",
        "a[to + 30 - k] += 3 * a[from + 30 - k] + x[k]",
        "a[to + 3 * k] += 3 * a[from + 3 * k]",
        "a[to + k] += k; a[from + k] += 5 * a[to + k]; sum = 3 * sum + a[to + k]",
        "if a[from + k] % 2 == 0 { a[to + k] = k }; sum = 3 * sum + a[from + k]",
        "a[to + k] += a[from]; sum = 3 * sum + a[from + k]",
        "sum = 3 * sum + a[a[to + k] & 255]",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        char source[1024];
        (void)snprintf(source, sizeof source,
                       "kernel shifts(x: i32[], out: i32[]) {\n"
                       "    let from, to, trips = tid()\n"
                       "    var a = zeros(256, i32)\n"
                       "    var sum = 0\n"
                       "    for k in 0..256 { a[k] = x[k] + k }\n"
                       "    for k in 0..(trips - 1) { %s }\n"
                       "    for k in 0..256 { sum = 3 * sum + a[k] }\n"
                       "    out[(from * 27 + to) * 20 + trips] = sum\n"
                       "}",
                       bodies[i]);
        gpu_trial trial;
        gpu_trial_open(&trial,
                       &(gpu_case){source, {27, 27, 20}, .shapes = {{256}, {27 * 27 * 20}}});
        assert_non_null(strstr(gpu_emit(&trial, (cuda_variant){0}).source, "i32 ahead"));
        gpu_compare(&trial);
        gpu_trial_close(&trial);
    }
    gpu_finish();
}

static void test_indices_on_every_axis(void **state)
{
    (void)state;
    static const char grid[] =
        "kernel grid(x: i32[,,,], out: i32[,,,]) {\n"
        "    let i, j, k, l = tid()\n"
        "    out[i, j, k, l] = x[i, j, k, -1 - l] + i + 7 * j + 49 * k + 343 * l\n"
        "}";
    static const gpu_case cases[] = {
        {grid, {3, 5, 7, 11}, .shapes = {{3, 5, 7, 11}, {3, 5, 7, 11}}},
        {grid, {64, 1, 33, 1}, .shapes = {{64, 1, 33, 1}, {64, 1, 33, 1}}, .wide = true},
        {"kernel stencil(u: f32[,], out: f32[,], back: f32[,]) {\n"
         "    let i, j = tid()\n"
         "    if i > 0 and j > 0 and i < u.shape[0] - 1 and j < u.shape[1] - 1 {\n"
         "        out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]\n"
         "        back[i, j - 1] += u[i, j]; back[i, j + 1] += 2 * u[i, j]\n"
         "        back[i, j] += 3 * u[i, j]; back[i - 1, j] += 4 * u[i, j]\n"
         "    }\n"
         "}",
         {701, 751},
         .shapes = {{701, 751}, {701, 751}, {701, 751}}},
        {"kernel gaps(x: i32[], back: i64[]) {\n"
         "    let i = tid()\n"
         "    if x[i] > 0 { back[i + 1] += i64(i); back[i] -= 2; back[i + 3] += 5; back[i + 4] += "
         "7 }\n"
         "}",
         {BIG},
         .shapes = {{BIG}, {BIG + 4}}},
    };
    check_all(cases, COUNT_OF(cases));
}

static void test_vectors_aligned_or_not(void **state)
{
    (void)state;
    static const char source[] = "kernel vectors(x: vec4[], y: vec2[], out: vec4[]) {\n"
                                 "    let i = tid()\n"
                                 "    out[i] = x[i] * y[i].x + vec4(y[i].y)\n"
                                 "}";
    check_small_and_large((gpu_case){source, {N}, .shapes = {{N}, {N}, {N}}});
    check_small_and_large((gpu_case){source, {N}, .shapes = {{N}, {N}, {N}}, .lead = 4});
    gpu_finish();
}

static const char BLOCK_SUMS[] =
    "kernel block_sums(x: i32[], at: i32, f: f32[], d: vec3d[], n: i64[]) {\n"
    "    let i = tid()\n"
    "    if x[i] == 3 { return }\n"
    "    f[at] += f32(x[i])\n"
    "    if i % 3 == 0 { d[1] += vec3d(1, f64(x[i]), -2); f[0] += 1 }\n"
    "    if i < 0 { f[1000000] += 1 }\n"
    "    n[0] -= i64(i)\n"
    "}";

/* The address is the same on each trip, while lanes drop out of the loop and the branch. */
static const char WARP_SUMS[] = "kernel warp_sums(out: vec3[], x: i32[], counts: i32[]) {\n"
                                "    let i = tid()\n"
                                "    for j in 0..(1 + (i / 100 + x[i] / 3) % 5) {\n"
                                "        out[j] += vec3(1, f32(x[i]), 2)\n"
                                "        if x[i] != j { counts[j] += i; out[j + 5].z += 1 }\n"
                                "    }\n"
                                "}";

/* Whole warps, parts of warps and warps across two rows enter the inner loop, for any number of
 * trips. Its sums have gaps, two types, and one under a branch. */
static const char BATCHES[] =
    "kernel batches(x: i32[,], n: i32, rows: vec4[,], all: f32[], counts: i32[]) {\n"
    "    let i, j = tid()\n"
    "    for round in 0..(1 + j / 80) {\n"
    "        if i == 2 and x[i, j] == 3 { continue }\n"
    "        var walked = 0\n"
    "        for k in 0..(n - 3 * i - round) {\n"
    "            walked = (walked + x[i, j] + k) % 7\n"
    "            rows[i, k].x += f32(walked); rows[i, k].w -= 1\n"
    "            all[k + round] += f32(x[i, j])\n"
    "            counts[k] += walked\n"
    "            if walked == 2 { all[k + 40] += 1 }\n"
    "        }\n"
    "    }\n"
    "}";

static gpu_case batches_of(int32_t row, uint32_t block_dim)
{
    return (gpu_case){
        BATCHES, {12, row}, {{12, row}, {12, 29}, {70}, {29}}, {29}, .block_dim = block_dim};
}

static const char SCATTER[] =
    "kernel scatter(bins: f32[], x: i32[], forces: vec3[], m: mat33[]) {\n"
    "    let i = tid()\n"
    "    bins[(x[i] + i / 9) % 50] += f32(x[i])\n"
    "    if i % 1000 != 999 { forces[i / 2 + x[i]] += vec3(1, f32(x[i]), 3) }\n"
    "    m[i] = m[i] * f32(x[i]) + mat33(1, 2, 3, 4, 5, 6, 7, 8, 9)\n"
    "    m[i][1, 1] = m[i][1, 1] + m[i][2, 0]\n"
    "}";

static void test_accumulations(void **state)
{
    (void)state;
    check_small_and_large((gpu_case){BLOCK_SUMS, {N}, {{N}, {4}, {2}, {1}}, {-1}, .checked = true});
    check_small_and_large((gpu_case){WARP_SUMS, {N}, .shapes = {{10}, {N}, {5}}});
    check_small_and_large((gpu_case){SCATTER, {N}, .shapes = {{50}, {N}, {N}, {N}}});
    static const gpu_case cases[] = {
        {"kernel rows(x: f32[,], out: f32[]) { let i, j = tid(); out[i] += x[i, j] }",
         {50, 45},
         .shapes = {{50, 45}, {50}}},
        {"kernel many(x: f32[], out: f32[]) {\n"
         "    static for k in 0..70 { out[k] += x[tid()] * k }\n"
         "}",
         {N},
         .shapes = {{N}, {70}}},
        {"kernel narrow(x: i32[], a: u8[], b: i16[], h: f16[], top: f32[]) {\n"
         "    let i = tid()\n"
         "    a[x[i]] += u8(i); b[x[i]] -= i16(i); h[x[i]] += f16(1)\n"
         "    atomic_max(top, x[i], f32(i))\n"
         "}",
         {N},
         .shapes = {{N}, {4}, {4}, {4}, {4}}},
    };
    check_all(cases, COUNT_OF(cases));
}

static void test_sums_of_several_trips_at_once(void **state)
{
    (void)state;
    const gpu_case cases[] = {
        batches_of(128, 0),
        batches_of(77, 0),
        {"kernel doubles(x: vec3d[], n: i32, out: vec3d[]) {\n"
         "    for j in 0..n { out[j] += x[tid()] - x[j] }\n"
         "}",
         {N},
         {{N}, {47}},
         {47},
         .checked = true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        gpu_trial trial;
        gpu_trial_open(&trial, &cases[i]);
        assert_non_null(strstr(gpu_emit(&trial, (cuda_variant){0}).source, "aj_batch_add"));
        gpu_compare(&trial);
        gpu_trial_close(&trial);
    }
    gpu_finish();
}

static void test_results_do_not_depend_on_block_dim(void **state)
{
    (void)state;
    static const uint32_t blocks[] = {1, 32, 33, 64, 96, 256, 1000, 1024};
    for (size_t i = gpu_device() ? 0 : COUNT_OF(blocks) - 1; i < COUNT_OF(blocks); i++) {
        gpu_check(
            &(gpu_case){BLOCK_SUMS, {BIG}, {{BIG}, {4}, {2}, {1}}, {2}, .block_dim = blocks[i]});
        gpu_check(&(gpu_case){WARP_SUMS, {N}, {{10}, {N}, {5}}, .block_dim = blocks[i]});
        gpu_case batches = batches_of(100, blocks[i]);
        gpu_check(&batches);
        gpu_check(&(gpu_case){SCATTER, {BIG}, {{50}, {BIG}, {BIG}, {BIG}}, .block_dim = blocks[i]});
    }
    gpu_finish();
}

static void test_a_lock_guards_plain_accesses(void **state)
{
    (void)state;
    gpu_trial trial;
    gpu_trial_open(&trial, &(gpu_case){"kernel locked(lock: i32[], total: i32[]) {\n"
                                       "    while atomic_cas(lock, 0, 0, 1) != 0 { }\n"
                                       "    total[0] = total[0] + tid()\n"
                                       "    atomic_exch(lock, 0, 0)\n"
                                       "}",
                                       {N},
                                       .shapes = {{1}, {1}}});
    memset(trial.arrays[0].view.data, 0, trial.arrays[0].bytes);
    gpu_compare(&trial);
    gpu_trial_close(&trial);
    gpu_finish();
}

static void test_more_threads_than_a_grid_holds(void **state)
{
    (void)state;
    enum {
        ROWS = 3,
        COLUMNS = 50000,
        DEPTH = 50001
    };
    gpu_finish();
    gpu_trial trial;
    gpu_trial_open(
        &trial,
        &(gpu_case){"kernel huge(out: i64[]) {\n"
                    "    let i, j, k = tid()\n"
                    "    out[0] += 1; out[1] += i64(i); out[2] += i64(j); out[3] += i64(k)\n"
                    "}",
                    {ROWS, COLUMNS, DEPTH},
                    .shapes = {{4}}});
    memset(trial.arrays[0].view.data, 0, trial.arrays[0].bytes);
    void *results[GPU_MAX_ARRAYS];
    assert_ok(gpu_run(&trial, results));
    const int64_t *sums = results[0];
    int64_t threads = (int64_t)ROWS * COLUMNS * DEPTH;
    assert_int_equal(sums[0], threads);
    assert_int_equal(sums[1], threads * (ROWS - 1) / 2);
    assert_int_equal(sums[2], threads * (COLUMNS - 1) / 2);
    assert_int_equal(sums[3], threads * (DEPTH - 1) / 2);
    gpu_trial_close(&trial);
}

/* One thread fails, so the message must be the interpreter's. */
static void check_fault(const gpu_case *launch)
{
    gpu_trial trial;
    gpu_trial_open(&trial, launch);
    if (!gpu_device()) {
        gpu_compare(&trial);
        gpu_trial_close(&trial);
        return;
    }
    void *results[GPU_MAX_ARRAYS];
    assert_int_equal(gpu_run(&trial, results), AJ_ERR_FAULT);
    const char *message = arena_printf(&trial.memory, "%s", aj_last_error());

    ir_fault fault = gpu_interpret(&trial);
    assert_int_not_equal(fault.site, 0);
    int32_t root = ir_at(trial.fn, fault.site)->root;
    (void)report_fault(trial.fn, &fault, root == IR_NO_ROOT ? NULL : trial.arrays[root].view.shape);
    assert_string_equal(message, aj_last_error());
    gpu_trial_close(&trial);
}

static void test_faults_are_reported_and_survived(void **state)
{
    (void)state;
    static const gpu_case cases[] = {
        {"kernel past(x: f32[], sum: f32[]) { sum[0] += x[tid() + 1] }",
         {BIG},
         {{BIG}, {1}},
         .checked = true},
        {"kernel before(x: f32[,]) { let i, j = tid(); x[i, j - 99 * i32(i == 8 and j == 3)] = 1 }",
         {20, 30},
         {{21, 31}},
         .checked = true,
         .wide = true},
        {"kernel prefetches(to: i32[], x: vec3[], out: vec3[]) {\n"
         "    let k = to[tid()] + 170000000 * i32(tid() == 99)\n"
         "    out[k] += x[to[tid()]]\n"
         "}",
         {BIG},
         {{BIG}, {4}, {5000}},
         .checked = true},
        {"kernel divide(x: i32[]) { x[tid()] = 5 / (tid() - 77) }", {N}, {{N}}, .checked = true},
        {"kernel claim() { assert tid() != 300, \"unlucky\" }", {N}, .checked = true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_fault(&cases[i]);
    gpu_check(&(gpu_case){WARP_SUMS, {N}, .shapes = {{10}, {N}, {5}}});
    gpu_finish();
}

/* The warps that leave must not keep the others waiting, in the loop or at the block's sum. */
static void test_a_whole_row_faults_within_a_batch(void **state)
{
    (void)state;
    static const char source[] = "kernel midway(n: i32, rows: i32[,], sum: i32[]) {\n"
                                 "    let i, j = tid()\n"
                                 "    sum[0] += 1\n"
                                 "    for k in 0..n { rows[i, k + 5 * i32(i == 1)] += j }\n"
                                 "}";
    gpu_trial trial;
    gpu_trial_open(&trial, &(gpu_case){source, {3, 64}, {{3, 32}, {1}}, {32}, .checked = true});
    assert_non_null(strstr(gpu_emit(&trial, (cuda_variant){0}).source, "aj_batch_add"));
    if (gpu_device()) {
        void *results[GPU_MAX_ARRAYS];
        assert_int_equal(gpu_run(&trial, results), AJ_ERR_FAULT);
        assert_non_null(strstr(aj_last_error(), "index 32"));
    } else {
        gpu_compile(&trial, 75);
    }
    gpu_trial_close(&trial);
    gpu_finish();
}

static void test_a_fault_outlives_its_kernel(void **state)
{
    (void)state;
    gpu_finish();
    gpu_trial trial;
    executable *code = NULL;
    gpu_trial_open(&trial,
                   &(gpu_case){"kernel gone() { assert tid() != 5, \"unlucky\" }", .dim = {N}});
    assert_ok(cuda_backend.build(gpu_device(), trial.fn, &trial.options, &code));
    assert_ok(cuda_backend.launch(code, &(ir_arguments){.dim = {N, 1, 1, 1}}));
    cuda_backend.unload(code);
    gpu_trial_close(&trial);

    assert_int_equal(cuda_backend.synchronize(gpu_device()), AJ_ERR_FAULT);
    assert_non_null(strstr(aj_last_error(), "unlucky"));
    assert_ok(cuda_backend.synchronize(gpu_device()));
}

static void test_out_of_memory_is_survived(void **state)
{
    (void)state;
    gpu_finish();
    void *memory = NULL;
    assert_int_equal(cuda_backend.allocate(gpu_device(), (size_t)1 << 44, true, &memory),
                     AJ_ERR_MEMORY);
    gpu_check(&(gpu_case){WARP_SUMS, {N}, .shapes = {{10}, {N}, {5}}});
}

/* An argument selects tests by a pattern, for runs under slow tools. */
int main(int count, char **arguments)
{
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_branches),
        cmocka_unit_test(test_loops_and_locals),
        cmocka_unit_test(test_loads_that_run_ahead_see_earlier_stores),
        cmocka_unit_test(test_indices_on_every_axis),
        cmocka_unit_test(test_vectors_aligned_or_not),
        cmocka_unit_test(test_accumulations),
        cmocka_unit_test(test_sums_of_several_trips_at_once),
        cmocka_unit_test(test_results_do_not_depend_on_block_dim),
        cmocka_unit_test(test_a_lock_guards_plain_accesses),
        cmocka_unit_test(test_more_threads_than_a_grid_holds),
        cmocka_unit_test(test_faults_are_reported_and_survived),
        cmocka_unit_test(test_a_whole_row_faults_within_a_batch),
        cmocka_unit_test(test_a_fault_outlives_its_kernel),
        cmocka_unit_test(test_out_of_memory_is_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
