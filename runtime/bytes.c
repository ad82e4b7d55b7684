#include "runtime/bytes.h"

#include "runtime/graph/capture.h"

typedef struct {
    aj_device *to_device;
    void *to;
    aj_device *from_device;
    const void *from;
    size_t bytes;
} byte_task;

static aj_status zero(void *payload)
{
    const byte_task *task = payload;
    return task->to_device->backend->zero(task->to_device, task->to, task->bytes);
}

static aj_status copy(void *payload)
{
    const byte_task *task = payload;
    aj_device *to = task->to_device;
    aj_device *from = task->from_device;
    if (to == from)
        return to->backend->copy(to, task->to, task->from, task->bytes);
    if (device_is_host(from))
        return to->backend->upload(to, task->to, task->from, task->bytes);
    return from->backend->download(from, task->to, task->from, task->bytes);
}

aj_status bytes_zero(aj_device *device, void *memory, size_t bytes)
{
    byte_task task = {.to_device = device, .to = memory, .bytes = bytes};
    return submit(device, zero, &task, sizeof task);
}

aj_status bytes_copy(aj_device *to_device, void *to, aj_device *from_device, const void *from,
                     size_t bytes)
{
    byte_task task = {to_device, to, from_device, from, bytes};
    return submit(to_device == from_device ? to_device : NULL, copy, &task, sizeof task);
}

aj_status bytes_repeat(aj_device *device, void *memory, size_t filled, size_t bytes)
{
    while (filled < bytes) {
        size_t more = filled < bytes - filled ? filled : bytes - filled;
        TRY(bytes_copy(device, (char *)memory + filled, device, memory, more));
        filled += more;
    }
    return AJ_OK;
}
