/* The CUDA backend, through the public API, against the stand-in driver. The driver starts only
 * once in a process, so each test runs in a child. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/cuda/compiler.h"
#include "support/arena.h"
#include "tests/driver/stand_in.h"

#include "tests/c/helpers/unit.h"

enum {
    LENGTH = 64,
    ILLEGAL_ADDRESS = 700,
    UNKNOWN_ERROR = 999,
    NOTHING_FAILED = 77 /* a child's exit status */
};

static const char SOURCE[] = "kernel total(x: f32[], out: f32[]) { out[0] += x[tid()] * x[tid()] }";
static const aj_peer_kind KINDS[] = {AJ_PEER_MEMORY, AJ_PEER_POOL};

/* A failed assertion in the child aborts it, after its message. */
static int in_child(void (*work)(void))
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

static aj_device *gpu(int ordinal)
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
    aj_tape *tape;
    aj_stream *stream;
    aj_event *event;
    aj_graph *graph;
} job;

static aj_status open_job(job *j, aj_device *holds_x, aj_device *holds_out)
{
    TRY(aj_module_create("total.aj", SOURCE, &j->module));
    TRY(aj_module_get_kernel(j->module, "total", &j->kernel));
    TRY(aj_tape_create(&j->tape));
    TRY(aj_array_create(holds_x, "f32", 1, &(int64_t){LENGTH}, AJ_REQUIRES_GRAD, &j->x));
    return aj_array_create(holds_out, "f32", 1, &(int64_t){1}, AJ_REQUIRES_GRAD, &j->out);
}

static void close_job(job *j)
{
    aj_graph_release(j->graph);
    aj_tape_release(j->tape);
    aj_array_release(j->x);
    aj_array_release(j->out);
    aj_kernel_release(j->kernel);
    aj_module_release(j->module);
    aj_event_release(j->event);
    aj_stream_release(j->stream);
}

static aj_status record_launch(job *j, aj_device *device)
{
    aj_launch_config config = {.size = sizeof config, .device = device, .dim = {LENGTH}};
    aj_arg args[] = {aj_arg_array(j->x), aj_arg_array(j->out)};
    TRY(aj_tape_begin(j->tape));
    aj_status status = aj_launch(j->kernel, &config, args, COUNT_OF(args));
    assert_int_equal(aj_tape_end(j->tape), AJ_OK);
    return status;
}

/* ------------------------------------------------------------------------------ peer access */

static void expect_access(aj_device *owner, aj_device *accessor, aj_peer_kind kind,
                          bool wanted_supported, bool wanted_enabled)
{
    bool supported = !wanted_supported;
    bool enabled = !wanted_enabled;
    assert_ok(aj_peer_access_get(owner, accessor, kind, &supported, &enabled));
    assert_int_equal(supported, wanted_supported);
    assert_int_equal(enabled, wanted_enabled);
}

static void expect_fixed(aj_device *owner, aj_device *accessor, aj_peer_kind kind,
                         aj_status enabling)
{
    bool on = enabling == AJ_OK;
    assert_int_equal(aj_peer_access_set(owner, accessor, kind, true), enabling);
    expect_access(owner, accessor, kind, on, on);
    assert_ok(aj_peer_access_set(owner, accessor, kind, false));
    expect_access(owner, accessor, kind, on, on);
}

