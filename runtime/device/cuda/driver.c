#include "runtime/device/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "support/arena.h"

enum {
    OLDEST_DRIVER = 12000,
    REASON_BYTES = 512
};

static const char DRIVER_LIBRARY[] = "libcuda.so.1";

/* Errors that the context never recovers from. */
static const cu_result STICKY_ERRORS[] = {226, 700, 702, 710, 714, 715, 716,
                                          717, 718, 719, 721, 810, 911};

cuda_driver driver;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static char why_missing[REASON_BYTES];
static bool inherited;

static void note_fork(void)
{
    inherited = true;
}

bool driver_is_inherited(void)
{
    return inherited;
}

static bool is_sticky(cu_result result)
{
    for (size_t i = 0; i < COUNT_OF(STICKY_ERRORS); i++)
        if (STICKY_ERRORS[i] == result)
            return true;
    return false;
}

aj_status driver_failure(cu_result result, const char *function)
{
    const char *name = NULL;
    const char *meaning = NULL;
    (void)driver.cuGetErrorName(result, &name);
    (void)driver.cuGetErrorString(result, &meaning);
    return fail(result == CU_OUT_OF_MEMORY ? AJ_ERR_MEMORY : AJ_ERR_DEVICE,
                "the CUDA driver's %s failed with error %u, %s: %s%s", function, result,
                name ? name : "unnamed", meaning ? meaning : "unknown error",
                is_sticky(result) ? "; the GPU cannot be used again until this process restarts"
                                  : "");
}

static aj_status find_functions(void *library)
{
    static const struct {
        const char *symbol;
        size_t offset;
    } functions[] = {
#define FUNCTION(name, suffix, parameters) {#name #suffix, offsetof(cuda_driver, name)},
#include "runtime/device/cuda/driver.def"
#undef FUNCTION
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *address = dlsym(library, functions[i].symbol);
        if (!address)
            return fail(AJ_ERR_NOT_FOUND,
                        "the CUDA driver has no %s; install NVIDIA's driver 525 or later",
                        functions[i].symbol);
        memcpy((char *)&driver + functions[i].offset, (const void *)&address, sizeof address);
    }
    return AJ_OK;
}

static aj_status start(void)
{
    void *library = dlopen(DRIVER_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(AJ_ERR_NOT_FOUND, "NVIDIA's driver is not installed (%s)", dlerror());
    driver.library = library;
    TRY(find_functions(library));

    TRY(DRIVER(cuDriverGetVersion, &driver.version));
    if (driver.version < OLDEST_DRIVER)
        return fail(AJ_ERR_NOT_FOUND,
                    "the driver supports only CUDA %d.%d; install NVIDIA's driver 525 or later",
                    driver.version / 1000, driver.version % 1000 / 10);

    TRY(DRIVER(cuInit, 0));
    if (pthread_atfork(NULL, NULL, note_fork) != 0)
        return fail(AJ_ERR_MEMORY, "out of host memory while starting the CUDA driver");
    return DRIVER(cuDeviceGetCount, &driver.device_count);
}

static void load(void)
{
    if (start() != AJ_OK)
        (void)snprintf(why_missing, sizeof why_missing, "%s", aj_last_error());
}

aj_status driver_open(void)
{
    (void)pthread_once(&load_once, load);
    if (why_missing[0])
        return fail(AJ_ERR_NOT_FOUND, "no CUDA device: %s", why_missing);
    return AJ_OK;
}
