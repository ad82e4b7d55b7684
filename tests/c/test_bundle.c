/* A bundle from the first release, which must open for ever; damaged ones; and the choice of
 * target. tests/python/test_bundles.py tries each kind of launch on fresh bundles, with no
 * compiler. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/device/cpu/cpu.h"
#include "runtime/device/cuda/device.h"
#include "runtime/kernel/bundle/format.h"
#include "tests/c/helpers/api.h"
#include "tests/c/helpers/sandbox.h"

#define STORED "tests/bundles/format-1.ajb"

enum {
    LARGEST_FILE = 4 << 20,
    HEAD_BYTES = 12,
    CHECKSUM_BYTES = 16
};

static char stored_bytes[LARGEST_FILE];
static blob stored = {stored_bytes, 0};

static int read_stored(void)
{
    FILE *file = fopen(STORED, "rb");
    if (!file)
        return -1;
    stored.size = fread(stored_bytes, 1, sizeof stored_bytes, file);
    return fclose(file);
}

static blob contents_of(blob file)
{
    return (blob){(char *)file.data + HEAD_BYTES, file.size - HEAD_BYTES - CHECKSUM_BYTES};
}

static aj_status read_module(blob file, aj_module **out)
{
    return aj_module_read("a.ajb", file.data, file.size, out);
}

/* ------------------------------------------------------------------------------------- running */

static aj_array *picks_of(aj_device *device, int32_t first, int32_t second)
{
    aj_array *picks = zeros_of(device, "i32", 2, 0);
    assert_ok(aj_array_write(picks, (int32_t[]){first, second}, 2 * sizeof first));
    return picks;
}

static aj_array *as_row(aj_array *values, int64_t step)
{
    aj_array *row = NULL;
    int64_t strides[] = {0, step * (int64_t)sizeof(float)};
    assert_ok(aj_array_view(values, NULL, 0, 2, (int64_t[]){1, 2}, strides, &row));
    return hold(row);
}

static void differentiate(aj_module *module, aj_array *states, int32_t t, aj_array *x,
                          aj_array *weight_grad, int ndim)
{
    aj_device *device = info_of(x).device;
    aj_arg weight = aj_arg_with_grad(aj_arg_float(0.5), weight_grad);
    aj_array *picks = picks_of(device, 1, 1);
    aj_array *seed = as_row(floats_of(device, 0, FLOATS(1, 1)), 1);
    aj_tape *tape = NULL;
    assert_ok(aj_tape_create(&tape));
    assert_ok(aj_tape_begin(tape));
    assert_ok(launch_with(module, "advance", (aj_launch_config){.ndim = ndim, .dim = {2, 1}},
                          ARGS(A(states), aj_arg_int(t), aj_arg_int(2), A(x), A(picks), weight)));
    assert_ok(aj_tape_end(tape));
    assert_ok(aj_tape_backward(tape, &(aj_seed){states, seed}, 1));
    aj_tape_release(tape);
}

static void expect_right_results(aj_module *module, aj_device *device)
{
    static const struct {
        int32_t t;
        int64_t step;
        int ndim;
        bool of_weight;
    } cases[] = {
        {0, 1, 1, false}, {-1, 1, 1, false}, {0, 2, 1, false}, {0, 1, 2, false}, {0, 1, 1, true}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        aj_array *all = floats_of(device, AJ_REQUIRES_GRAD, FLOATS(1, 2, 2));
        aj_array *states = as_row(all, cases[i].step);
        aj_array *x = floats_of(device, AJ_REQUIRES_GRAD, FLOATS(3, 4));
        aj_array *weight_grad = cases[i].of_weight ? zeros_of(device, "f32", 1, 0) : NULL;
        differentiate(module, states, cases[i].t, x, weight_grad, cases[i].ndim);
        assert_floats(states, 90.125F, 178);
        assert_floats(grad_of(states), 12.5F, 36);
        assert_floats(grad_of(x), 54, 192.5F);
        if (weight_grad)
            assert_floats(weight_grad, 564.75F);
        release_all();
    }
}

static void test_a_bundle_of_format_1_runs_from_its_source(void **state)
{
    aj_module *module = NULL;
    assert_ok(aj_module_load(STORED, &module));
    assert_string_equal(aj_module_kernel_at(module, 0), "advance");
    assert_null(aj_module_kernel_at(module, 1));
    expect_right_results(module, *state);
    aj_module_release(module);
}