static void the_peer_table(void)
{
    aj_device *cpu = aj_device_at(0);
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        aj_peer_kind kind = KINDS[i];
        expect_fixed(gpu(0), gpu(0), kind, AJ_OK);
        expect_fixed(gpu(2), gpu(2), kind, AJ_OK);
        expect_fixed(gpu(0), gpu(2), kind, AJ_ERR_UNSUPPORTED);
        expect_fixed(gpu(2), gpu(1), kind, AJ_ERR_UNSUPPORTED);
        expect_fixed(cpu, gpu(0), kind, AJ_ERR_ARGUMENT);
        expect_fixed(gpu(0), cpu, kind, AJ_ERR_ARGUMENT);
        expect_fixed(cpu, cpu, kind, AJ_ERR_ARGUMENT);

        static const bool settings[] = {false, true, true, false, false};
        for (size_t step = 0; step < COUNT_OF(settings); step++) {
            bool on = settings[step];
            assert_ok(aj_peer_access_set(gpu(0), gpu(1), kind, on));
            expect_access(gpu(0), gpu(1), kind, true, on);
            expect_access(gpu(0), gpu(1), KINDS[1 - i], true, false);
            expect_access(gpu(1), gpu(0), kind, true, false);
            assert_int_equal(stand_in.peer_access[0][1], on && kind == AJ_PEER_MEMORY);
            assert_int_equal(stand_in.pool_access[0][1], on);
            assert_false(stand_in.peer_access[1][0] || stand_in.pool_access[1][0]);
        }
    }
    assert_int_equal(aj_peer_access_set(gpu(0), NULL, AJ_PEER_POOL, true), AJ_ERR_ARGUMENT);
    assert_int_equal(aj_peer_access_set(gpu(0), gpu(1), 0, true), AJ_ERR_ARGUMENT);
}

static void a_launch_on_a_peers_array(void)
{
    job j = {0};
    assert_ok(open_job(&j, gpu(0), gpu(1)));
    assert_int_equal(record_launch(&j, gpu(1)), AJ_ERR_ARGUMENT);
    assert_non_null(
        strstr(aj_last_error(), "set_peer_access_enabled(\"cuda:0\", \"cuda:1\", True)"));
    assert_int_equal(record_launch(&j, gpu(2)), AJ_ERR_ARGUMENT);
    assert_non_null(strstr(aj_last_error(), "cuda:2 cannot access cuda:0"));
    assert_int_equal(stand_in.launches, 0);

    assert_ok(aj_peer_access_set(gpu(0), gpu(1), AJ_PEER_MEMORY, true));
    assert_int_equal(record_launch(&j, gpu(0)), AJ_ERR_ARGUMENT); /* access is one way */
    assert_ok(record_launch(&j, gpu(1)));
    assert_int_equal(stand_in.launches, 1);
    assert_int_equal(stand_in.waits[1][0], 1);
    assert_int_equal(stand_in.waits[0][1], 1);

    assert_ok(aj_peer_access_set(gpu(0), gpu(1), AJ_PEER_MEMORY, false));
    assert_int_not_equal(aj_tape_backward(j.tape, &(aj_seed){j.out, NULL}, 1), AJ_OK);
    assert_non_null(strstr(aj_last_error(), "set_peer_access_enabled"));
    close_job(&j);
}

