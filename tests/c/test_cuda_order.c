/* What waits for what on the GPUs, against the stand-in driver, which tracks that exactly. */
#include "runtime/memory/array.h"
#include "tests/driver/jobs.h"

#include <pthread.h>
#include <string.h>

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

static void an_event_in_a_capture_loses_its_time(void)
{
    double seconds = 0;
    job j = {0};
    assert_ok(aj_event_create(gpu(0), AJ_EVENT_TIMED, &j.event));
    assert_ok(aj_event_record(j.event, NULL));
    assert_ok(aj_event_elapsed(j.event, j.event, &seconds));
    assert_ok(aj_capture_begin());
    assert_ok(aj_event_record(j.event, NULL));
    assert_ok(aj_capture_end(&j.graph));
    assert_int_equal(aj_event_elapsed(j.event, j.event, &seconds), AJ_ERR_STATE);
    close_job(&j);
}

/* ------------------------------------------------------------------------- copies and fills */

static void a_copy_between_gpus_follows_the_streams_of_both(void)
{
    for (int captured = 0; captured < 2; captured++) {
        job j = {0};
        aj_stream *reader = NULL;
        assert_ok(open_job(&j, gpu(0), gpu(0)));
        assert_ok(aj_array_create(gpu(1), "f32", 1, &(int64_t){1}, 0, &j.copy));
        assert_ok(aj_capture_begin());
        assert_ok(aj_array_copy(j.copy, j.out));
        assert_ok(aj_capture_end(&j.graph));

        assert_ok(aj_stream_create(gpu(0), 0, &j.stream));
        assert_ok(aj_device_set_stream(gpu(0), j.stream));
        assert_ok(record_launch(&j, gpu(0)));
        assert_ok(aj_device_set_stream(gpu(0), NULL));
        assert_ok(aj_device_get_stream(gpu(1), &reader));
        assert_ok(aj_stream_wait_stream(reader, j.stream));

        assert_ok(captured ? aj_graph_launch(j.graph) : aj_array_copy(j.copy, j.out));
        assert_int_equal(stand_in.last_peer_copy_follows, stand_in.launches);
        assert_true(stand_in.host_follows < stand_in.launches);
        aj_stream_release(reader);
        close_job(&j);
    }
}

static void pinned_memory_passes_from_one_gpu_to_another(void)
{
    job j = {0};
    aj_array *pinned = NULL;
    assert_ok(open_job(&j, gpu(0), gpu(0)));
    assert_ok(aj_array_create(aj_device_at(0), "f32", 1, &(int64_t){1}, AJ_PINNED, &pinned));
    assert_ok(aj_array_create(gpu(1), "f32", 1, &(int64_t){1}, 0, &j.copy));
    assert_ok(record_launch(&j, gpu(0)));

    assert_ok(aj_array_copy(pinned, j.out));
    assert_ok(aj_array_copy(j.out, pinned));
    assert_true(stand_in.host_follows < stand_in.launches);
    assert_ok(aj_array_copy(j.copy, pinned));
    assert_int_equal(stand_in.last_upload_follows, stand_in.launches);
    aj_array_release(pinned);
    close_job(&j);
}

static void fills_and_backward_wait_for_nothing(void)
{
    job j = {0};
    assert_ok(open_job(&j, gpu(0), gpu(0)));
    assert_ok(aj_array_create(gpu(0), "vec3", 1, &(int64_t){LENGTH}, 0, &j.copy));
    assert_ok(record_launch(&j, gpu(0)));
    assert_ok(aj_array_fill(j.copy, (float[]){1, 2, 3}, 3 * sizeof(float)));
    assert_ok(aj_array_fill(j.x, &(float){2}, sizeof(float)));
    assert_ok(aj_tape_backward(j.tape, &(aj_seed){j.out, NULL}, 1));
    assert_int_equal(stand_in.host_follows, 0);

    float values[LENGTH][3];
    assert_ok(aj_array_read(j.copy, values, sizeof values));
    assert_memory_equal(values[LENGTH - 1], ((float[]){1, 2, 3}), sizeof values[0]);
    assert_int_equal(stand_in.host_follows, stand_in.launches);
    close_job(&j);
}

/* ----------------------------------------------------------------------------- shared memory */

static aj_status take_most_memory(aj_array **out)
{
    return aj_array_create(gpu(0), "u8", 1, &(int64_t){STAND_IN_MEMORY / 4 * 3}, 0, out);
}

static void drop_shared_memory_while_busy(void)
{
    aj_array *owner = NULL;
    aj_array *view = NULL;
    struct DLManagedTensorVersioned *tensor = NULL;
    const type *byte = NULL;
    assert_ok(type_scalar(IR_U8, &byte));
    /* Like another library's memory, it is not known by its address. */
    assert_ok(array_allocate(gpu(0), byte, 1, &(int64_t){STAND_IN_MEMORY / 4 * 3}, 0, &owner));
    assert_ok(aj_array_to_dlpack(owner, NULL, &tensor));
    assert_ok(aj_array_from_dlpack(tensor, NULL, 0, &view));
    aj_array_release(owner);

    long allocations = stand_in.allocations;
    stand_in.busy = true;
    aj_array_release(view);
    assert_int_equal(stand_in.allocations, allocations);
}