/* Every thread adds to one gradient, so the schedule must keep the workers apart. */
static void test_a_large_launch_of_it_is_shared_out(void **state)
{
    aj_device *device = *state;
    const int64_t count = 1 << 19;
    const float one = 1;
    aj_module *module = NULL;
    aj_array *states = NULL;
    aj_tape *tape = NULL;
    assert_ok(read_module(stored, &module));
    assert_ok(aj_array_create(device, "f32", 2, (int64_t[]){1, count}, AJ_REQUIRES_GRAD, &states));
    aj_array *x = zeros_of(device, "f32", count, AJ_REQUIRES_GRAD);
    aj_array *picks = zeros_of(device, "i32", count, 0);
    assert_ok(aj_array_fill(x, &one, sizeof one));

    assert_ok(aj_tape_create(&tape));
    assert_ok(aj_tape_begin(tape));
    assert_ok(launch_1d(
        module, "advance", count,
        ARGS(A(hold(states)), aj_arg_int(0), aj_arg_int(1), A(x), A(picks), aj_arg_float(1))));
    assert_ok(aj_tape_end(tape));
    assert_ok(aj_array_fill(grad_of(states), &one, sizeof one));
    assert_ok(aj_tape_backward(tape, NULL, 0));
    float first[2];
    assert_ok(aj_array_read(slice_of(grad_of(x), 0, 2, 1), first, sizeof first));
    assert_int_equal(first[0], count + 1);
    assert_int_equal(first[1], 1);
    aj_tape_release(tape);
    release_all();
    aj_module_release(module);
}

static void test_a_fault_in_it_is_explained(void **state)
{
    aj_device *device = *state;
    aj_module *module = NULL;
    assert_ok(read_module(stored, &module));
    aj_array *states = as_row(zeros_of(device, "f32", 2, 0), 1);
    aj_array *x = zeros_of(device, "f32", 2, 0);
    aj_array *picks = picks_of(device, 0, 7);
    aj_status status =
        launch_1d(module, "advance", 2,
                  ARGS(A(states), aj_arg_int(0), aj_arg_int(1), A(x), A(picks), aj_arg_float(1)));
    assert_fails(status == AJ_OK ? aj_device_synchronize(device) : status, AJ_ERR_FAULT,
                 "format-1.aj:9:", "index 7 is out of range for 'x'", "thread 1", "x[picks[i]]");
    release_all();
    aj_module_release(module);
}

/* -------------------------------------------------------------------------------------- damage */

static void test_a_flipped_or_cut_bundle_is_refused(void **state)
{
    (void)state;
    const size_t near_an_end = 40;
    const size_t step_between = 4099;
    for (size_t at = 0; at < stored.size;) {
        aj_module *module = NULL;
        stored_bytes[at] ^= 1;
        aj_status status = read_module(stored, &module);
        stored_bytes[at] ^= 1;
        assert_int_equal(status, AJ_ERR_SOURCE);
        assert_fails(read_module((blob){stored_bytes, at ? at : 1}, &module), AJ_ERR_SOURCE,
                     "bundle 'a.ajb' is damaged or cut short");
        assert_null(module);
        at += at < near_an_end || at + step_between + near_an_end > stored.size ? 1 : step_between;
    }
}

static blob fresh_bundle(arena *memory)
{
    aj_module *module = NULL;
    aj_kernel *kernel = NULL;
    assert_ok(read_module(stored, &module));
    assert_ok(aj_module_get_kernel(module, "advance", &kernel));
    const char *path = "fresh.ajb";
    assert_ok(aj_bundle_save(path, cpu_levels[0].name, &kernel, 1));
    aj_kernel_release(kernel);
    aj_module_release(module);

    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    blob bytes = {NEW_ARRAY(memory, char, LARGEST_FILE), 0};
    bytes.size = fread(bytes.data, 1, LARGEST_FILE, file);
    assert_int_equal(fclose(file), 0);
    return bytes;
}

static void read_sealed_variations(void *context)
{
    arena *memory = context;
    blob contents = contents_of(stored);
    aj_module *module = NULL;
    assert_fails(read_module(format_seal(memory, BUNDLE_FORMAT + 1, contents), &module),
                 AJ_ERR_UNSUPPORTED, "has format", "update adjit");

    /* Only the library that wrote a bundle reads it to its end. */
    blob current = contents_of(fresh_bundle(memory));
    for (size_t size = 0; size < current.size; size += 1 + size / 4) {
        blob cut = format_seal(memory, BUNDLE_FORMAT, (blob){current.data, size});
        assert_fails(read_module(cut, &module), AJ_ERR_SOURCE, "is not valid");
    }
    current.size++;
    assert_fails(read_module(format_seal(memory, BUNDLE_FORMAT, current), &module), AJ_ERR_SOURCE,
                 "bytes follow its end");
    for (size_t size = 0; size < contents.size; size += 1 + size / 4) {
        blob cut = format_seal(memory, 1, (blob){contents.data, size});
        assert_fails(read_module(cut, &module), AJ_ERR_SOURCE, "is not valid");
    }
}