static void copies_without_peer_access(void)
{
    float values[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        values[i] = (float)i;
    aj_array *arrays[STAND_IN_DEVICES];
    for (int i = 0; i < STAND_IN_DEVICES; i++) {
        assert_ok(aj_array_create(gpu(i), "f32", 1, &(int64_t){LENGTH}, 0, &arrays[i]));
        assert_ok(i ? aj_array_copy(arrays[i], arrays[i - 1])
                    : aj_array_write(arrays[i], values, sizeof values));
    }
    float copied[LENGTH];
    assert_ok(aj_array_read(arrays[STAND_IN_DEVICES - 1], copied, sizeof copied));
    assert_memory_equal(copied, values, sizeof values);
    for (int i = 0; i < STAND_IN_DEVICES; i++)
        aj_array_release(arrays[i]);
}

/* ---------------------------------------------------------------------------------- streams */

static void a_free_waits_for_every_stream(void)
{
    for (int released_first = 0; released_first < 2; released_first++) {
        job j = {0};
        aj_stream *stream = NULL;
        assert_ok(open_job(&j, gpu(0), gpu(0)));
        assert_ok(aj_stream_create(gpu(0), 0, &stream));
        assert_ok(aj_device_set_stream(gpu(0), stream));
        assert_ok(record_launch(&j, gpu(0)));
        assert_ok(aj_device_set_stream(gpu(0), NULL));
        if (released_first)
            aj_stream_release(stream);
        close_job(&j);
        assert_int_equal(stand_in.last_free_follows, stand_in.launches);
        if (!released_first)
            aj_stream_release(stream);
    }
}

static void *choose_a_stream(void *stream)
{
    return aj_device_set_stream(aj_device_at(1), stream) == AJ_OK ? stream : NULL;
}

static void the_current_stream_belongs_to_its_thread(void)
{
    aj_stream *own = NULL;
    aj_stream *stream = NULL;
    aj_stream *after = NULL;
    assert_ok(aj_device_get_stream(gpu(0), &own));
    long handles = stand_in.handles;
    assert_ok(aj_stream_create(gpu(0), -1, &stream));
    assert_int_equal(aj_device_set_stream(gpu(1), stream), AJ_ERR_ARGUMENT);

    pthread_t thread;
    void *chosen = NULL;
    assert_int_equal(pthread_create(&thread, NULL, choose_a_stream, stream), 0);
    assert_int_equal(pthread_join(thread, &chosen), 0);
    assert_ptr_equal(chosen, stream);
    assert_ok(aj_device_get_stream(gpu(0), &after));
    assert_ptr_equal(after, own);

    bool done = true;
    stand_in.busy = true;
    assert_ok(aj_stream_is_done(stream, &done));
    assert_false(done);
    aj_stream_release(stream);
    assert_int_equal(stand_in.handles, handles);
}

/* ------------------------------------------------------------------------- array algorithms */

static aj_array *line_of(const char *dtype, int64_t length, uint32_t flags)
{
    aj_array *array = NULL;
    assert_ok(aj_array_create(gpu(0), dtype, 1, &length, flags, &array));
    return array;
}

static void the_launches_of_array_algorithms(void)
{
    const int64_t length = (1 << 20) + 5;
    aj_array *arrays[] = {line_of("i32", length, 0), line_of("i32", length, 0),
                          line_of("i32", length, 0), line_of("i32", 1, 0)};
    assert_ok(aj_array_scan(arrays[1], arrays[0], true));
    assert_int_equal(stand_in.launches, 3);
    assert_ok(aj_runlength_encode(arrays[0], arrays[1], arrays[2], arrays[3]));
    assert_int_equal(stand_in.launches, 3 + 3);
    assert_ok(aj_sort_pairs(arrays[0], arrays[1], NULL));
    assert_int_equal(stand_in.launches, 3 + 3 + 14);
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        aj_array_release(arrays[i]);
}

/* A GPU's sort has native code. If that were a user's, the tape would keep the result of each pass.
 */
static void a_tape_with_a_budget_sorts_again(void)
{
    const int64_t length = 1 << 14;
    job j = {.x = line_of("f32", length, AJ_REQUIRES_GRAD), .out = line_of("f32", length, 0)};
    assert_ok(aj_tape_create(&j.tape));
    assert_ok(aj_tape_set_memory_budget(j.tape, 100 * (uint64_t)length));
    assert_ok(aj_tape_begin(j.tape));
    for (int i = 0; i < 20; i++)
        assert_ok(aj_sort_pairs(j.x, NULL, NULL));
    assert_ok(aj_tape_end(j.tape));
    assert_ok(aj_tape_backward(j.tape, &(aj_seed){j.x, j.out}, 1));
    close_job(&j);
}

/* --------------------------------------------------------------------------------- failures */

static aj_status use_stream(job *j, aj_device *device)
{
    double seconds = 0;
    bool done = false;
    TRY(aj_stream_create(device, 0, &j->stream));
    TRY(aj_device_set_stream(device, j->stream));
    TRY(aj_event_create(device, AJ_EVENT_TIMED, &j->event));
    TRY(aj_event_record(j->event, NULL));
    TRY(aj_stream_wait_event(j->stream, j->event));
    TRY(aj_event_elapsed(j->event, j->event, &seconds));
    TRY(aj_event_is_done(j->event, &done));
    TRY(aj_stream_is_done(j->stream, &done));
    TRY(aj_device_describe(device, &(aj_device_info){.size = sizeof(aj_device_info)}));
    return aj_pool_describe(device, &(aj_pool_info){.size = sizeof(aj_pool_info)});
}

static aj_status use_graph(job *j, aj_device *device)
{
    TRY(aj_capture_begin());
    aj_status status = record_launch(j, device);
    if (status != AJ_OK) {
        (void)aj_capture_end(NULL);
        return status;
    }
    TRY(aj_capture_end(&j->graph));
    return aj_graph_launch(j->graph);
}

static aj_status use_job(job *j, aj_device *owner, aj_device *runner)
{
    float values[LENGTH] = {0};
    TRY(aj_peer_access_set(owner, runner, AJ_PEER_MEMORY, true));
    TRY(open_job(j, owner, runner));
    TRY(use_stream(j, runner));
    TRY(aj_array_write(j->x, values, sizeof values));
    TRY(record_launch(j, runner));
    TRY(aj_tape_backward(j->tape, &(aj_seed){j->out, NULL}, 1));
    TRY(aj_tape_reset(j->tape));
    TRY(use_graph(j, runner));
    TRY(aj_device_synchronize(runner));
    TRY(aj_array_read(j->x, values, sizeof values));
    return aj_peer_access_set(owner, runner, AJ_PEER_MEMORY, false);
}

static aj_status run_between(const char *owner_name, const char *runner_name)
{
    aj_device *owner = NULL;
    aj_device *runner = NULL;
    TRY(aj_device_get(owner_name, &owner));
    TRY(aj_device_get(runner_name, &runner));
    job j = {0};
    aj_status status = use_job(&j, owner, runner);
    assert_int_equal(aj_device_set_stream(runner, NULL), AJ_OK);
    close_job(&j);
    return status;
}

static aj_status run_everywhere(void)
{
    TRY(run_between("cuda:0", "cuda:1"));
    return run_between("cuda:2", "cuda:2");
}

/* Clean-up has no one to tell, a tape builds an adjoint again if building it ahead failed, and a
 * capture that involves a peer is dropped. */
static bool may_go_unreported(const char *function)
{
    static const char *const functions[] = {
        "cuCtxGetCurrent",  "cuCtxPushCurrent",    "cuStreamSynchronize",
        "cuEventRecord",    "cuStreamWaitEvent",   "cuStreamEndCapture",
        "cuModuleLoadData", "cuModuleGetFunction", "cuOccupancyMaxActiveBlocksPerMultiprocessor",
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(function, functions[i]) == 0)
            return true;
    return false;
}

static void fail_one_call(void)
{
    enum {
        KEPT_BY_EACH_DEVICE = 2, /* its fault record and channel */
        HANDLES_OF_EACH_DEVICE = 3
    };
    aj_status status = run_everywhere();
    if (!stand_in.failed) {
        assert_ok(status);
        exit(NOTHING_FAILED);
    }
    char name[LENGTH];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(stand_in.failed, "_"), stand_in.failed);
    if (status == AJ_OK ? !may_go_unreported(name) : !strstr(aj_last_error(), name))
        fail_msg("after %s failed: status %d, '%s'", name, status, aj_last_error());
    assert_int_equal(stand_in_context_depth(), 0);

    /* Only a driver that never started stays unusable. */
    if (status == AJ_ERR_NOT_FOUND)
        return;
    assert_ok(run_everywhere());
    assert_int_equal(stand_in.allocations, STAND_IN_DEVICES * KEPT_BY_EACH_DEVICE);
    assert_int_equal(stand_in.handles, STAND_IN_DEVICES * HANDLES_OF_EACH_DEVICE);
    if (stand_in.modules)
        fail_msg("a module leaked after %s failed in call %ld", name, stand_in.failing_call);
}

