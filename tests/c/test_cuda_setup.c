/* What needs no GPU: our declarations against NVIDIA's, the choice of binary, and finding NVRTC. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "codegen/emit/cuda.h"
#include "runtime/device/cuda/architecture.h"
#include "runtime/device/cuda/compiler.h"
#include "runtime/device/cuda/driver.h"
#include "runtime/device/cuda/locate.h"

#include "tests/c/helpers/unit.h"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#include <cuda.h>
#include <nvrtc.h>

#define SPELLING(symbol) #symbol
#define EXPANDED(symbol) SPELLING(symbol)
#define HAS_TYPE(function, type) __builtin_types_compatible_p(__typeof__(function), type)

/* Older drivers lack the one function's newer version, which has the same type. */
static bool is_symbol_for(const char *theirs, const char *ours)
{
    return strcmp(theirs, ours) == 0 || strcmp(ours, "cuEventElapsedTime") == 0;
}

static void test_declarations_match_the_headers(void **state)
{
    (void)state;
#define FUNCTION(name, suffix, parameters)                     \
    assert_true(is_symbol_for(EXPANDED(name), #name #suffix)); \
    assert_true(HAS_TYPE(name, cu_result parameters));
#include "runtime/device/cuda/driver.def"
#undef FUNCTION

#define FUNCTION(result, name, parameters) assert_true(HAS_TYPE(name, result parameters));
#include "runtime/device/cuda/nvrtc.def"
#undef FUNCTION

#define CHECK_CONSTANT(name, original, value) assert_int_equal(name, original);
    DRIVER_CONSTANTS(CHECK_CONSTANT)

    assert_int_equal(sizeof(cu_pool_properties), sizeof(CUmemPoolProps));
    assert_int_equal(offsetof(cu_pool_properties, location), offsetof(CUmemPoolProps, location));
    assert_int_equal(sizeof(cu_access), sizeof(CUmemAccessDesc));
    assert_int_equal(offsetof(cu_access, flags), offsetof(CUmemAccessDesc, flags));
    assert_int_equal(offsetof(cu_location, id), offsetof(CUmemLocation, id));
}
#else
static void test_declarations_match_the_headers(void **state)
{
    (void)state;
    print_message("cuda.h and nvrtc.h were not found when this test was built\n");
    skip();
}
#endif

static const int NVRTC_12_0[] = {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90};
static const int NVRTC_12_8[] = {50, 52, 53, 60, 61, 62,  70,  72, 75,
                                 80, 86, 87, 89, 90, 100, 101, 120};
static const int NVRTC_13_0[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
static const int SPARSE[] = {60, 70};

#define SETUP(device, list, nvrtc, driver)          \
    {                                               \
        device, list, COUNT_OF(list), nvrtc, driver \
    }

static void test_the_choice_of_binary(void **state)
{
    (void)state;
    static const struct {
        cuda_setup setup;
        binary_kind wanted;
    } rows[] = {
        {SETUP(90, NVRTC_13_0, 13000, 13000), {90, false}},
        {SETUP(52, NVRTC_12_0, 12000, 13000), {52, false}},
        {SETUP(86, NVRTC_12_0, 12080, 12000), {86, false}}, /* a newer minor version's cubin */
        {SETUP(61, SPARSE, 12000, 12000), {60, false}},
        {SETUP(107, NVRTC_13_0, 13000, 13010), {103, false}},
        {SETUP(103, NVRTC_12_8, 12080, 12080), {100, false}}, /* 101 is a Tegra */
        {SETUP(101, NVRTC_12_8, 12080, 12080), {101, false}},
        {SETUP(72, SPARSE, 12000, 12000), {70, true}}, /* and so is this */
        {SETUP(120, NVRTC_12_0, 12000, 12080), {90, true}},
        {SETUP(130, NVRTC_13_0, 13000, 13000), {121, true}},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        binary_kind chosen;
        assert_ok(choose_binary(&rows[i].setup, &chosen));
        assert_int_equal(chosen.architecture, rows[i].wanted.architecture);
        assert_int_equal(chosen.ptx, rows[i].wanted.ptx);
    }
}

static void test_a_mismatch_says_what_to_install(void **state)
{
    (void)state;
    static const struct {
        cuda_setup setup;
        const char *message;
    } rows[] = {
        {SETUP(52, SPARSE, 12040, 12020),
         "it is sm_52, its driver supports CUDA 12.2, and NVRTC 12.4 compiles for 60 70; install"},
        {SETUP(61, NVRTC_13_0, 13000, 13000), "pip install nvidia-cuda-nvrtc-cu12"},
        {SETUP(90, NVRTC_13_0, 13000, 12080), "an NVRTC of the driver's major version"},
        {SETUP(80, SPARSE, 12080, 12040), "update the driver"}, /* PTX newer than the driver */
        {SETUP(35, NVRTC_12_0, 12000, 12000), "use a newer one or the CPU"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        binary_kind chosen;
        assert_int_equal(choose_binary(&rows[i].setup, &chosen), AJ_ERR_UNSUPPORTED);
        assert_non_null(strstr(aj_last_error(), rows[i].message));
    }
    assert_int_equal(preferred_nvrtc(90, 13000), 13);
    assert_int_equal(preferred_nvrtc(70, 13000), 12);
    assert_int_equal(preferred_nvrtc(90, 12080), 12);
}

static void test_an_nvrtc_that_miscompiles_is_refused(void **state)
{
    (void)state;
    assert_ok(check_nvrtc_version(12020, "here"));
    assert_ok(check_nvrtc_version(13000, "here"));
    assert_int_equal(check_nvrtc_version(11080, "here"), AJ_ERR_COMPILER);
    assert_int_equal(check_nvrtc_version(12000, "here"), AJ_ERR_COMPILER);
    assert_int_equal(check_nvrtc_version(12010, "here"), AJ_ERR_COMPILER);
    assert_non_null(strstr(aj_last_error(), "here is NVRTC 12.1, which miscompiles some loops; "
                                            "install 12.2 or later"));
}

static void test_division_by_multiplying(void **state)
{
    (void)state;
    static const uint32_t divisors[] = {1, 2, 3, 7, 641, 1000, 65535, 65536, 1 << 30, INT32_MAX};
    for (size_t i = 0; i < COUNT_OF(divisors); i++) {
        uint32_t d = divisors[i];
        cuda_division by = cuda_divider(d);
        uint32_t last_multiple = INT32_MAX / d * d;
        uint32_t samples[] = {0, d - 1, d, last_multiple - 1, last_multiple, INT32_MAX};
        for (size_t j = 0; j < COUNT_OF(samples); j++) {
            uint32_t high = (uint32_t)((uint64_t)samples[j] * by.multiplier >> 32);
            assert_int_equal((samples[j] + high) >> by.shift, samples[j] / d);
        }
    }
}

typedef struct {
    arena memory;
    int major;
    nvrtc_file found;
} lookup;

static void look(void *context)
{
    lookup *job = context;
    job->found = locate_nvrtc(&job->memory, job->major);
}

static void append_to(const char *path)
{
    FILE *file = fopen(path, "a");
    assert_non_null(file);
    assert_int_equal(fputc('x', file), 'x');
    assert_int_equal(fclose(file), 0);
}

static void test_finding_nvrtc(void **state)
{
    (void)state;
    char folder[] = "/tmp/adjit [nvrtc] XXXXXX";
    assert_non_null(mkdtemp(folder));
    lookup job = {.major = 13};
    const char *older = arena_printf(&job.memory, "%s/libnvrtc.so.12", folder);
    const char *newer = arena_printf(&job.memory, "%s/libnvrtc.so.13", folder);
    assert_int_equal(setenv("ADJIT_NVRTC", folder, 1), 0);
    assert_int_equal(attempt(look, &job), AJ_ERR_COMPILER);
    assert_non_null(strstr(aj_last_error(), strrchr(folder, ' ')));
    assert_non_null(strstr(aj_last_error(), "pip install nvidia-cuda-nvrtc"));

    append_to(older);
    assert_ok(attempt(look, &job));
    assert_string_equal(job.found.path, older);
    append_to(newer);
    assert_ok(attempt(look, &job));
    assert_string_equal(job.found.path, newer);

    const char *identity = job.found.identity;
    append_to(newer);
    assert_ok(attempt(look, &job));
    assert_string_not_equal(job.found.identity, identity);

    /* A file that is no library is found, and fails when it is needed. */
    blob binary = {0};
    assert_int_equal(compiler_build((gpu_model){90, 0}, "k", "", false, &binary), AJ_ERR_COMPILER);
    assert_non_null(strstr(aj_last_error(), "cannot load NVRTC"));

    assert_int_equal(unsetenv("ADJIT_NVRTC"), 0);
    assert_int_equal(setenv("LD_LIBRARY_PATH", arena_printf(&job.memory, ":/none:%s", folder), 1),
                     0);
    job.major = 12;
    assert_ok(attempt(look, &job));
    assert_string_equal(job.found.path, older);

    /* One that will be refused is the last choice. */
    const char *builtins = nvrtc_builtins_path(&job.memory, older, 12, 1);
    append_to(builtins);
    assert_int_equal(setenv("ADJIT_NVRTC", folder, 1), 0);
    assert_ok(attempt(look, &job));
    assert_string_equal(job.found.path, newer);
    assert_int_equal(unlink(newer), 0);
    assert_ok(attempt(look, &job));
    assert_string_equal(job.found.path, older);

    assert_int_equal(unlink(older) | unlink(builtins), 0);
    assert_int_equal(rmdir(folder), 0);
    arena_free(&job.memory);
}

/* This program runs again from the environment's bin folder, and is told what it should find. */
static void test_finding_nvrtc_in_an_environment_that_is_not_active(void **state)
{
    (void)state;
    char prefix[] = "/tmp/adjit-environment-XXXXXX";
    assert_non_null(mkdtemp(prefix));
    arena memory = {0};
    const char *bin = arena_printf(&memory, "%s/bin", prefix);
    const char *lib = arena_printf(&memory, "%s/lib", prefix);
    const char *program = arena_printf(&memory, "%s/python", bin);
    const char *library = arena_printf(&memory, "%s/libnvrtc.so.13", lib);
    assert_int_equal(mkdir(bin, S_IRWXU) | mkdir(lib, S_IRWXU), 0);
    assert_int_equal(symlink("/proc/self/exe", program), 0);
    append_to(library);

    pid_t child = fork();
    if (child == 0)
        _exit(execle(program, program, library, NULL, (char *[]){NULL}));
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(unlink(program) | unlink(library), 0);
    assert_int_equal(rmdir(bin) | rmdir(lib), 0);
    assert_int_equal(rmdir(prefix), 0);
    arena_free(&memory);
    assert_int_equal(status, 0);
}

static bool finds(const char *library)
{
    lookup job = {.major = 13};
    bool found = attempt(look, &job) == AJ_OK && strcmp(job.found.path, library) == 0;
    arena_free(&job.memory);
    return found;
}

int main(int count, char **arguments)
{
    if (count > 1)
        return !finds(arguments[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_declarations_match_the_headers),
        cmocka_unit_test(test_the_choice_of_binary),
        cmocka_unit_test(test_a_mismatch_says_what_to_install),
        cmocka_unit_test(test_an_nvrtc_that_miscompiles_is_refused),
        cmocka_unit_test(test_division_by_multiplying),
        cmocka_unit_test(test_finding_nvrtc),
        cmocka_unit_test(test_finding_nvrtc_in_an_environment_that_is_not_active),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
