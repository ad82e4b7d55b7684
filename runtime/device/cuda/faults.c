#include "runtime/device/cuda/faults.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "runtime/device/cuda/device.h"
#include "support/memory.h"

enum {
    SAVED_MESSAGE_BYTES = 4096
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

aj_status faults_open(cuda_device *device)
{
    fault_channel *channel = &device->faults;
    cu_stream stream = device->own.native;
    if (!channel->record) {
        void *memory = NULL;
        TRY(DRIVER(cuMemHostAlloc, &memory, sizeof(cuda_fault_record), CU_HOST_MAPPED));
        channel->record = memset(memory, 0, sizeof(cuda_fault_record));
    }
    if (!channel->address)
        TRY(DRIVER(cuMemAlloc, &channel->address, sizeof(cuda_fault_channel)));

    cu_pointer record = 0;
    TRY(DRIVER(cuMemHostGetDevicePointer, &record, (void *)channel->record, 0));
    cuda_fault_channel contents = {.record = record};
    TRY(DRIVER(cuMemcpyHtoDAsync, channel->address, &contents, sizeof contents, stream));
    return DRIVER(cuStreamSynchronize, stream);
}

static bool has_fault(const fault_channel *channel)
{
    bool written = channel->record->site != 0;
    atomic_thread_fence(memory_order_acquire);
    return written;
}

static aj_status describe(const fault_channel *channel)
{
    cuda_fault_record record = *channel->record;
    if (!record.function)
        return fail(AJ_ERR_FAULT, "%s", channel->message ? channel->message : "a kernel failed");

    ir_fault fault = {.site = record.site, .index = record.index, .extent = record.extent};
    memcpy(fault.thread, record.thread, sizeof fault.thread);
    const ir_func *fn = record.function;
    bool names_array = ir_at(fn, fault.site)->root != IR_NO_ROOT;
    return report_fault(fn, &fault, names_array ? record.shape : NULL);
}

/* Another stream may still be writing the record. If the claim cannot be released, the fault
 * stays, so that no later one goes unseen. */
static aj_status take(cuda_device *device)
{
    fault_channel *channel = &device->faults;
    TRY(driver_status(streams_finish(device), "cuCtxSynchronize"));
    aj_status status = describe(channel);
    device->base.late_faults++;
    uint32_t site = channel->record->site;
    channel->record->site = 0;
    cu_pointer claim = channel->address + offsetof(cuda_fault_channel, claimed);
    cu_result result = driver.cuMemsetD8Async(claim, 0, sizeof(uint32_t), device->own.native);
    if (result != CU_OK) {
        channel->record->site = site;
        return driver_failure(result, "cuMemsetD8Async");
    }
    mem_free(channel->message);
    channel->message = NULL;
    TRY(DRIVER(cuStreamSynchronize, device->own.native));
    return status;
}

aj_status faults_report(cuda_device *device)
{
    if (!has_fault(&device->faults))
        return AJ_OK;
    context_guard guard;
    TRY(cuda_enter(device, &guard));
    (void)pthread_mutex_lock(&lock);
    aj_status status = has_fault(&device->faults) ? take(device) : AJ_OK;
    (void)pthread_mutex_unlock(&lock);
    cuda_leave(guard);
    return status;
}

void faults_detach(fault_channel *channel, const ir_func *fn)
{
    (void)pthread_mutex_lock(&lock);
    if (has_fault(channel) && channel->record->function == fn) {
        char saved[SAVED_MESSAGE_BYTES];
        (void)snprintf(saved, sizeof saved, "%s", aj_last_error());
        (void)describe(channel);
        channel->message = mem_strdup(aj_last_error());
        channel->record->function = NULL;
        set_error(NULL, "%s", saved);
    }
    (void)pthread_mutex_unlock(&lock);
}
