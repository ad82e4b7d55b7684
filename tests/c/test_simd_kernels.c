/* Control flow, memory and faults on the CPU, against the interpreter. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/device/cpu/caches.h"
#include "tests/c/helpers/oracle.h"
#include "tests/c/helpers/unit.h"

enum {
    LARGEST_TESTED_CACHE = 64 << 20
};

static void test_branches(void **state)
{
    (void)state;
    const char *source = "kernel branches(x: f32[], k: i32[], n: i32, out: f64[], flag: bool[]) {\n"
                         "    let i = tid()\n"
                         "    var y = 1.0\n"
                         "    var big = false\n"
                         "    if x[i] > 5 {\n"
                         "        if k[i] % 2 == 0 { y = x[k[i]] } else { y = -x[i]; big = true }\n"
                         "        if n > 2 { y += 100 } else { y -= 100 }\n"
                         "    } else if x[i] == 3 {\n"
                         "        return\n"
                         "    }\n"
                         "    if x[i] > 99 { y = x[n * 1000] + f32(n / (n - 3)) }\n"
                         "    if k[i] != 0 { y += f32(100 / k[i]) }\n"
                         "    out[i] = f64(y)\n"
                         "    flag[i] = big != flag[i]\n"
                         "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {77}, .scalar = 3});
    expect_as_interpreted((scenario){.source = source, .dim = {77}, .scalar = 3, .serial = true});
}

static void test_loops(void **state)
{
    (void)state;
    const char *source = "kernel loops(x: i32[], n: i32, out: i32[], wide: i64[]) {\n"
                         "    let i = tid()\n"
                         "    var a = 1\n"
                         "    var b = 2\n"
                         "    var count = 0\n"
                         "    for j in 0..x[i] - 3 {\n"
                         "        a, b = b, a\n"
                         "        count += 2\n"
                         "        if j == 4 { continue }\n"
                         "        for k in j..n {\n"
                         "            if x[k] == x[i] { break }\n"
                         "            out[i] += k\n"
                         "        }\n"
                         "        if a + j > 15 { break }\n"
                         "    }\n"
                         "    var steps = i64(0)\n"
                         "    var value = i64(x[i]) + 1\n"
                         "    while value != 1 {\n"
                         "        value = value / 2 if value % 2 == 0 else 3 * value + 1\n"
                         "        steps += 1\n"
                         "        if steps == 19 { return }\n"
                         "    }\n"
                         "    for w in i64(0)..wide[i] { steps += w }\n"
                         "    out[i] += a * 100 + b * 10 + count\n"
                         "    wide[i] = steps\n"
                         "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {131}, .scalar = 9});
}

static void test_locals(void **state)
{
    (void)state;
    const char *source =
        "kernel locals(x: i32[], n: i32, out: f32[]) {\n"
        "    let i = tid()\n"
        "    var own: f32[23]\n"
        "    var shared: i16[23]\n"
        "    var seen: bool[23]\n"
        "    var huge: f64[3000]\n"
        "    for j in 0..n { shared[j] = i16(j * j); own[j] = f32(x[j] + i) }\n"
        "    if x[i] > 7 { own[n] = 5; own[x[i]] += 1; seen[x[i]] = true }\n"
        "    huge[x[i] * 100] = 2\n"
        "    for j in 0..x[i] { huge[j * 100] += f64(own[j]) }\n"
        "    let j = x[x[i]]\n"
        "    out[i] = own[j] + own[n] + f32(shared[j]) + f32(seen[j]) + f32(huge[j * 100])\n"
        "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {2053}, .scalar = 20});
}

static void test_elements_of_several_scalars(void **state)
{
    (void)state;
    const char *source = "struct Mixed { a: f32, b: u8, c: f64, d: i16 }\n"
                         "kernel elements(v: vec3[], m: mat33[], d: vec2d[], b: vec3ub[], s: "
                         "Mixed[], k: i32[], o: vec4[]) {\n"
                         "    let i = tid()\n"
                         "    let turned = m[i] * v[i]\n"
                         "    m[i] = transpose(m[i])\n"
                         "    if k[i] > 4 { d[i] = vec2d(d[i].y, f64(turned.x)); b[i] = "
                         "vec3ub(b[i].z, 1, b[i].x) }\n"
                         "    if k[i] < 18 { o[i].y = turned.z; o[i].w = o[i].y + o[i].x }\n"
                         "    o[i].z = v[k[i]].y + v[k[i]].x + v[i][k[i] % 3] + v[i][k[0] % 3]\n"
                         "    s[i] = Mixed(s[i].a, u8(k[i]), f64(turned.y), i16(s[i].b))\n"
                         "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {37}});
    expect_as_interpreted((scenario){.source = source, .dim = {37}, .spacing = -2, .wide = true});
}

/* Each width has shuffles of its own. The threads below 16 have no mask. */
static void test_records_of_every_width(void **state)
{
    (void)state;
    static const int widths[] = {2, 3, 4, 5, 6, 7, 9, 12, 16};
    char source[1024];
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        (void)snprintf(source, sizeof source,
                       "func turn(v) {\n"
                       "    var turned = v\n"
                       "    static for c in 0..len(v) { turned[c] = v[(c + 1) %% len(v)] }\n"
                       "    return turned\n"
                       "}\n"
                       "kernel records(x: vec<%d, %s>[], k: i32[], sum: vec<%d, %s>[]) {\n"
                       "    let i = tid()\n"
                       "    if i >= 16 and k[i] %% 3 == 0 { return }\n"
                       "    sum[i + 1] += x[i]\n"
                       "    x[i] = turn(x[i])\n"
                       "}\n",
                       widths[i], i % 4 == 1 ? "f64" : "f32", widths[i],
                       i % 4 == 1 ? "f64" : "f32");
        expect_as_interpreted((scenario){.source = source, .dim = {37}, .shape = {38}});
    }
}

