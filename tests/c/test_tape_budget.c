/* Random programs over views that overlap and arrays that come and go. With a budget, each must
 * give the gradients that it gives without one, and never hold more. */
#include "tests/c/helpers/tape.h"

enum {
    PROGRAMS = 150,
    STEPS = 60,
    BUFFERS = 3,
    CELLS = 8,
    PASSES = 3
};

typedef enum {
    SINE,
    ADD,
    MULTIPLY,
    IN_PLACE,
    LOOP,
    COPY,
    RENEW,
    FILL,
    LOOK,
    UPLOAD, /* this and the rest give values that the tape has to keep */
    EDIT,
    ACTIONS
} action;

typedef struct {
    uint64_t named; /* if backward refused the budget */
    uint64_t peak;
    uint64_t recomputed;
    float gradients[PASSES][CELLS];
} outcome;

static aj_array *buffers[BUFFERS];
static uint32_t random_state;

static int draw(int limit)
{
    random_state = random_state * 1664525U + 1013904223U;
    return (int)((random_state >> 8) % (uint32_t)limit);
}

static aj_array *make_buffer(aj_device *device)
{
    const int64_t cells = CELLS;
    aj_array *made = NULL;
    assert_ok(aj_array_create(device, "f32", 1, &cells, draw(2) ? AJ_REQUIRES_GRAD : 0, &made));
    if (draw(2))
        fill(made, 0.25F);
    return made;
}

static aj_array *draw_view(aj_array *whole, int width)
{
    if (width == CELLS && draw(2))
        return whole;
    int step = 2 * width <= CELLS && draw(2) ? 2 : 1;
    int first = draw(CELLS - step * (width - 1));
    if (!draw(4))
        return slice_of(whole, first + step * (width - 1), width, -step);
    return slice_of(whole, first, width, step);
}

static void loop_in_place(aj_array *values, int width)
{
    const int32_t trips[CELLS] = {1, 0, 2, 1, 0, 2, 1, 1};
    aj_array *times = zeros_of(info_of(values).device, "i32", width, 0);
    assert_ok(aj_array_write(times, trips, (size_t)width * sizeof *trips));
    apply("sine", values, values);
    assert_ok(launch_1d(module, "square_often", width, ARGS(A(values), A(times))));
}

static void use_from_outside(action what, aj_array *array)
{
    const float values[CELLS] = {0.1F, 0.2F, 0.3F, 0.4F, 0.5F, 0.6F, 0.7F, 0.8F};
    aj_array_info info = info_of(array);
    if (what == UPLOAD) {
        assert_ok(aj_array_write(array, values, (size_t)info.shape[0] * sizeof *values));
        return;
    }
    assert_ok(aj_array_map(array));
    if (what == EDIT && info.device == aj_device_at(0))
        *(float *)info.data = 0.123F;
    aj_array_unmap(array);
}

static void take_step(action what, aj_array *start)
{
    int target = draw(BUFFERS);
    int width = draw(2) ? CELLS : 1 + draw(CELLS);
    aj_array *old = buffers[target];
    if (what == RENEW)
        buffers[target] = make_buffer(info_of(hold(old)).device);
    aj_array *to = draw_view(buffers[target], width);
    aj_array *from = draw_view(buffers[(target + 1 + draw(BUFFERS - 1)) % BUFFERS], width);

    if (what == SINE || what == RENEW)
        apply("sine", what == SINE ? from : draw_view(old, width), to);
    else if (what == ADD)
        apply("add_into", draw_view(start, width), to);
    else if (what == MULTIPLY)
        assert_ok(
            launch_1d(module, "multiply", width, ARGS(A(from), A(draw_view(start, width)), A(to))));
    else if (what == IN_PLACE)
        apply("sine", to, to);
    else if (what == LOOP)
        loop_in_place(to, width);
    else if (what == COPY)
        assert_ok(aj_array_copy(to, draw_view(buffers[draw(BUFFERS)], width)));
    else if (what == FILL)
        fill(to, 0.5F);
    else
        use_from_outside(what, to);
    release_all();
}

static void record_program(aj_array *start, aj_array *sum, bool replayable)
{
    for (int i = 0; i < BUFFERS; i++) {
        buffers[i] = make_buffer(info_of(start).device);
        apply("sine", start, buffers[i]);
    }
    for (int step = 0; step < STEPS; step++) {
        action what = (action)draw(draw(4) ? UPLOAD : ACTIONS);
        bool maps = what == LOOK || what == EDIT; /* which a replay would leave out */
        take_step(maps && replayable ? SINE : what, start);
        if (!draw(8))
            apply("add_into", buffers[draw(BUFFERS)], sum);
    }
    for (int i = 0; i < BUFFERS; i++) {
        apply("add_into", buffers[i], sum);
        if (draw(2))
            hold(buffers[i]);
        else
            aj_array_release(buffers[i]);
    }
}

