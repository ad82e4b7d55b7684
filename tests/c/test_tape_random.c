/* Random sequences of launches, copies, fills and edits over views that overlap, held against dual
 * numbers. Every way of giving arrays gradients, or not, must lead to the same derivative. */
#include "tests/c/helpers/tape.h"

enum {
    PROGRAMS = 500,
    STEPS = 12,
    BUFFERS = 3,
    CELLS = 8,
    WIDTH = 2, /* of each view */
    INPUTS = WIDTH
};

typedef struct {
    double value;
    double slope[INPUTS];
} dual;

typedef struct {
    aj_array *array;
    dual *cells[WIDTH];
    size_t buffer;
} view;

typedef enum {
    SINE,
    ADD,
    COPY,
    FILL,
    UPLOAD,
    EDIT,
    LOOK,
    ACTIONS
} action;

static aj_array *buffers[BUFFERS];
static dual model[BUFFERS][CELLS];
static uint32_t random_state;

static int draw(int limit)
{
    random_state = random_state * 1664525U + 1013904223U;
    return (int)((random_state >> 8) % (uint32_t)limit);
}

static view draw_view(void)
{
    view made = {.buffer = (size_t)draw(BUFFERS)};
    int first = draw(CELLS);
    int second = (first + 1 + draw(CELLS - 1)) % CELLS;
    made.cells[0] = &model[made.buffer][first];
    made.cells[1] = &model[made.buffer][second];
    made.array = slice_of(buffers[made.buffer], first, WIDTH, second - first);
    if (!draw(8) && info_of(made.array).flags) /* still on the path, through the other views */
        assert_ok(aj_array_set_grad(made.array, NULL));
    return made;
}

static bool races(const view *to, const view *from)
{
    return to->cells[0] == from->cells[1] || to->cells[1] == from->cells[0];
}

static void combine(action what, const view *to, const view *from)
{
    if (races(to, from))
        what = COPY;
    if (what == COPY)
        assert_ok(aj_array_copy(to->array, from->array));
    else
        apply(what == SINE ? "sine" : "add_into", from->array, to->array);

    const dual old[WIDTH] = {*from->cells[0], *from->cells[1]};
    for (int i = 0; i < WIDTH; i++) {
        dual *cell = to->cells[i];
        double keep = what == ADD;
        double factor = what == SINE ? cos(old[i].value) : 1;
        cell->value = keep * cell->value + (what == SINE ? sin(old[i].value) : old[i].value);
        for (int input = 0; input < INPUTS; input++)
            cell->slope[input] = keep * cell->slope[input] + factor * old[i].slope[input];
    }
}

static void set_constants(action what, const view *to)
{
    const float value = 0.3F + (float)draw(1 << 20) / (float)(1 << 20);
    aj_array_info info = info_of(to->array);
    int changed = WIDTH;
    if (what == FILL) {
        fill(to->array, value);
    } else if (what == UPLOAD || info.device != aj_device_at(0)) {
        assert_ok(aj_array_write(to->array, (float[]){value, value}, WIDTH * sizeof value));
    } else {
        changed = what == EDIT;
        assert_ok(aj_array_map(to->array));
        if (changed)
            *(float *)info.data = value;
        aj_array_unmap(to->array);
    }
    for (int i = 0; i < changed; i++)
        *to->cells[i] = (dual){.value = value};
}

static void run_program(aj_device *device, const view *start)
{
    for (size_t i = 0; i < BUFFERS; i++)
        buffers[i] = zeros_of(device, "f32", CELLS, draw(2) ? AJ_REQUIRES_GRAD : 0);
    memset(model, 0, sizeof model);
    record();
    for (int step = 0; step < STEPS; step++) {
        action what = (action)(draw(2) ? draw(FILL) : draw(ACTIONS));
        view to = draw_view();
        view from = step % 3 ? draw_view() : *start;
        if (what < FILL)
            combine(what, &to, &from);
        else
            set_constants(what, &to);
    }
}

static void check_program(aj_device *device, uint32_t number)
{
    random_state = number * 2654435761U;
    dual inputs[INPUTS] = {{0.5, {1, 0}}, {1.25, {0, 1}}};
    view start = {.array = input(device, 0.5F, 1.25F), .cells = {&inputs[0], &inputs[1]}};
    run_program(device, &start);

    aj_array *sum = blank(device, CELLS);
    double expected[INPUTS] = {0};
    for (size_t i = 0; i < BUFFERS; i++) {
        apply("add_into", buffers[i], sum);
        for (int cell = 0; cell < CELLS * INPUTS; cell++)
            expected[cell % INPUTS] += model[i][cell / INPUTS].slope[cell % INPUTS];
    }
    for (int pass = 1; pass <= 2; pass++) {
        float got[INPUTS];
        assert_ok(backward_of_sum(sum));
        assert_ok(aj_array_read(grad_of(start.array), got, sizeof got));
        for (int i = 0; i < INPUTS; i++) {
            if (!(fabs(got[i] - pass * expected[i]) < 1e-4))
                fail_msg("program %u, pass %d: %g, not %g", number, pass, got[i],
                         pass * expected[i]);
        }
    }
    finish();
}

static void test_random_programs(void **state)
{
    for (uint32_t number = 0; number < PROGRAMS; number++)
        check_program(*state, number);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_random_programs)};
    assert_ok(aj_module_create("tape.aj", tape_source, &module));
    assert_ok(aj_module_set_option(module, "interpret", true));
    assert_ok(aj_module_set_option(module, "check_cuda", 0));
    int failures = run_on_devices(tests);
    aj_module_release(module);
    return failures;
}
