/* Fits a cubic to each of a thousand sampled curves, with a block of threads and a few tiles for
 * each. Usage: fit_curves least_squares.aj [DEVICE] */
#include <adjit.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define TOLERANCE 1e-9

enum {
    CURVES = 1000,
    TERMS = 4,
    SAMPLES = 64,
    THREADS = 32
};

static double times[SAMPLES];
static double samples[CURVES][SAMPLES];
static double fitted[CURVES][TERMS];

static void check(aj_status status)
{
    if (status != AJ_OK) {
        fprintf(stderr, "%s\n", aj_last_error());
        exit(EXIT_FAILURE);
    }
}

static double true_coefficient(int curve, int term)
{
    return sin(curve + 2.0 * term);
}

static void sample_curves(void)
{
    for (int i = 0; i < SAMPLES; i++) {
        times[i] = 2.0 * i / SAMPLES - 1;
        for (int curve = 0; curve < CURVES; curve++) {
            for (int term = 0; term < TERMS; term++)
                samples[curve][i] += true_coefficient(curve, term) * pow(times[i], term);
        }
    }
}

static void fit(aj_kernel *kernel, aj_device *device)
{
    aj_array *t, *y, *coefficients;
    check(aj_array_create(device, "f64", 1, (int64_t[]){SAMPLES}, 0, &t));
    check(aj_array_create(device, "f64", 2, (int64_t[]){CURVES, SAMPLES}, 0, &y));
    check(aj_array_create(device, "f64", 2, (int64_t[]){CURVES, TERMS}, 0, &coefficients));
    check(aj_array_write(t, times, sizeof times));
    check(aj_array_write(y, samples, sizeof samples));

    aj_launch_config config = {
        .size = sizeof config, .flags = AJ_LAUNCH_TILED, .dim = {CURVES}, .block_dim = THREADS};
    aj_arg args[] = {aj_arg_array(t), aj_arg_array(y), aj_arg_array(coefficients)};
    check(aj_launch(kernel, &config, args, 3));
    check(aj_array_read(coefficients, fitted, sizeof fitted));

    aj_array_release(coefficients);
    aj_array_release(y);
    aj_array_release(t);
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: fit_curves least_squares.aj [DEVICE]\n");
        return EXIT_FAILURE;
    }
    aj_module *module;
    aj_kernel *kernel;
    aj_device *device;
    check(aj_module_load(argv[1], &module));
    check(aj_module_get_kernel(module, "fit", &kernel));
    check(aj_device_get(argc == 3 ? argv[2] : NULL, &device));

    sample_curves();
    fit(kernel, device);
    double error = 0;
    for (int curve = 0; curve < CURVES; curve++) {
        for (int term = 0; term < TERMS; term++)
            error = hypot(error, fitted[curve][term] - true_coefficient(curve, term));
    }
    printf("fitted %d curves on %s, with an error of %.1e\n", CURVES, aj_device_name(device),
           error);

    aj_kernel_release(kernel);
    aj_module_release(module);
    return error < TOLERANCE ? EXIT_SUCCESS : EXIT_FAILURE;
}
