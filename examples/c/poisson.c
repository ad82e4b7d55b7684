/* Solves for the temperature of a heated plate whose edge is kept at zero, and differentiates its
 * sum of squares by the conductivity of each cell. Usage: poisson [DEVICE] */
#include <adjit.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define STEP 1e-4
#define TOLERANCE 1e-6

enum {
    SIDE = 32,
    CELLS = SIDE * SIDE,
    TRIPLETS = 8 * CELLS,
    PROBED = 3 * SIDE + 10
};

/* A cell has two triplets for each neighbour. Assembly leaves out one whose column is -1. */
static const char source[] =
    "kernel list_triplets(side: i32, k: f64[], rows: i32[], columns: i32[], values: f64[]) {\n"
    "    let cell = tid()\n"
    "    static for n in 0..4 {\n"
    "        let i = cell / side + (1, -1, 0, 0)[n]\n"
    "        let j = cell % side + (0, 0, 1, -1)[n]\n"
    "        let other = i * side + j if 0 <= i < side and 0 <= j < side else -1\n"
    "        let face = 0.5 * (k[cell] + k[other]) if other >= 0 else 2 * k[cell]\n"
    "        let at = 8 * cell + 2 * n\n"
    "        rows[at], columns[at], values[at] = cell, cell, face\n"
    "        rows[at + 1], columns[at + 1], values[at + 1] = cell, other, -face\n"
    "    }\n"
    "}\n";

static void check(aj_status status)
{
    if (status != AJ_OK) {
        fprintf(stderr, "%s\n", aj_last_error());
        exit(EXIT_FAILURE);
    }
}

static aj_array *make_array(aj_device *device, const char *type, int64_t length, uint32_t flags)
{
    aj_array *array;
    check(aj_array_create(device, type, 1, &length, flags, &array));
    return array;
}

static void assemble(aj_kernel *kernel, aj_device *device, aj_array *conductivity,
                     aj_sparse *matrix)
{
    aj_triplets triplets = {.size = sizeof triplets,
                            .rows = make_array(device, "i32", TRIPLETS, 0),
                            .columns = make_array(device, "i32", TRIPLETS, 0),
                            .values = make_array(device, "f64", TRIPLETS, 0)};
    aj_arg args[] = {aj_arg_int(SIDE), aj_arg_array(conductivity), aj_arg_array(triplets.rows),
                     aj_arg_array(triplets.columns), aj_arg_array(triplets.values)};
    aj_launch_config config = {.size = sizeof config, .dim = {CELLS}};
    check(aj_launch(kernel, &config, args, sizeof args / sizeof *args));
    check(aj_sparse_create(device, "f64", CELLS, CELLS, matrix));
    check(aj_sparse_assemble(matrix, &triplets));
    aj_array_release(triplets.rows);
    aj_array_release(triplets.columns);
    aj_array_release(triplets.values);
}

/* Returns the loss, and writes its gradient. */
static double evaluate(aj_kernel *kernel, aj_device *device, const double *k, double *gradient)
{
    aj_array *conductivity = make_array(device, "f64", CELLS, AJ_REQUIRES_GRAD);
    aj_array *heating = make_array(device, "f64", CELLS, 0);
    aj_array *temperature = make_array(device, "f64", CELLS, 0);
    aj_array *squares = make_array(device, "f64", 1, AJ_REQUIRES_GRAD);
    check(aj_array_write(conductivity, k, CELLS * sizeof *k));
    check(aj_array_fill(heating, &(double){1.0 / CELLS}, sizeof(double)));

    aj_tape *tape;
    aj_sparse matrix;
    aj_solve_info info = {.size = sizeof info};
    check(aj_tape_create(&tape));
    check(aj_tape_begin(tape));
    assemble(kernel, device, conductivity, &matrix);
    check(aj_solve(&(aj_operator){.sparse = &matrix}, heating, temperature, NULL, &info));
    check(aj_array_inner(squares, temperature, temperature));
    check(aj_tape_end(tape));
    check(aj_tape_backward(tape, &(aj_seed){.array = squares}, 1));

    double loss;
    aj_array *slopes;
    check(aj_array_read(squares, &loss, sizeof loss));
    check(aj_array_get_grad(conductivity, &slopes));
    check(aj_array_read(slopes, gradient, CELLS * sizeof *gradient));
    printf("loss %.10f after %d iterations, with a residual of %.1e\n", loss, (int)info.iterations,
           info.residual);

    aj_tape_release(tape);
    aj_sparse_release(&matrix);
    aj_array_release(slopes);
    aj_array_release(squares);
    aj_array_release(temperature);
    aj_array_release(heating);
    aj_array_release(conductivity);
    return loss;
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        fprintf(stderr, "usage: poisson [DEVICE]\n");
        return EXIT_FAILURE;
    }
    aj_device *device;
    aj_module *module;
    aj_kernel *kernel;
    check(aj_device_get(argc == 2 ? argv[1] : NULL, &device));
    check(aj_module_create("poisson", source, &module));
    check(aj_module_get_kernel(module, "list_triplets", &kernel));

    static double k[CELLS];
    static double gradient[CELLS];
    for (int cell = 0; cell < CELLS; cell++)
        k[cell] = 2 + sin(cell);
    evaluate(kernel, device, k, gradient);
    double slope = gradient[PROBED];

    k[PROBED] += STEP;
    double above = evaluate(kernel, device, k, gradient);
    k[PROBED] -= 2 * STEP;
    double difference = (above - evaluate(kernel, device, k, gradient)) / (2 * STEP);
    printf("by cell %d on %s: %.8e from the tape, %.8e by differences\n", PROBED,
           aj_device_name(device), slope, difference);

    aj_kernel_release(kernel);
    aj_module_release(module);
    return fabs(slope - difference) < TOLERANCE * fabs(difference) ? EXIT_SUCCESS : EXIT_FAILURE;
}