static void test_a_failure_in_each_driver_call(void **state)
{
    (void)state;
    stand_in.failure = UNKNOWN_ERROR;
    int outcome = 0;
    while (outcome == 0) {
        stand_in.failing_call++;
        outcome = in_child(fail_one_call);
    }
    assert_int_equal(outcome, NOTHING_FAILED);
    assert_true(stand_in.failing_call > 100);
    stand_in.failing_call = 0;
}

static void a_reduction_gets_only_the_blocks_that_run_at_once(void)
{
    enum {
        RESIDENT_BLOCKS = 24,
        THREADS = 100000
    };
    job j = {0};
    assert_ok(open_job(&j, gpu(0), gpu(0)));
    aj_launch_config config = {.size = sizeof config, .block_dim = 256, .dim = {THREADS}};
    assert_ok(aj_launch(j.kernel, &config, (aj_arg[]){aj_arg_array(j.x), aj_arg_array(j.out)}, 2));
    assert_int_equal(stand_in.last_blocks, RESIDENT_BLOCKS);
    close_job(&j);
}

static void running_out_of_memory(void)
{
    for (int ordinal = 1; ordinal < STAND_IN_DEVICES; ordinal++) {
        aj_array *array = NULL;
        int64_t bytes = STAND_IN_MEMORY;
        assert_int_equal(aj_array_create(gpu(ordinal), "u8", 1, &bytes, 0, &array), AJ_ERR_MEMORY);
        assert_non_null(strstr(aj_last_error(), "is out of memory (asked for 67108864 bytes)"));
    }
    assert_ok(run_everywhere());
}

