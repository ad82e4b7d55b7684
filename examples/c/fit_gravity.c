/* Recovers gravity from where a thousand pendulums end up, by gradient descent through their
 * simulation. Usage: fit_gravity pendulum.aj [DEVICE] */
#include <adjit.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define TRUE_GRAVITY 9.81
#define FIRST_GUESS 3.0f
#define LEARNING_RATE 60.0f
#define TOLERANCE 1e-3

enum {
    PENDULUMS = 1000,
    STEPS = 30
};

static void check(aj_status status)
{
    if (status != AJ_OK) {
        fprintf(stderr, "%s\n", aj_last_error());
        exit(EXIT_FAILURE);
    }
}

static aj_array *make_array(aj_device *device, int64_t length, uint32_t flags)
{
    aj_array *array;
    check(aj_array_create(device, "f32", 1, &length, flags, &array));
    return array;
}

static void launch(aj_module *module, const char *name, const aj_arg *args, size_t count)
{
    aj_kernel *kernel;
    aj_launch_config config = {.size = sizeof config, .dim = {PENDULUMS}};
    check(aj_module_get_kernel(module, name, &kernel));
    check(aj_launch(kernel, &config, args, count));
    aj_kernel_release(kernel);
}

/* Returns the loss at `guess`, and sets `slope` to its derivative. */
static float evaluate(aj_module *module, aj_device *device, aj_array *seen, float guess,
                      float *slope)
{
    aj_array *gravity = make_array(device, 1, AJ_REQUIRES_GRAD);
    aj_array *loss = make_array(device, 1, AJ_REQUIRES_GRAD);
    check(aj_array_write(gravity, &guess, sizeof guess));

    aj_tape *tape;
    aj_arg args[] = {aj_arg_array(gravity), aj_arg_array(seen), aj_arg_array(loss)};
    check(aj_tape_create(&tape));
    check(aj_tape_begin(tape));
    launch(module, "misfit", args, 3);
    check(aj_tape_end(tape));
    check(aj_tape_backward(tape, &(aj_seed){.array = loss}, 1));

    float value;
    aj_array *gradient;
    check(aj_array_read(loss, &value, sizeof value));
    check(aj_array_get_grad(gravity, &gradient));
    check(aj_array_read(gradient, slope, sizeof *slope));

    aj_tape_release(tape);
    aj_array_release(gradient);
    aj_array_release(loss);
    aj_array_release(gravity);
    return value;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: fit_gravity pendulum.aj [DEVICE]\n");
        return EXIT_FAILURE;
    }
    aj_module *module;
    aj_device *device;
    check(aj_module_load(argv[1], &module));
    check(aj_device_get(argc == 3 ? argv[2] : NULL, &device));

    aj_array *seen = make_array(device, PENDULUMS, 0);
    launch(module, "observe", (aj_arg[]){aj_arg_float(TRUE_GRAVITY), aj_arg_array(seen)}, 2);

    float guess = FIRST_GUESS;
    for (int step = 0; step < STEPS; step++) {
        float slope;
        float loss = evaluate(module, device, seen, guess, &slope);
        if (step % 3 == 0)
            printf("step %2d  gravity %.4f  loss %.2e\n", step, guess, loss);
        guess -= LEARNING_RATE * slope;
    }
    printf("fitted gravity %.4f on %s (the truth is %.2f)\n", guess, aj_device_name(device),
           TRUE_GRAVITY);

    aj_array_release(seen);
    aj_module_release(module);
    return fabs(guess - TRUE_GRAVITY) < TOLERANCE ? EXIT_SUCCESS : EXIT_FAILURE;
}
