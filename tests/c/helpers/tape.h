/* One tape and a few kernels, for the tests of tapes. */
#pragma once

#include <stdlib.h>

#include "tests/c/helpers/api.h"

static const char tape_source[] =
    "kernel square(x: f32[], y: f32[]) { let i = tid(); y[i] = x[i] * x[i] }\n"
    "kernel scale(x: f32[], k: f32, y: f32[]) { let i = tid(); y[i] = k * x[i] }\n"
    "kernel add_into(x: f32[], y: f32[]) { let i = tid(); y[i] += x[i] }\n"
    "kernel multiply(a: f32[], b: f32[], y: f32[]) { let i = tid(); y[i] = a[i] * b[i] }\n"
    "kernel power(x: f32[], y: f32[]) { y[0] = x[0] ** 2.0 }\n"
    "kernel square_often(s: f32[], times: i32[]) {\n"
    "    let i = tid()\n"
    "    var n = 0\n"
    "    while n < times[i] { s[i] = s[i] * s[i]; n += 1 }\n"
    "}\n"
    "kernel running_sum(x: f32[], total: f32[], y: f32[]) {\n"
    "    y[tid()] = atomic_add(total, 0, x[tid()])\n"
    "}\n"
    "kernel take_square(states: f32[,], t: i32, f: f32[]) { f[tid()] = states[t, tid()] ** 2 }\n"
    "kernel put(f: f32[], t: i32, states: f32[,]) { states[t, tid()] = f[tid()] }\n"
    "kernel sine(x: f32[], y: f32[]) { y[tid()] = sin(x[tid()]) }\n"
    "struct Spring { n: i32, stiffness: vec2 }\n"
    "kernel pull(x: f32[], s: Spring, y: f32[]) { y[tid()] = s.stiffness[1] * x[tid()] }\n";

static aj_module *module;
static aj_tape *tape;

/* A new tape, which is recording. */
static inline void record_within(uint64_t budget)
{
    aj_tape_release(tape);
    assert_ok(aj_tape_create(&tape));
    assert_ok(aj_tape_set_memory_budget(tape, budget));
    assert_ok(aj_tape_begin(tape));
}

static inline void record(void)
{
    record_within(AJ_NO_BUDGET);
}

/* The budget that a backward has just asked for. */
static inline uint64_t named_budget(aj_status status)
{
    const char lead[] = "needs at least ";
    const char *found = strstr(aj_last_error(), lead);
    assert_int_equal(status, AJ_ERR_GRADIENT);
    assert_non_null(found);
    return found ? strtoull(found + strlen(lead), NULL, 10) : 0;
}

static inline void finish(void)
{
    aj_tape_release(tape);
    tape = NULL;
    release_all();
}

/* Launches a kernel of two arrays, once for each element of the second. */
static inline void apply(const char *name, aj_array *x, aj_array *y)
{
    assert_ok(launch_1d(module, name, info_of(y).shape[0], ARGS(A(x), A(y))));
}

static inline aj_array *blank(aj_device *device, int64_t count)
{
    return zeros_of(device, "f32", count, AJ_REQUIRES_GRAD);
}

#define input(device, ...) floats_of((device), AJ_REQUIRES_GRAD, FLOATS(__VA_ARGS__))

static inline void fill(aj_array *array, float value)
{
    assert_ok(aj_array_fill(array, &value, sizeof value));
}

static inline aj_tape_info tape_info(void)
{
    aj_tape_info info = {.size = sizeof info};
    assert_ok(aj_tape_describe(tape, &info));
    return info;
}

/* Ends the recording if need be, and differentiates the sum of `y`. */
static inline aj_status backward_of_sum(aj_array *y)
{
    if (tape_info().recording)
        assert_ok(aj_tape_end(tape));
    aj_array_info info = info_of(y);
    aj_seed seed = {y, zeros_of(info.device, "f32", info.shape[0], 0)};
    fill(seed.gradient, 1);
    return aj_tape_backward(tape, &seed, 1);
}