static void a_sticky_error(void)
{
    assert_ok(run_everywhere());
    stand_in.failure = ILLEGAL_ADDRESS;
    stand_in.failing_call = stand_in.calls + 1;
    assert_int_equal(aj_device_synchronize(gpu(0)), AJ_ERR_DEVICE);
    assert_non_null(strstr(aj_last_error(), "until this process restarts"));
}

static void the_callers_context(void)
{
    cu_context callers = NULL;
    cu_context after = NULL;
    assert_int_equal(cuDevicePrimaryCtxRetain(&callers, 1), CU_OK);
    assert_int_equal(cuCtxPushCurrent_v2(callers), CU_OK);
    assert_ok(run_everywhere());
    assert_int_equal(cuCtxGetCurrent(&after), CU_OK);
    assert_ptr_equal(after, callers);
    assert_int_equal(stand_in_context_depth(), 1);
}

static job inherited;
static aj_device *inherited_device;

static void use_the_parents_gpu(void)
{
    long calls = stand_in.calls;
    assert_int_equal(record_launch(&inherited, inherited_device), AJ_ERR_STATE);
    assert_non_null(strstr(aj_last_error(), "forked"));
    aj_device *device = NULL;
    assert_ok(aj_device_get(NULL, &device));
    assert_string_equal(aj_device_name(device), "cpu");
    close_job(&inherited);
    assert_int_equal(stand_in.calls, calls);
}

static void a_forked_child(void)
{
    inherited_device = gpu(0);
    assert_ok(open_job(&inherited, gpu(0), gpu(0)));
    assert_ok(record_launch(&inherited, gpu(0)));
    assert_int_equal(in_child(use_the_parents_gpu), 0);
    assert_ok(record_launch(&inherited, gpu(0)));
    close_job(&inherited);
}

/* ---------------------------------------------------------------------------------- bundles */

static char bundle_path[] = "/tmp/adjit-bundle-XXXXXX";

static void save_a_bundle(void)
{
    job j = {0};
    assert_ok(aj_module_create("total.aj", SOURCE, &j.module));
    assert_ok(aj_module_get_kernel(j.module, "total", &j.kernel));
    assert_ok(aj_bundle_save(bundle_path, "sm_80", &j.kernel, 1));
    close_job(&j);
}

