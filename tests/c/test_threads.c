/* Several threads that compile, launch and tape at once, and a process that forks meanwhile. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/c/helpers/api.h"

enum {
    THREADS = 4,
    ROUNDS = 50,
    FORKS = 5,
    CHILD_SECONDS = 60
};

static const char source[] = "kernel weigh(s: f32[], w: f32[]) { s[tid()] *= s[tid()] * w[0] }";

typedef struct {
    aj_kernel *kernel;
    aj_array *weight; /* every thread's tape needs it */
    aj_array *state;
    aj_array *grad;
    aj_tape *tape;
    bool right;
} worker;

static aj_status differentiate(worker *self, float *gradient)
{
    aj_launch_config config = {.size = sizeof config, .dim = {1}};
    aj_arg args[] = {aj_arg_array(self->state), aj_arg_array(self->weight)};
    TRY(aj_tape_reset(self->tape));
    TRY(aj_array_fill(self->state, &(float){1}, sizeof(float)));
    TRY(aj_tape_begin(self->tape));
    TRY(aj_launch(self->kernel, &config, args, 2));
    TRY(aj_launch(self->kernel, &config, args, 2));
    TRY(aj_tape_end(self->tape));
    TRY(aj_tape_backward(self->tape, &(aj_seed){self->state, NULL}, 1));
    return aj_array_read(self->grad, gradient, sizeof *gradient);
}

/* The state becomes w^3 s^4, with w = 2. */
static void *work(void *context)
{
    worker *self = context;
    self->right = true;
    for (int round = 0; round < ROUNDS && self->right; round++) {
        float gradient = 0;
        self->right = differentiate(self, &gradient) == AJ_OK && gradient == 32;
    }
    return NULL;
}

static void hire(worker *workers, size_t count, aj_device *device)
{
    aj_module *module = NULL;
    assert_ok(aj_module_create("threads.aj", source, &module));
    aj_array *weight = floats_of(device, 0, FLOATS(2));
    for (worker *each = workers; each < workers + count; each++) {
        *each = (worker){.weight = weight, .state = zeros_of(device, "f32", 1, AJ_REQUIRES_GRAD)};
        each->grad = grad_of(each->state);
        assert_ok(aj_module_get_kernel(module, "weigh", &each->kernel));
        assert_ok(aj_tape_create(&each->tape));
    }
    aj_module_release(module);
}

static void dismiss(worker *workers, size_t count)
{
    for (worker *each = workers; each < workers + count; each++) {
        aj_tape_release(each->tape);
        aj_kernel_release(each->kernel);
    }
    release_all();
}

static void test_threads_share_a_cold_kernel_and_an_array(void **state)
{
    worker workers[THREADS];
    pthread_t threads[THREADS];
    hire(workers, THREADS, *state);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    for (int round = 0; round < ROUNDS; round++) {
        assert_ok(aj_array_map(workers[0].weight));
        aj_array_unmap(workers[0].weight);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        assert_true(workers[i].right);
    dismiss(workers, THREADS);
}

static void test_a_child_differentiates_after_a_fork(void **state)
{
    if (*state != aj_device_at(0))
        skip();
    worker workers[2];
    hire(workers, 2, *state);
    work(&workers[0]);
    for (int i = 0; i < FORKS; i++) {
        pthread_t busy;
        assert_int_equal(pthread_create(&busy, NULL, work, &workers[0]), 0);
        pid_t child = fork();
        if (!child) {
            alarm(CHILD_SECONDS);
            work(&workers[1]);
            _exit(!workers[1].right);
        }
        int status = -1;
        assert_int_equal(waitpid(child, &status, 0), child);
        pthread_join(busy, NULL);
        assert_int_equal(status, 0);
        assert_true(workers[0].right);
    }
    dismiss(workers, 2);
}

static void count_deletion(void *deletions)
{
    ++*(int *)deletions;
}

static void *begin_everything(void *job)
{
    worker *self = job;
    self->right = aj_capture_begin() == AJ_OK && aj_array_fill(self->state, NULL, 0) == AJ_OK &&
                  aj_forward_begin() == AJ_OK && aj_tape_begin(self->tape) == AJ_OK;
    return NULL;
}

static void test_a_thread_that_exits_ends_what_it_began(void **state)
{
    (void)state;
    float value = 1;
    int deletions = 0;
    aj_array_info info = {sizeof info,    .device = aj_device_at(0),
                          .dtype = "f32", .data = &value,
                          .ndim = 1,      .shape = {1}};
    worker self = {0};
    assert_ok(aj_array_wrap(&info, count_deletion, &deletions, &self.state));
    assert_ok(aj_tape_create(&self.tape));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, begin_everything, &self), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_true(self.right);

    assert_ok(aj_tape_reset(self.tape));
    aj_tape_release(self.tape);
    aj_array_release(self.state);
    assert_int_equal(deletions, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_threads_share_a_cold_kernel_and_an_array),
        cmocka_unit_test(test_a_child_differentiates_after_a_fork),
        cmocka_unit_test(test_a_thread_that_exits_ends_what_it_began),
    };
    return run_on_devices(tests);
}
