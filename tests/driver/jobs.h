/* What the tests against the stand-in driver share. The driver starts only once in a process, so
 * each test runs in a child. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/device/cuda/compiler.h"
#include "support/arena.h"
#include "tests/driver/stand_in.h"

#include "tests/c/helpers/unit.h"

enum {
    LENGTH = 64
};

static const char SOURCE[] = "kernel total(x: f32[], out: f32[]) { out[0] += x[tid()] * x[tid()] }";

/* A failed assertion in the child aborts it, after its message. */
static inline int in_child(void (*work)(void))
{
    (void)fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        (void)setenv("CMOCKA_TEST_ABORT", "1", 1);
        work();
        exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static inline aj_device *gpu(int ordinal)
{
    aj_device *device = aj_device_at((size_t)ordinal + 1);
    assert_non_null(device);
    return device;
}

typedef struct {
    aj_module *module;
    aj_kernel *kernel;
    aj_array *x;
    aj_array *out;
    aj_array *copy;
    aj_tape *tape;
    aj_stream *stream;
    aj_event *event;
    aj_graph *graph;
} job;

static inline aj_status open_job(job *j, aj_device *holds_x, aj_device *holds_out)
{
    TRY(aj_module_create("total.aj", SOURCE, &j->module));
    TRY(aj_module_get_kernel(j->module, "total", &j->kernel));
    TRY(aj_tape_create(&j->tape));
    TRY(aj_array_create(holds_x, "f32", 1, &(int64_t){LENGTH}, AJ_REQUIRES_GRAD, &j->x));
    return aj_array_create(holds_out, "f32", 1, &(int64_t){1}, AJ_REQUIRES_GRAD, &j->out);
}

static inline void close_job(job *j)
{
    aj_graph_release(j->graph);
    aj_tape_release(j->tape);
    aj_array_release(j->x);
    aj_array_release(j->out);
    aj_array_release(j->copy);
    aj_kernel_release(j->kernel);
    aj_module_release(j->module);
    aj_event_release(j->event);
    aj_stream_release(j->stream);
}

static inline aj_status record_launch(job *j, aj_device *device)
{
    aj_launch_config config = {.size = sizeof config, .device = device, .dim = {LENGTH}};
    aj_arg args[] = {aj_arg_array(j->x), aj_arg_array(j->out)};
    TRY(aj_tape_begin(j->tape));
    aj_status status = aj_launch(j->kernel, &config, args, COUNT_OF(args));
    assert_int_equal(aj_tape_end(j->tape), AJ_OK);
    return status;
}

static inline void run_in_child(void **state)
{
    void (*const *work)(void) = *state;
    assert_int_equal(in_child(*work), 0);
}

#define CHILD_TEST(work)                                    \
    {                                                       \
#work, run_in_child, NULL, NULL, (void (*[])(void)) \
        {                                                   \
            work                                            \
        }                                                   \
    }

/* A process remembers the NVRTC that it found, so the children must each look for themselves. */
static inline void look_for_nvrtc(void)
{
    if (compiler_find((gpu_model){86, 13000}) == AJ_OK)
        return;
    print_message("%s\nNo device ran these tests.\n", aj_last_error());
    exit(1);
}
