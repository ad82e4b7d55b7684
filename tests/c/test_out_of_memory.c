/* Fails each allocation of a whole gradient in turn: always a clear error or the right answer, and
 * never a leak. This file's heap functions take the place of the library's. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/device/cpu/level.h"
#include "support/memory.h"
#include "tests/c/helpers/unit.h"

static _Atomic long live_blocks;
static _Atomic long until_failure = -1;

static bool is_to_fail(void)
{
    if (until_failure-- != 0)
        return false;
    set_error(NULL, "out of host memory");
    return true;
}

void *mem_alloc(size_t bytes)
{
    if (is_to_fail())
        return NULL;
    live_blocks++;
    return calloc(1, bytes + 1);
}

void *mem_resize(void *memory, size_t bytes)
{
    if (is_to_fail())
        return NULL;
    live_blocks += !memory;
    return realloc(memory, bytes + 1);
}

char *mem_strdup(const char *text)
{
    char *copy = mem_alloc(strlen(text) + 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

void mem_free(void *memory)
{
    live_blocks -= memory != NULL;
    free(memory);
}

typedef enum {
    INTERPRETED,
    COMPILED,
    BUNDLED,
    BUDGETED, /* these two are interpreted too */
    SECOND_ORDER
} route;

enum {
    BUDGET_BYTES = 40
};

static const char SOURCE[] = "kernel square(s: T[]) { s[tid()] *= s[tid()] }";
static char bundle_path[] = "/tmp/adjit-bundle-XXXXXX";

typedef struct {
    route how;
    aj_module *module;
    aj_kernel *kernel;
    aj_tape *tape;
    aj_graph *graph;
    aj_array *x;
    aj_array *dropped;
    aj_array *state;
    aj_array *loss;
    aj_array *grad;
    float result[2];
} job;

static aj_status record(job *work, aj_device *cpu)
{
    const int64_t two = 2;
    const int64_t one = 1;
    TRY(aj_array_create(cpu, "f32", 1, &two, AJ_REQUIRES_GRAD, &work->x));
    TRY(aj_array_write(work->x, (float[]){1, 2}, sizeof work->result));
    TRY(aj_tape_create(&work->tape));
    if (work->how == BUDGETED)
        TRY(aj_tape_set_memory_budget(work->tape, BUDGET_BYTES));
    TRY(aj_tape_begin(work->tape));
    TRY(aj_array_create(cpu, "f32", 1, &two, 0, &work->dropped));
    TRY(aj_array_copy(work->dropped, work->x));
    TRY(aj_array_create(cpu, "f32", 1, &two, 0, &work->state));
    TRY(aj_array_view(work->state, NULL, sizeof(float), 1, &one, NULL, &work->loss));
    TRY(aj_array_copy(work->state, work->dropped));
    aj_array_release(work->dropped);
    work->dropped = NULL;

    aj_launch_config config = {.size = sizeof config, .dim = {2}};
    aj_arg args[] = {aj_arg_array(work->state)};
    TRY(aj_launch(work->kernel, &config, args, 1));
    TRY(aj_launch(work->kernel, &config, args, 1));
    TRY(aj_array_map(work->state));
    aj_array_unmap(work->state);
    return aj_tape_end(work->tape);
}

static aj_status square_twice(void *context, aj_array **loss)
{
    const job *work = context;
    aj_launch_config config = {.size = sizeof config, .dim = {2}};
    aj_arg args[] = {aj_arg_array(work->state)};
    *loss = work->loss;
    TRY(aj_launch(work->kernel, &config, args, 1));
    return aj_launch(work->kernel, &config, args, 1);
}

static aj_status differentiate_twice(job *work)
{
    TRY(aj_array_copy(work->state, work->x));
    TRY(aj_hessian_product(square_twice, work, &work->state, &work->x, 1, &work->grad));
    return aj_array_read(work->grad, work->result, sizeof work->result);
}

static aj_status run_in_graph(job *work, const aj_seed *seed)
{
    TRY(aj_capture_begin());
    TRY(aj_tape_replay(work->tape));
    TRY(aj_tape_backward(work->tape, seed, 1));
    TRY(aj_capture_end(&work->graph));
    return aj_graph_launch(work->graph);
}