static void an_allocation_waits_for_memory_that_was_dropped(void)
{
    job j = {0};
    drop_shared_memory_while_busy();
    assert_ok(take_most_memory(&j.x));
    close_job(&j);
}

static void each_wait_frees_memory_that_was_dropped(void)
{
    job j = {0};
    assert_ok(aj_stream_create(gpu(0), 0, &j.stream));
    assert_ok(aj_event_create(gpu(0), 0, &j.event));
    long allocations = stand_in.allocations;
    for (int for_event = 0; for_event < 2; for_event++) {
        drop_shared_memory_while_busy();
        stand_in.busy = false;
        assert_ok(for_event ? aj_event_synchronize(j.event) : aj_stream_synchronize(j.stream));
        assert_int_equal(stand_in.allocations, allocations);
    }
    close_job(&j);
}

static void a_loan_to_an_unnamed_stream_ends_with_a_wait(void)
{
    job j = {0};
    struct DLManagedTensorVersioned *tensor = NULL;
    assert_ok(open_job(&j, gpu(0), gpu(0)));
    assert_ok(aj_array_to_dlpack(j.x, NULL, &tensor));
    assert_ok(record_launch(&j, gpu(0)));
    assert_int_equal(stand_in.host_follows, 0);
    assert_ok(aj_array_from_dlpack(tensor, NULL, 0, &j.copy));
    aj_array_release(j.copy);
    j.copy = NULL;
    assert_int_equal(stand_in.host_follows, stand_in.launches);
    close_job(&j);
}

/* ----------------------------------------------------------------------------------- graphs */

/* Each launch resets `out` from `copy`, adds to it, and takes the gradient of its square. */
static void capture_training_step(job *j, aj_array *loss)
{
    aj_launch_config config = {.size = sizeof config, .dim = {1}};
    assert_ok(aj_array_create(gpu(0), "f32", 1, &(int64_t){1}, 0, &j->copy));
    assert_ok(aj_capture_begin());
    assert_ok(aj_array_copy(j->out, j->copy));
    assert_ok(record_launch(j, gpu(0)));
    assert_ok(aj_tape_begin(j->tape));
    assert_ok(
        aj_launch(j->kernel, &config, (aj_arg[]){aj_arg_array(j->out), aj_arg_array(loss)}, 2));
    assert_ok(aj_tape_end(j->tape));
    assert_ok(aj_tape_backward(j->tape, &(aj_seed){.array = loss}, 1));
    assert_ok(aj_capture_end(&j->graph));
}

static void a_graph_pauses_only_once_a_launch_has_seeds(void)
{
    job j = {0};
    aj_array *loss = NULL;
    assert_ok(open_job(&j, gpu(0), gpu(0)));
    assert_ok(aj_array_create(gpu(0), "f32", 1, &(int64_t){1}, AJ_REQUIRES_GRAD, &loss));
    capture_training_step(&j, loss);
    assert_ok(aj_graph_launch(j.graph));
    long handles = stand_in.handles;
    long waited_for = stand_in.host_follows;
    long before = stand_in.launches;
    for (int i = 0; i < 2; i++)
        assert_ok(aj_graph_launch(j.graph));
    long each = (stand_in.launches - before) / 2;
    assert_int_equal(stand_in.host_follows, waited_for);
    assert_int_equal(stand_in.handles, handles);

    assert_ok(aj_array_fill(j.out->grad, &(float){1}, sizeof(float)));
    before = stand_in.launches;
    assert_ok(aj_graph_launch(j.graph));
    assert_int_equal(stand_in.handles, handles + 1);
    assert_int_equal(stand_in.launches - before, each + 1);
    aj_array_release(loss);
    close_job(&j);
}

int main(void)
{
    if (in_child(look_for_nvrtc))
        return 0;
    const struct CMUnitTest tests[] = {
        CHILD_TEST(a_free_waits_for_every_stream),
        CHILD_TEST(the_current_stream_belongs_to_its_thread),
        CHILD_TEST(an_event_in_a_capture_loses_its_time),
        CHILD_TEST(a_copy_between_gpus_follows_the_streams_of_both),
        CHILD_TEST(pinned_memory_passes_from_one_gpu_to_another),
        CHILD_TEST(fills_and_backward_wait_for_nothing),
        CHILD_TEST(an_allocation_waits_for_memory_that_was_dropped),
        CHILD_TEST(each_wait_frees_memory_that_was_dropped),
        CHILD_TEST(a_loan_to_an_unnamed_stream_ends_with_a_wait),
        CHILD_TEST(a_graph_pauses_only_once_a_launch_has_seeds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