static void test_a_launch_past_the_caches_streams_what_it_only_stores(void **state)
{
    (void)state;
    const char *source = "kernel stream(x: f32[], out: f32[], twice: i64[]) {\n"
                         "    let i = tid()\n"
                         "    out[i] = x[i] + f32(i % 100)\n"
                         "    twice[i] = i64(i)\n"
                         "    twice[i] += twice[i] * i64(x[i])\n"
                         "}\n";
    const char *code = code_of((scenario){.source = source, .dim = {100}});
    assert_non_null(strstr(code, "aj_stream_f32"));
    assert_null(strstr(code, "aj_stream_i64"));
    if (cpu_cache_bytes() > LARGEST_TESTED_CACHE)
        skip();
    int32_t threads = (int32_t)(cpu_cache_bytes() / sizeof(float));
    expect_as_serial((scenario){.source = source, .dim = {threads + 5}, .shape = {threads + 32}});
    expect_as_serial((scenario){.source = source, .dim = {threads + 5}});
}

static void test_strides_and_steps(void **state)
{
    (void)state;
    const char *source = "kernel steps(x: f32[,], h: f16[,], out: f64[,]) {\n"
                         "    let i, j = tid()\n"
                         "    out[i, 3 * j] = f64(x[i, 2 * j] + x[j, i] + x[i, 60 - j])\n"
                         "    out[i, 3 * j + 2] = f64(h[i, j])\n"
                         "    h[i, j] = f16(x[i, 0])\n"
                         "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {5, 21}, .shape = {21, 63}});
    expect_as_interpreted(
        (scenario){.source = source, .dim = {5, 21}, .shape = {21, 63}, .spacing = 3});
}

static void test_negative_indices(void **state)
{
    (void)state;
    const char *source = "kernel negative(x: vec3[], y: f64[], n: i32, out: vec2[], sum: f32[]) {\n"
                         "    let i = tid()\n"
                         "    if i != 20 { out[i - n] = vec2(x[i - n].x + x[i - 1].z, f32(y[i - 2] "
                         "+ y[-1] + y[-i])) }\n"
                         "    sum[i - n] += x[i - 1].y\n"
                         "    sum[i - 1] += 1\n"
                         "}\n";
    expect_as_interpreted(
        (scenario){.source = source, .dim = {45}, .scalar = 19, .keeps_checks = true});
}

static void test_reads_see_earlier_writes(void **state)
{
    (void)state;
    const char *source = "kernel order(a: vec3[], b: vec3[]) {\n"
                         "    let i = tid() * 2\n"
                         "    a[i].x = 7\n"
                         "    let first = a[i].z\n"
                         "    a[i].y = first\n"
                         "    let second = a[i].x\n"
                         "    b[i].x = second\n"
                         "    a[i].z = a[i + 1].x + a[i].y\n"
                         "    b[i].y = a[i].z\n"
                         "    a[i + 1].y += 1\n"
                         "    b[i].z = b[i].y\n"
                         "}\n";
    expect_as_interpreted(
        (scenario){.source = source, .dim = {19}, .shape = {38}, .overlapping = true});
}

