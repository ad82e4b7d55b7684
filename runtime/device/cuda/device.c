#include "runtime/device/cuda/device.h"

#include <stdio.h>

enum {
    /* The pool holds on to this part of the GPU's memory when it is free, so that a program that
     * allocates in a loop stays fast, and other libraries still find room. */
    POOL_KEEPS_ONE_IN = 8
};

static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static cuda_device devices[CUDA_MAX_DEVICES];

aj_status cuda_check_process(void)
{
    if (!driver_is_inherited())
        return AJ_OK;
    return fail(AJ_ERR_STATE, "a forked process cannot use CUDA once its parent has; start a new "
                              "program instead (in Python, with the 'spawn' start method)");
}

static aj_status identify(cuda_device *device, int ordinal)
{
    int major = 0;
    int minor = 0;
    int has_pools = 0;
    TRY(DRIVER(cuDeviceGet, &device->handle, ordinal));
    TRY(DRIVER(cuDeviceGetName, device->model_name, CUDA_MODEL_BYTES, device->handle));
    TRY(DRIVER(cuDeviceGetAttribute, &major, CU_MAJOR, device->handle));
    TRY(DRIVER(cuDeviceGetAttribute, &minor, CU_MINOR, device->handle));
    TRY(DRIVER(cuDeviceGetAttribute, &has_pools, CU_HAS_POOLS, device->handle));
    TRY(DRIVER(cuDeviceGetAttribute, &device->multiprocessors, CU_MULTIPROCESSORS, device->handle));
    device->has_pools = has_pools != 0;
    device->model = (gpu_model){10 * major + minor, driver.version};

    (void)pthread_mutex_init(&device->lock, NULL);
    (void)pthread_rwlock_init(&device->capture_turn, NULL);
    device->base = (aj_device){.backend = &cuda_backend, .ordinal = ordinal, .target = cuda_target};
    (void)snprintf(device->base.name, sizeof device->base.name, "cuda:%d", ordinal);
    return AJ_OK;
}

aj_status cuda_open(int ordinal, aj_device **out)
{
    *out = NULL;
    if (cuda_check_process() != AJ_OK)
        return AJ_ERR_NOT_FOUND;
    TRY(driver_open());
    if (ordinal < 0 || ordinal >= driver.device_count || ordinal >= CUDA_MAX_DEVICES)
        return fail(AJ_ERR_NOT_FOUND, "there is no cuda:%d: the driver sees %d GPU%s", ordinal,
                    driver.device_count, driver.device_count == 1 ? "" : "s");

    cuda_device *device = &devices[ordinal];
    (void)pthread_mutex_lock(&devices_lock);
    aj_status status = device->base.backend ? AJ_OK : identify(device, ordinal);
    (void)pthread_mutex_unlock(&devices_lock);
    if (status == AJ_OK)
        *out = &device->base;
    return status;
}

cuda_device *cuda_device_at(int ordinal)
{
    bool exists = ordinal >= 0 && ordinal < CUDA_MAX_DEVICES && devices[ordinal].base.backend;
    return exists ? &devices[ordinal] : NULL;
}

/* A pool of our own leaves the settings of the default one to other libraries. */
static aj_status create_pool(cuda_device *device)
{
    cu_pool_properties properties = {
        .allocation_type = CU_PINNED,
        .location = {CU_ON_DEVICE, device->base.ordinal},
    };
    if (!device->pool)
        TRY(DRIVER(cuMemPoolCreate, &device->pool, (const void *)&properties));

    size_t total = 0;
    TRY(DRIVER(cuDeviceTotalMem, &total, device->handle));
    uint64_t kept = total / POOL_KEEPS_ONE_IN;
    return DRIVER(cuMemPoolSetAttribute, device->pool, CU_POOL_KEEPS, &kept);
}

/* After a failure, the next try goes on from where this one stopped. */
static aj_status create_resources(cuda_device *device)
{
    TRY(streams_open(device));
    if (device->has_pools)
        TRY(create_pool(device));
    return faults_open(device);
}

