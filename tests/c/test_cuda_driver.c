/* The CUDA backend, through the public API, against the stand-in driver. */
#include "tests/driver/jobs.h"

#include <string.h>

enum {
    ILLEGAL_ADDRESS = 700,
    UNKNOWN_ERROR = 999,
    NOTHING_FAILED = 77 /* a child's exit status */
};

static const aj_peer_kind KINDS[] = {AJ_PEER_MEMORY, AJ_PEER_POOL};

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

static void pool_access_covers_what_came_from_the_pool(void)
{
    job pooled = {0};
    job plain = {0};
    assert_ok(open_job(&pooled, gpu(0), gpu(1)));
    assert_ok(aj_pool_set_enabled(gpu(0), false));
    assert_ok(open_job(&plain, gpu(0), gpu(1)));
    assert_ok(aj_pool_set_enabled(gpu(0), true));

    assert_ok(aj_peer_access_set(gpu(0), gpu(1), AJ_PEER_POOL, true));
    assert_ok(record_launch(&pooled, gpu(1)));
    assert_int_equal(record_launch(&plain, gpu(1)), AJ_ERR_ARGUMENT);
    assert_non_null(strstr(aj_last_error(), "set_peer_access_enabled"));

    assert_ok(aj_peer_access_set(gpu(0), gpu(1), AJ_PEER_MEMORY, true));
    assert_ok(record_launch(&plain, gpu(1)));
    assert_ok(aj_peer_access_set(gpu(0), gpu(1), AJ_PEER_MEMORY, false));
    assert_ok(aj_tape_backward(pooled.tape, &(aj_seed){pooled.out, NULL}, 1));
    assert_int_not_equal(aj_tape_backward(plain.tape, &(aj_seed){plain.out, NULL}, 1), AJ_OK);
    assert_non_null(strstr(aj_last_error(), "set_peer_access_enabled"));
    close_job(&pooled);
    close_job(&plain);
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
    TRY(aj_array_create(runner, "f32", 1, &(int64_t){LENGTH}, 0, &j->copy));
    TRY(use_stream(j, runner));
    TRY(aj_array_write(j->x, values, sizeof values));
    TRY(aj_array_copy(j->copy, j->x));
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

int main(void)
{
    if (in_child(look_for_nvrtc)) {
        return 0;
    }
    const struct CMUnitTest tests[] = {
        CHILD_TEST(the_peer_table),
        CHILD_TEST(a_launch_on_a_peers_array),
        CHILD_TEST(pool_access_covers_what_came_from_the_pool),
        CHILD_TEST(copies_without_peer_access),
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