static void test_indices_that_are_often_neighbours(void **state)
{
    (void)state;
    const char *source =
        "kernel often(x: vec3[], k: i32[], m: mat22d[], next: i32[], out: vec3[], sum: vec2[]) {\n"
        "    let i = tid()\n"
        "    let n = len(x)\n"
        "    next[i] = (i + 37) % n\n"
        "    let j = next[i]\n"
        "    if k[i] == 3 { return }\n"
        "    out[j] = x[max(i - 1, 0)] + x[min(i + 2, n - 1)] * 2 + x[j] * 3 + x[k[i]]\n"
        "    sum[(i + n - 1) % n] += vec2(f32(m[j][0, 1] + m[k[i]][1, 0]), f32(m[k[i]][1, 1]))\n"
        "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {150}});
}

static void test_short_rows(void **state)
{
    (void)state;
    const char *source =
        "kernel rows(x: f32[,], out: f32[,], v: vec2[,]) {\n"
        "    let i = tid()\n"
        "    out[i, 2] = x[i, 0] * x[i, 1] + x[i, 2]\n"
        "    out[i, 0] = out[i, 0] - x[i, 1]\n"
        "    if x[i, 0] > 4 { v[i, 2].y = v[i, 2].y + v[i, 1].x; v[i, 0] += vec2(x[i, 2]) }\n"
        "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {41}, .shape = {41, 3}});
    expect_as_interpreted((scenario){.source = source, .dim = {41}, .shape = {41, 4}});
}

static void test_a_chain_of_trips_takes_two_registers(void **state)
{
    (void)state;
    const char *source = "kernel chain(x: vec3[], k: i32[], total: f32[]) {\n"
                         "    let i = tid()\n"
                         "    var y = x[i].x + x[k[i]].y + x[k[i]].z\n"
                         "    var steps = 0\n"
                         "    while y > 1 { y = floor(sqrt(y)); steps += 1 }\n"
                         "    x[i].x = f32(steps)\n"
                         "    total[0] += f32(steps)\n"
                         "}\n";
    scenario s = {.source = source, .dim = {203}};
    assert_non_null(strstr(code_of(s), "AJ_LANES 32"));
    expect_as_interpreted(s);
}

/* The wide values that this needs take eight registers. */
static void test_a_chain_that_all_lanes_follow_takes_four(void **state)
{
    (void)state;
    const char *source = "kernel chain(x: f32[], k: i64[], n: i32) {\n"
                         "    let i = tid()\n"
                         "    var y = x[i] + f32(k[i])\n"
                         "    for step in 0..n { y = rint(pow(y % 5, 2.0)) + 3 }\n"
                         "    x[i] = y\n"
                         "    k[i] = i64(y) << 33\n"
                         "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {75}, .scalar = 3});
}

static void test_contiguous_arrays_move_as_whole_vectors(void **state)
{
    (void)state;
    const char *source =
        "kernel shift(x: mat33[,], y: f32[,], n: i32, out: vec3[,]) {\n"
        "    let i, j = tid()\n"
        "    if j > 0 { out[i, j] = x[i, j - 1] * vec3(y[i, j + n], y[i, 0], 1) }\n"
        "}\n";
    scenario s = {.source = source, .dim = {8, 100}, .keeps_checks = true};
    assert_null(strstr(code_of(s), "aj_gather"));
    assert_null(strstr(code_of(s), "aj_each_lane"));
    assert_non_null(strstr(code_of(s), "aj_load_f32"));
    s.spacing = 2;
    assert_null(strstr(code_of(s), "aj_load_f32"));
}

static void test_code_that_only_follows_indices_is_scalar(void **state)
{
    (void)state;
    const char *source =
        "kernel sparse(counts: i32[], columns: i32[], x: f32[], y: f32[], back: f32[]) {\n"
        "    let i = tid()\n"
        "    var sum = 0.0\n"
        "    for k in counts[i]..counts[i] + i % 7 {\n"
        "        sum += x[columns[k]]\n"
        "        back[columns[k]] += 1\n"
        "    }\n"
        "    y[i] = sum\n"
        "}\n";
    scenario s = {.source = source, .dim = {9001}};
    assert_non_null(strstr(code_of(s), "AJ_LANES 1\n"));
    assert_null(strstr(code_of(s), "atomic"));
    assert_int_equal(schedule_of(s, 3).workers, 3);
    expect_as_interpreted(s);
}

