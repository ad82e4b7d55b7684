#include "runtime/op/bytes.h"

#include <string.h>

#include "runtime/device/profile.h"
#include "runtime/op/capture.h"

enum {
    /* Each word of an element takes a call, so a longer one is better uploaded. */
    MOST_FILL_BYTES = 256
};

typedef struct {
    aj_device *to_device;
    void *to;
    aj_device *from_device;
    const void *from;
    size_t bytes;
} byte_task;

typedef struct {
    aj_device *device;
    void *memory;
    size_t bytes;
    uint32_t word;
    size_t width;
} fill_task;

static aj_status zero(void *payload)
{
    const byte_task *task = payload;
    aj_device *device = task->to_device;
    stopwatch timer;
    stopwatch_start(&timer, AJ_ACTIVITY_FILL, device, "memset");
    return stopwatch_stop(&timer, device->backend->zero(device, task->to, task->bytes));
}

static aj_status move_bytes(const byte_task *task)
{
    aj_device *to = task->to_device;
    aj_device *from = task->from_device;
    if (to == from)
        return to->backend->copy(to, task->to, task->from, task->bytes);
    if (device_is_host(from))
        return to->backend->upload(to, task->to, task->from, task->bytes);
    if (!device_is_host(to))
        return to->backend->copy_from_peer(to, task->to, from, task->from, task->bytes);
    return from->backend->download(from, task->to, task->from, task->bytes);
}

static aj_status copy(void *payload)
{
    static const char *const names[2][2] = {{"memcpy DtoD", "memcpy DtoH"},
                                            {"memcpy HtoD", "memcpy"}};
    const byte_task *task = payload;
    bool to_host = device_is_host(task->to_device);
    stopwatch timer;
    stopwatch_start(&timer, AJ_ACTIVITY_COPY, to_host ? task->from_device : task->to_device,
                    names[device_is_host(task->from_device)][to_host]);
    return stopwatch_stop(&timer, move_bytes(task));
}

static aj_status follow(void *payload)
{
    const byte_task *task = payload;
    return task->to_device->backend->follow(task->to_device, task->from_device);
}

static aj_status fill(void *payload)
{
    const fill_task *task = payload;
    aj_device *device = task->device;
    stopwatch timer;
    stopwatch_start(&timer, AJ_ACTIVITY_FILL, device, "memset");
    return stopwatch_stop(
        &timer, device->backend->fill(device, task->memory, task->bytes, task->word, task->width));
}

aj_status bytes_zero(aj_device *device, void *memory, size_t bytes)
{
    byte_task task = {.to_device = device, .to = memory, .bytes = bytes};
    return step_submit(device, zero, &task, sizeof task);
}

aj_status bytes_copy(aj_device *to_device, void *to, aj_device *from_device, const void *from,
                     size_t bytes)
{
    byte_task task = {to_device, to, from_device, from, bytes};
    return step_submit(to_device == from_device ? to_device : NULL, copy, &task, sizeof task);
}

aj_status bytes_follow(aj_device *device, aj_device *other)
{
    byte_task task = {.to_device = device, .from_device = other};
    return step_submit(NULL, follow, &task, sizeof task);
}

bool bytes_can_fill(const aj_device *device, size_t element_bytes)
{
    return device->backend->fill && element_bytes <= MOST_FILL_BYTES;
}

static aj_status fill_words(aj_device *device, void *memory, size_t bytes, const void *word,
                            size_t width)
{
    fill_task task = {device, memory, bytes, 0, width};
    memcpy(&task.word, word, width);
    return step_submit(device, fill, &task, sizeof task);
}

aj_status bytes_fill(aj_device *device, void *memory, size_t bytes, const void *element,
                     size_t element_bytes)
{
    size_t width = sizeof(uint32_t);
    while (((uintptr_t)memory | bytes | element_bytes) % width)
        width /= 2;

    const char *words = element;
    bool all_alike = memcmp(words, words + width, element_bytes - width) == 0;
    if (all_alike)
        return fill_words(device, memory, bytes, words, width);
    for (size_t at = 0; at < element_bytes; at += width)
        TRY(fill_words(device, (char *)memory + at, width, words + at, width));
    return bytes_repeat(device, memory, element_bytes, bytes);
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