/* The copy of a strided array, and its adjoint, are kernels of the runtime's own. */
static void differentiate_without_nvrtc(void)
{
    job j = {0};
    const char *target = NULL;
    assert_int_equal(setenv("ADJIT_NVRTC", "absent", 1), 0);
    aj_device *device = NULL;
    assert_null(aj_device_at(1));
    assert_ok(aj_device_get(NULL, &device));
    assert_string_equal(aj_device_name(device), "cpu");
    assert_ok(aj_device_get("cuda", &device));
    assert_ok(open_job(&j, device, device));
    assert_int_equal(record_launch(&j, device), AJ_ERR_COMPILER);
    assert_non_null(strstr(aj_last_error(), "pip install nvidia-cuda-nvrtc"));
    aj_kernel_release(j.kernel);
    aj_module_release(j.module);
    assert_ok(aj_module_load(bundle_path, &j.module));
    assert_ok(aj_module_get_kernel(j.module, "total", &j.kernel));
    assert_string_equal(aj_bundle_target_at(j.module, 1), "compute_80");
    assert_ok(aj_bundle_target_for(j.module, gpu(0), &target));
    assert_string_equal(target, "sm_80");
    assert_ok(aj_device_get(NULL, &device));
    assert_ptr_equal(device, gpu(0));

    aj_array *halves[2];
    for (int64_t i = 0; i < 2; i++)
        assert_ok(aj_array_view(j.x, NULL, i * (int64_t)sizeof(float), 1, &(int64_t){LENGTH / 2},
                                &(int64_t){2 * sizeof(float)}, &halves[i]));
    assert_ok(aj_tape_begin(j.tape));
    assert_ok(aj_array_copy(halves[0], halves[1]));
    assert_ok(aj_tape_end(j.tape));
    long before = stand_in.launches;
    assert_true(before > 0);
    assert_ok(record_launch(&j, gpu(0)));
    assert_ok(aj_tape_backward(j.tape, &(aj_seed){j.out, NULL}, 1));
    assert_true(stand_in.launches >= before + 3);

    /* Such a launch would otherwise compile a variant for itself. */
    aj_launch_config config = {.size = sizeof config, .dim = {1 << 20}};
    assert_ok(aj_launch(j.kernel, &config, (aj_arg[]){aj_arg_array(j.x), aj_arg_array(j.out)}, 2));
    aj_array_release(halves[0]);
    aj_array_release(halves[1]);
    close_job(&j);
}

static void test_a_bundle_needs_no_nvrtc(void **state)
{
    (void)state;
    assert_int_equal(close(mkstemp(bundle_path)), 0);
    int status = in_child(save_a_bundle) || in_child(differentiate_without_nvrtc);
    assert_int_equal(unlink(bundle_path), 0);
    assert_int_equal(status, 0);
}

static void run_in_child(void **state)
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
static void look_for_nvrtc(void)
{
    if (compiler_find((gpu_model){86, 13000}) == AJ_OK)
        return;
    print_message("%s\nNo device ran these tests.\n", aj_last_error());
    exit(1);
}

int main(void)
{
    if (in_child(look_for_nvrtc)) {
        return 0;
    }
    const struct CMUnitTest tests[] = {
        CHILD_TEST(the_peer_table),
        CHILD_TEST(a_launch_on_a_peers_array),
        CHILD_TEST(copies_without_peer_access),
        CHILD_TEST(a_free_waits_for_every_stream),
        CHILD_TEST(the_current_stream_belongs_to_its_thread),
        CHILD_TEST(a_reduction_gets_only_the_blocks_that_run_at_once),
        CHILD_TEST(the_launches_of_array_algorithms),
        CHILD_TEST(a_tape_with_a_budget_sorts_again),
        CHILD_TEST(running_out_of_memory),
        CHILD_TEST(a_sticky_error),
        CHILD_TEST(the_callers_context),
        CHILD_TEST(a_forked_child),
        cmocka_unit_test(test_a_failure_in_each_driver_call),
        cmocka_unit_test(test_a_bundle_needs_no_nvrtc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