/* The last pass follows a replay on other inputs, if the program allows one. */
static void run_passes(outcome *result, aj_array *start, aj_array *sum, bool replayable)
{
    for (int pass = 0; pass < PASSES; pass++) {
        if (pass == PASSES - 1 && replayable) {
            fill(start, 0.75F);
            assert_ok(aj_tape_replay(tape));
        }
        aj_status status = backward_of_sum(sum);
        if (status != AJ_OK) {
            result->named = named_budget(status);
            return;
        }
        assert_ok(aj_array_read(grad_of(start), result->gradients[pass], CELLS * sizeof(float)));
        aj_tape_info info = tape_info();
        result->peak = info.peak_bytes > result->peak ? info.peak_bytes : result->peak;
        result->recomputed += pass ? 0 : info.recomputed_launches;
    }
}

static outcome run_program(aj_device *device, uint32_t number, uint64_t budget)
{
    const float values[CELLS] = {0.9F, -0.8F, 0.7F, 0.6F, -0.5F, 0.4F, 0.3F, 1.0F};
    const int64_t cells = CELLS;
    aj_array *start = NULL;
    aj_array *sum = NULL;
    assert_ok(aj_array_create(device, "f32", 1, &cells, AJ_REQUIRES_GRAD, &start));
    assert_ok(aj_array_create(device, "f32", 1, &cells, AJ_REQUIRES_GRAD, &sum));
    assert_ok(aj_array_write(start, values, sizeof values));

    outcome result = {0};
    random_state = number * 2654435761U;
    record_within(budget);
    record_program(start, sum, number % 2);
    run_passes(&result, hold(start), hold(sum), number % 2);
    finish();
    return result;
}

static void expect_same(uint32_t number, const outcome *got, const outcome *expected)
{
    for (int i = 0; i < PASSES * CELLS; i++) {
        float right = expected->gradients[i / CELLS][i % CELLS];
        float found = got->gradients[i / CELLS][i % CELLS];
        if (!(fabsf(found - right) <= 1e-5F * (1 + fabsf(right))))
            fail_msg("program %u, pass %d: %g, not %g", number, i / CELLS, found, right);
    }
}

static uint32_t setting(const char *name, uint32_t usual)
{
    const char *asked = getenv(name);
    return asked ? (uint32_t)strtoul(asked, NULL, 10) : usual;
}

static void test_a_budget_changes_no_gradient(void **state)
{
    uint32_t first = setting("ADJIT_TEST_FIRST_PROGRAM", 0);
    uint32_t count = setting("ADJIT_TEST_PROGRAMS", PROGRAMS);
    uint64_t recomputed = 0;
    for (uint32_t number = first; number < first + count; number++) {
        outcome expected = run_program(*state, number, AJ_NO_BUDGET);
        uint64_t budget = run_program(*state, number, 0).named;
        budget += number % 5 * (number % 5) * CELLS * sizeof(float);
        outcome got = run_program(*state, number, budget);
        if (got.named || got.peak > budget)
            fail_msg("program %u, with %d bytes, held %d and asked for %d", number, (int)budget,
                     (int)got.peak, (int)got.named);
        expect_same(number, &got, &expected);
        recomputed += got.recomputed;
    }
    assert_true(recomputed > (uint64_t)count * STEPS / 2);
}

static void test_only_an_empty_tape_takes_a_budget(void **state)
{
    aj_array *x = input(*state, 1, 2);
    record();
    assert_fails(aj_tape_set_memory_budget(tape, 64), AJ_ERR_STATE, "not recording");
    apply("square", x, x);
    assert_ok(aj_tape_end(tape));
    assert_fails(aj_tape_set_memory_budget(tape, 64), AJ_ERR_STATE, "reset it first");
    assert_true(tape_info().memory_budget == AJ_NO_BUDGET);
    assert_ok(aj_tape_reset(tape));
    assert_ok(aj_tape_set_memory_budget(tape, 64));
    assert_ok(aj_tape_reset(tape));
    assert_int_equal(tape_info().memory_budget, 64);
    assert_fails(aj_tape_set_memory_budget(NULL, 64), AJ_ERR_ARGUMENT, "NULL");
    finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_budget_changes_no_gradient),
        cmocka_unit_test(test_only_an_empty_tape_takes_a_budget),
    };
    assert_ok(aj_module_create("tape.aj", tape_source, &module));
    assert_ok(aj_module_set_option(module, "interpret", true));
    assert_ok(aj_module_set_option(module, "check_cuda", 0));
    assert_ok(aj_module_set_option(module, "log_pool_bytes", 1 << 16));
    int failures = run_on_devices(tests);
    aj_module_release(module);
    return failures;
}