static aj_status start(cuda_device *device)
{
    if (!device->context)
        TRY(DRIVER(cuDevicePrimaryCtxRetain, &device->context, device->handle));
    TRY(DRIVER(cuCtxPushCurrent, device->context));
    aj_status status = create_resources(device);
    cuda_leave((context_guard){.pushed = true});
    atomic_store(&device->started, status == AJ_OK);
    return status;
}

OUT_OF_LINE static aj_status start_once(cuda_device *device)
{
    (void)pthread_mutex_lock(&device->lock);
    aj_status status = atomic_load(&device->started) ? AJ_OK : start(device);
    (void)pthread_mutex_unlock(&device->lock);
    return status;
}

aj_status cuda_start(cuda_device *device)
{
    TRY(cuda_check_process());
    return device->started ? AJ_OK : start_once(device);
}

aj_status cuda_enter(cuda_device *device, context_guard *guard)
{
    TRY(cuda_start(device));
    cu_context current = NULL;
    TRY(DRIVER(cuCtxGetCurrent, &current));
    guard->pushed = current != device->context;
    return guard->pushed ? DRIVER(cuCtxPushCurrent, device->context) : AJ_OK;
}

bool cuda_enter_started(cuda_device *device, context_guard *guard)
{
    /* Giving up leaks what the caller holds, so that is worth a second try. */
    guard->pushed = false;
    for (int tries = 0; tries < 2 && !guard->pushed && !driver_is_inherited(); tries++)
        guard->pushed = driver.cuCtxPushCurrent(device->context) == CU_OK;
    return guard->pushed;
}

void cuda_leave(context_guard guard)
{
    cu_context popped = NULL;
    if (guard.pushed)
        (void)driver.cuCtxPopCurrent(&popped);
}

aj_status cuda_after_wait(cuda_device *device)
{
    if (atomic_load(&device->prints))
        (void)fflush(stdout);
    return faults_report(device);
}

aj_status cuda_report(aj_device *base)
{
    return cuda_after_wait(cuda_device_of(base));
}

cu_result context_synchronize(cuda_device *device)
{
    bool has_turn = pthread_rwlock_rdlock(&device->capture_turn) == 0;
    cu_result result = driver.cuCtxSynchronize();
    if (has_turn)
        (void)pthread_rwlock_unlock(&device->capture_turn);
    return result;
}

void cuda_finish(aj_device *base)
{
    context_guard guard;
    if (!cuda_enter_started(cuda_device_of(base), &guard))
        return;
    (void)context_synchronize(cuda_device_of(base));
    cuda_leave(guard);
}

aj_status cuda_synchronize(aj_device *base)
{
    cuda_device *device = cuda_device_of(base);
    if (!atomic_load(&device->started))
        return AJ_OK;

    context_guard guard;
    TRY(cuda_enter(device, &guard));
    aj_status status = refuse_foreign_capture(stream_current(device), "wait for the GPU");
    cu_result result = status == AJ_OK ? context_synchronize(device) : CU_OK;
    cuda_leave(guard);
    TRY(status);
    TRY(driver_status(result, "cuCtxSynchronize"));
    return cuda_after_wait(device);
}

aj_status cuda_describe(aj_device *base, aj_device_info *info)
{
    cuda_device *device = cuda_device_of(base);
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    int shared_bytes = 0;
    if (info->size > offsetof(aj_device_info, free_bytes))
        TRY(DRIVER_ON(device, cuMemGetInfo, &free_bytes, &total_bytes));
    else
        TRY(DRIVER(cuDeviceTotalMem, &total_bytes, device->handle));
    TRY(DRIVER(cuDeviceGetAttribute, &shared_bytes, CU_SHARED_BYTES, device->handle));
    *info = (aj_device_info){
        .size = info->size,
        .ordinal = base->ordinal,
        .model = device->model_name,
        .architecture = device->model.architecture,
        .processors = device->multiprocessors,
        .shared_bytes = (uint64_t)shared_bytes,
        .total_bytes = total_bytes,
        .free_bytes = free_bytes,
    };
    return AJ_OK;
}

aj_status cuda_require_gpu(const aj_device *device, const char *things)
{
    if (device->backend == &cuda_backend)
        return AJ_OK;
    return fail(AJ_ERR_UNSUPPORTED, "%s has no %s: its work is done when each call returns",
                device->name, things);
}