/* The array that the last loop would read ends before the last threads' indices. */
static void test_what_each_trip_would_load_is_loaded_once(void **state)
{
    (void)state;
    const char *source = "kernel once(few: vec3[], x: vec3[], k: i32[], n: i32, out: vec3[]) {\n"
                         "    let i = tid()\n"
                         "    var sum = vec3(0.0)\n"
                         "    for j in 0..n { sum += x[j] * f32(k[i]) - x[i] }\n"
                         "    for j in 0..k[i] % 3 {\n"
                         "        sum += x[i + 1] * rint(sqrt(f32(j)))\n"
                         "        out[i] += out[i]\n"
                         "    }\n"
                         "    for j in 0..5 - i { sum += few[i] }\n"
                         "    out[i] += sum\n"
                         "}\n";
    scenario s = {.source = source, .dim = {45}, .shape = {46}, .first_extent = 5, .scalar = 6};
    const char *first_loop = strstr(code_of(s), "for (i32 j");
    assert_non_null(first_loop);
    assert_true(strstr(first_loop, "aj_load") > strchr(first_loop, '}'));
    expect_as_interpreted(s);
}

static void test_a_long_kernel(void **state)
{
    (void)state;
    const char *source = "kernel long(x: f16[,], out: u8[,]) {\n"
                         "    let i = tid()\n"
                         "    static for k in 0..66 { out[k, i] = u8(x[k, i] + x[k + 1, i]) }\n"
                         "}\n";
    scenario s = {.source = source, .dim = {21}, .shape = {67, 21}};
    assert_non_null(strstr(code_of(s), "aj_end_block"));
    expect_as_interpreted(s);
}

/* An adjoint replays in scalars what the kernel computed in vectors, or the other way round. */
static void test_math_gives_the_same_bits_in_any_form(void **state)
{
    (void)state;
    const char *source =
        "kernel math(x: f32[], n: i32, rounded: vec2d[], same: bool[]) {\n"
        "    let i = tid()\n"
        "    let own = wave(x[i]), wave(f64(x[i]))\n"
        "    rounded[i] = vec2d(f64(rint(own[0] * 16)), rint(own[1] * 1e6))\n"
        "    for j in 0..n {\n"
        "        if j == i { same[i] = wave(x[j]) == own[0] and wave(f64(x[j])) == own[1] }\n"
        "    }\n"
        "}\n"
        "func wave(x) { return sin(x * 1048576) + exp(x / 8) * tanh(x / 9) + log(x + 1) }\n";
    expect_as_interpreted((scenario){.source = source, .dim = {70}, .scalar = 70});
}

static void test_four_axes_and_a_short_last_one(void **state)
{
    (void)state;
    const char *source =
        "kernel axes(x: f32[,,,], out: f32[,,,]) {\n"
        "    let i, j, k, l = tid()\n"
        "    out[i, j, k, l] = x[i, j, k, l] + f32(i * 1000 + j * 100 + k * 10 + l)\n"
        "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {3, 50, 41, 19}});
    expect_as_interpreted((scenario){.source = source, .dim = {2, 3, 2000, 3}});
}

static void test_heavy_kernels_trade_a_short_last_axis(void **state)
{
    (void)state;
    const char *source = "kernel heavy(x: f32[,,], n: i32, out: f32[,,], sums: f32[,]) {\n"
                         "    let i, j, k = tid()\n"
                         "    assert n % 2 == 0 or i != 2 or j != 1 or k != 0\n"
                         "    var y = x[i, j, k]\n"
                         "    for step in 0..n { y = sqrt(y + f32(i + j * 10 + k * 100)) }\n"
                         "    out[i, j, k] = y\n"
                         "    sums[i, j] += rint(y)\n"
                         "}\n";
    scenario s = {.source = source, .dim = {1001, 3, 2}, .scalar = 1000};
    assert_int_equal(swap_of(s), 2);
    expect_as_serial(s);
    s.scalar = 1001;
    expect_fault_as_interpreted(s, "(2, 1, 0)");
    s.scalar = 2;
    assert_int_equal(swap_of(s), 0);
}

static void test_atomics(void **state)
{
    (void)state;
    const char *source =
        "kernel atomics(x: i32[], cells: i32[], f: f32[], h: f16[], own: f64[], seen: u8[]) {\n"
        "    let i = tid()\n"
        "    atomic_max(cells, 0, x[i] + i)\n"
        "    atomic_min(f, x[i], f32(100 - i))\n"
        "    cells[1] ^= i\n"
        "    cells[2] |= 1 << x[i]\n"
        "    cells[3] &= ~(1 << x[i])\n"
        "    h[x[i]] += 1\n"
        "    if x[i] > 3 { seen[atomic_add(cells, 4, 1)] = 200 }\n"
        "    let old = atomic_exch(own, i, 5)\n"
        "    own[i] = atomic_cas(own, i, f64(x[i]), old) + old * own[i]\n"
        "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {333}, .shape = {400}});
}