static aj_status differentiate(job *work)
{
    aj_device *cpu = NULL;
    TRY(aj_device_get("cpu", &cpu));
    if (work->how == BUNDLED)
        TRY(aj_module_load(bundle_path, &work->module));
    else
        TRY(aj_module_create("m.aj", SOURCE, &work->module));
    TRY(aj_module_set_option(work->module, "interpret",
                             work->how != COMPILED && work->how != BUNDLED));
    TRY(aj_module_get_kernel(work->module, "square", &work->kernel));
    TRY(record(work, cpu));
    if (work->how == SECOND_ORDER)
        return differentiate_twice(work);

    aj_seed seed = {work->loss, NULL};
    TRY(aj_tape_backward(work->tape, &seed, 1));
    TRY(aj_tape_replay(work->tape));
    TRY(aj_tape_backward(work->tape, &seed, 1));
    TRY(work->how == BUDGETED ? aj_tape_backward(work->tape, &seed, 1) : run_in_graph(work, &seed));
    TRY(aj_array_get_grad(work->x, &work->grad));
    return aj_array_read(work->grad, work->result, sizeof work->result);
}

/* Returns whether an allocation failed. */
static bool run_failing(long allocation, route how)
{
    job work = {.how = how};
    until_failure = allocation;
    aj_status status = differentiate(&work);
    bool failed = until_failure < 0;
    until_failure = -1;
    if (status == AJ_OK)
        assert_true(work.result[0] == 0 && work.result[1] == 96);
    else if (status != AJ_ERR_MEMORY || !strstr(aj_last_error(), "memory"))
        fail_msg("allocation %ld: status %d: %s", allocation, status, aj_last_error());

    if (aj_is_capturing())
        assert_ok(aj_capture_end(NULL));
    aj_graph_release(work.graph);
    aj_tape_release(work.tape);
    aj_array_release(work.x);
    aj_array_release(work.dropped);
    aj_array_release(work.state);
    aj_array_release(work.loss);
    aj_array_release(work.grad);
    aj_kernel_release(work.kernel);
    aj_module_release(work.module);
    return failed;
}

static void fail_each_allocation(route how)
{
    const long fewest_expected = 50;
    run_failing(-1, how); /* makes what lives as long as the process */
    long before = live_blocks;
    long allocation = 0;
    for (; run_failing(allocation, how); allocation++) {
        if (live_blocks != before)
            fail_msg("failing allocation %ld leaks %ld blocks", allocation, live_blocks - before);
    }
    assert_true(allocation > fewest_expected);
}

static void test_interpreted(void **state)
{
    (void)state;
    fail_each_allocation(INTERPRETED);
}

static void test_budgeted(void **state)
{
    (void)state;
    fail_each_allocation(BUDGETED);
}

static void test_compiled(void **state)
{
    (void)state;
    fail_each_allocation(COMPILED);
}

static aj_status save_bundle(long failing_allocation)
{
    aj_module *module = NULL;
    aj_kernel *kernel = NULL;
    until_failure = failing_allocation;
    aj_status status =
        aj_module_create("m.aj", "kernel square(s: f32[]) { s[tid()] *= s[tid()] }", &module);
    if (status == AJ_OK)
        status = aj_module_get_kernel(module, "square", &kernel);
    if (status == AJ_OK)
        status = aj_bundle_save(bundle_path, cpu_levels[0].name, &kernel, 1);
    aj_kernel_release(kernel);
    aj_module_release(module);
    return status;
}

/* Saving allocates too often for each to fail in turn. */
static void test_bundled(void **state)
{
    (void)state;
    assert_int_equal(close(mkstemp(bundle_path)), 0);
    assert_ok(save_bundle(-1));
    long allocations = -1 - until_failure;
    long before = live_blocks;
    for (long allocation = 0; allocation < allocations; allocation += 1 + allocation / 16) {
        aj_status status = save_bundle(allocation);
        assert_true(status == AJ_OK || status == AJ_ERR_MEMORY);
        assert_int_equal(live_blocks, before);
    }
    fail_each_allocation(BUNDLED);
    assert_int_equal(unlink(bundle_path), 0);
}

static void test_second_order(void **state)
{
    (void)state;
    fail_each_allocation(SECOND_ORDER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_interpreted),  cmocka_unit_test(test_compiled),
        cmocka_unit_test(test_second_order), cmocka_unit_test(test_budgeted),
        cmocka_unit_test(test_bundled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
