/* Short ways to make arrays, launch kernels and compare floats through the public API. What they
 * make lives until release_all(). */
#pragma once

#include <math.h>
#include <string.h>

#include "adjit.h"
#include "runtime/library/own_kernel.h"
#include "tests/c/helpers/matrix.h"

enum {
    MOST_HELD = 256,
    MOST_COMPARED = 64
};

#define LENGTH(list) (sizeof(list) / sizeof((list)[0]))
#define FLOATS(...) (const float[]){__VA_ARGS__}, LENGTH(((const float[]){__VA_ARGS__}))
#define ARGS(...) (const aj_arg[]){__VA_ARGS__}, LENGTH(((const aj_arg[]){__VA_ARGS__}))
#define A(array) aj_arg_array(array)

#define assert_fails(call, status, ...)                                     \
    do {                                                                    \
        assert_int_equal((call), (status));                                 \
        const char *const parts[] = {__VA_ARGS__};                          \
        for (size_t part = 0; part < LENGTH(parts); part++) {               \
            if (!strstr(aj_last_error(), parts[part]))                      \
                fail_msg("no \"%s\" in: %s", parts[part], aj_last_error()); \
        }                                                                   \
    } while (0)

static aj_array *held_arrays[MOST_HELD];
static size_t held_count;

static inline aj_array *hold(aj_array *array)
{
    assert_true(held_count < MOST_HELD);
    held_arrays[held_count++] = array;
    return array;
}

static inline void release_all(void)
{
    while (held_count)
        aj_array_release(held_arrays[--held_count]);
}

static inline aj_array *zeros_of(aj_device *device, const char *dtype, int64_t count,
                                 uint32_t flags)
{
    aj_array *array = NULL;
    assert_ok(aj_array_create(device, dtype, 1, &count, flags, &array));
    return hold(array);
}

static inline aj_array *floats_of(aj_device *device, uint32_t flags, const float *values,
                                  size_t count)
{
    aj_array *array = zeros_of(device, "f32", (int64_t)count, flags);
    assert_ok(aj_array_write(array, values, count * sizeof *values));
    return array;
}

/* Of an array of f32, in elements. */
static inline aj_array *slice_of(aj_array *base, int64_t start, int64_t count, int64_t step)
{
    const int64_t size = sizeof(float);
    int64_t stride = step * size;
    aj_array *view = NULL;
    assert_ok(aj_array_view(base, NULL, start * size, 1, &count, &stride, &view));
    return hold(view);
}

static inline aj_array *grad_of(aj_array *array)
{
    aj_array *grad = NULL;
    assert_ok(aj_array_get_grad(array, &grad));
    assert_non_null(grad);
    return hold(grad);
}

static inline aj_array_info info_of(const aj_array *array)
{
    aj_array_info info = {.size = sizeof info};
    assert_ok(aj_array_describe(array, &info));
    return info;
}

static inline void expect_floats(int line, aj_array *array, const float *expected, size_t count)
{
    const float tolerance = 1e-5F;
    float got[MOST_COMPARED];
    assert_true(count <= MOST_COMPARED);
    assert_ok(aj_array_read(array, got, count * sizeof *got));
    for (size_t i = 0; i < count; i++) {
        if (!(fabsf(got[i] - expected[i]) <= tolerance * fabsf(expected[i])))
            fail_msg("line %d: element %zu is %.9g, not %.9g", line, i, got[i], expected[i]);
    }
}

#define assert_floats(array, ...) expect_floats(__LINE__, (array), FLOATS(__VA_ARGS__))

static inline aj_status launch_with(aj_module *module, const char *name, aj_launch_config config,
                                    const aj_arg *args, size_t count)
{
    aj_kernel *kernel = NULL;
    assert_ok(aj_module_get_kernel(module, name, &kernel));
    config.size = sizeof config;
    aj_status status = aj_launch(kernel, &config, args, count);
    aj_kernel_release(kernel);
    return status;
}

static inline aj_status launch_1d(aj_module *module, const char *name, int64_t threads,
                                  const aj_arg *args, size_t count)
{
    return launch_with(module, name, (aj_launch_config){.dim = {threads}}, args, count);
}

/* What the log callback has heard since listen_to_log(). */
static struct {
    int warnings;
    int builds;
    char warning[1024];
} heard;

static inline void hear(aj_log_level level, const char *message, void *context)
{
    (void)context;
    heard.builds += level == AJ_LOG_INFO;
    if (level == AJ_LOG_WARNING) {
        heard.warnings++;
        strncpy(heard.warning, message, sizeof heard.warning - 1);
    }
}

static inline void listen_to_log(void)
{
    memset(&heard, 0, sizeof heard);
    aj_set_log_callback(hear, NULL);
}

/* Runs the library's own kernels in the interpreter, with checks of bounds and races. */
static inline void check_own_kernels(bool checked)
{
    own_options.values[OPTION_CHECK_BOUNDS] = checked;
    own_options.values[OPTION_CHECK_RACES] = checked;
}