static void test_a_right_checksum_is_not_enough(void **state)
{
    (void)state;
    arena memory = {0};
    assert_ok(attempt(read_sealed_variations, &memory));
    arena_free(&memory);
}

/* ------------------------------------------------------------------------------------- targets */

static const char *choice(const aj_device *device, const char *const *names, int nvrtc_version)
{
    bundle_target items[MOST_TARGETS];
    target_list targets = {.items = items};
    for (; names[targets.count]; targets.count++) {
        items[targets.count] = (bundle_target){.name = names[targets.count]};
        items[targets.count].nvrtc_version = nvrtc_version;
        assert_true(target_identify(&items[targets.count]));
    }
    int chosen = targets_choose(&targets, device);
    return chosen == NO_TARGET ? "none" : names[chosen];
}

#define NAMES(...)        \
    (const char *const[]) \
    {                     \
        __VA_ARGS__, NULL \
    }

static void test_a_cpu_takes_the_highest_level_that_it_can_run(void **state)
{
    (void)state;
    for (uint32_t level = 0; level < cpu_level_count(); level++) {
        const aj_device *cpu = cpu_device_at(level);
        const char *own = cpu_levels[level].name;
        assert_string_equal(choice(cpu, NAMES("sm_90", "avx2", "neon", "avx512", "sse2"), 0), own);
        assert_string_equal(choice(cpu, NAMES(cpu_levels[0].name), 0), cpu_levels[0].name);
        assert_string_equal(choice(cpu, NAMES("avx512", "compute_70"), 0),
                            strcmp(own, "avx512") == 0 ? own : "none");
    }
}

static void test_a_gpu_takes_a_cubin_of_its_family_or_else_ptx(void **state)
{
    (void)state;
    static cuda_device ampere = {.base.backend = &cuda_backend, .model = {86, 12040}};
    const aj_device *gpu = &ampere.base;
    assert_string_equal(choice(gpu, NAMES("sm_80", "sm_86", "sm_89", "compute_86"), 12040),
                        "sm_86");
    assert_string_equal(choice(gpu, NAMES("compute_86", "sm_80", "sm_90"), 12040), "sm_80");
    assert_string_equal(choice(gpu, NAMES("sm_75", "compute_70", "compute_75"), 12000),
                        "compute_75");
    assert_string_equal(choice(gpu, NAMES("avx2", "sm_75", "sm_90", "compute_90"), 12000), "none");
    assert_string_equal(choice(gpu, NAMES("compute_80", "sm_80"), 12090), "sm_80");
    assert_string_equal(choice(gpu, NAMES("compute_80"), 12090), "none");
    assert_string_equal(choice(gpu, NAMES("sm_86"), 13000), "none");
    static cuda_device tegra = {.base.backend = &cuda_backend, .model = {87, 12040}};
    assert_string_equal(choice(&tegra.base, NAMES("compute_80", "sm_86"), 12040), "compute_80");
    assert_non_null(strstr(spell_needs(gpu).text, "sm_86, or compute_86 or lower, from CUDA 12.4"));
}

static void test_a_module_says_what_it_holds(void **state)
{
    aj_device *device = *state;
    aj_module *module = NULL;
    const char *target = NULL;
    assert_ok(read_module(stored, &module));
    assert_string_equal(aj_bundle_target_at(module, 1), "neon");
    assert_null(aj_bundle_target_at(module, 3));
    assert_fails(aj_bundle_target_for(module, device, &target), AJ_ERR_UNSUPPORTED, "out of date",
                 "adjit compile a.ajb");
    aj_module_release(module);

    assert_ok(aj_module_create("plain", "", &module));
    assert_null(aj_bundle_target_at(module, 0));
    assert_fails(aj_bundle_target_for(module, device, &target), AJ_ERR_ARGUMENT, "not a bundle");
    aj_module_release(module);
}

int main(void)
{
    if (read_stored())
        return 1;

    const struct CMUnitTest of_files[] = {
        cmocka_unit_test(test_a_flipped_or_cut_bundle_is_refused),
        sandbox_test(test_a_right_checksum_is_not_enough),
        cmocka_unit_test(test_a_cpu_takes_the_highest_level_that_it_can_run),
        cmocka_unit_test(test_a_gpu_takes_a_cubin_of_its_family_or_else_ptx),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_bundle_of_format_1_runs_from_its_source),
        cmocka_unit_test(test_a_large_launch_of_it_is_shared_out),
        cmocka_unit_test(test_a_fault_in_it_is_explained),
        cmocka_unit_test(test_a_module_says_what_it_holds),
    };
    return cmocka_run_group_tests(of_files, NULL, NULL) + run_on_devices(tests);
}