static void test_extrema_of_one_cell(void **state)
{
    (void)state;
    const char *source = "kernel extrema(x: i32[], f: f32[], d: f64[], b: u8[], seen: i32[]) {\n"
                         "    let i = tid()\n"
                         "    let nan = sqrt(f32(x[i] - 9) - 100.0)\n"
                         "    if i == 0 { f[1] = nan; seen[0] = 1000 }\n"
                         "    atomic_max(f, 0, where(i % 7 == 3, nan, f32(x[i] * i)))\n"
                         "    atomic_min(f, 1, f32(x[i] + 500 - i))\n"
                         "    if x[i] != 2 { atomic_min(d, 0, f64(x[i] - i)) }\n"
                         "    atomic_max(b, 0, u8(i))\n"
                         "    seen[i + 1] = atomic_min(seen, 0, 400 + x[i] * 3 - i)\n"
                         "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {203}, .shape = {204}});
}

static void test_a_lock_is_not_awaited_in_lockstep(void **state)
{
    (void)state;
    const char *source = "kernel lock(state: i32[], total: f32[]) {\n"
                         "    if tid() == 0 { state[0] = 0 }\n"
                         "    while atomic_cas(state, 0, 0, 1) != 0 { }\n"
                         "    total[0] = total[0] + 1\n"
                         "    atomic_exch(state, 0, 0)\n"
                         "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {100}});
}

static void test_serial_threads_run_in_order(void **state)
{
    (void)state;
    const char *source = "kernel prefix(x: i32[]) {\n"
                         "    let i = tid()\n"
                         "    if i > 0 { x[i] = x[i] + x[i - 1] }\n"
                         "}\n";
    expect_as_interpreted((scenario){.source = source, .dim = {50001}, .serial = true});
}

static void test_faults_name_the_first_thread(void **state)
{
    (void)state;
    const char *source = "kernel faults(x: f32[,], which: i32, out: f32[,]) {\n"
                         "    let i, j = tid()\n"
                         "    if i < 290 or j < 21 { return }\n"
                         "    if which == 0 { out[i, j] = x[i, j + 7] }\n"
                         "    if which == 1 { out[i, j] = x[j * j, 0] }\n"
                         "    if which == 2 { out[i, j] = x[-1000, 0] }\n"
                         "    if which == 3 { out[i, j] = f32(7 / (j - 25)) }\n"
                         "    assert which < 4 or j < 30, \"too far\"\n"
                         "}\n";
    const char *const parts[] = {"301", "441", "-1000", "zero", "too far"};
    for (int which = 0; which < (int)COUNT_OF(parts); which++)
        expect_fault_as_interpreted(
            (scenario){.source = source, .dim = {300, 301}, .scalar = which}, parts[which]);
}

int main(void)
{
    setenv("ADJIT_NUM_THREADS", "3", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_branches),
        cmocka_unit_test(test_loops),
        cmocka_unit_test(test_locals),
        cmocka_unit_test(test_elements_of_several_scalars),
        cmocka_unit_test(test_records_of_every_width),
        cmocka_unit_test(test_a_launch_past_the_caches_streams_what_it_only_stores),
        cmocka_unit_test(test_strides_and_steps),
        cmocka_unit_test(test_negative_indices),
        cmocka_unit_test(test_reads_see_earlier_writes),
        cmocka_unit_test(test_indices_that_are_often_neighbours),
        cmocka_unit_test(test_short_rows),
        cmocka_unit_test(test_a_chain_of_trips_takes_two_registers),
        cmocka_unit_test(test_a_chain_that_all_lanes_follow_takes_four),
        cmocka_unit_test(test_contiguous_arrays_move_as_whole_vectors),
        cmocka_unit_test(test_code_that_only_follows_indices_is_scalar),
        cmocka_unit_test(test_what_each_trip_would_load_is_loaded_once),
        cmocka_unit_test(test_a_long_kernel),
        cmocka_unit_test(test_math_gives_the_same_bits_in_any_form),
        cmocka_unit_test(test_four_axes_and_a_short_last_one),
        cmocka_unit_test(test_heavy_kernels_trade_a_short_last_axis),
        cmocka_unit_test(test_atomics),
        cmocka_unit_test(test_extrema_of_one_cell),
        cmocka_unit_test(test_a_lock_is_not_awaited_in_lockstep),
        cmocka_unit_test(test_serial_threads_run_in_order),
        cmocka_unit_test(test_faults_name_the_first_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
