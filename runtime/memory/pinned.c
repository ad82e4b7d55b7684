#include "runtime/memory/pinned.h"

#include "support/memory.h"

typedef struct queued_copies {
    aj_device *device;
    fence *mark;
} queued_copies;

static void forget(queued_copies *copies, bool wait)
{
    if (!copies)
        return;
    if (wait)
        copies->device->backend->fence_passed(copies->mark, true);
    copies->device->backend->fence_free(copies->mark);
    mem_free(copies);
}

void buffer_wait(buffer *memory)
{
    forget(atomic_exchange(&memory->queued, NULL), true);
}

aj_status buffer_wait_and_report(buffer *memory)
{
    buffer_wait(memory);
    aj_device *device = memory->copied_by;
    return device->backend->report(device);
}

bool pinned_can_queue(const aj_array *to, const aj_array *from)
{
    bool download = to->buffer->pinned && from->device->backend->copy_pinned;
    bool upload = from->buffer->pinned && to->device->backend->copy_pinned;
    return (download || upload) && to->layout.dense && from->layout.dense;
}

aj_status pinned_queue(const aj_array *to, const aj_array *from)
{
    bool to_host = to->buffer->pinned;
    aj_device *device = to_host ? from->device : to->device;
    buffer *pinned = to_host ? to->buffer : from->buffer;

    /* Pages are locked only now, so that making the array starts no GPU. */
    aj_device *none = NULL;
    if (atomic_compare_exchange_strong(&pinned->locked_by, &none, device)) {
        aj_status status = device->backend->pin(device, pinned->memory, pinned->bytes);
        if (status != AJ_OK) {
            pinned->locked_by = NULL;
            return status;
        }
    }

    /* No stream orders this copy with another GPU's. */
    if (pinned->copied_by != device)
        TRY(buffer_settle(pinned));
    pinned->copied_by = device;
    TRY(device->backend->copy_pinned(device, to->layout.view.data, from->layout.view.data,
                                     layout_bytes(&to->layout), to_host));

    queued_copies *copies = mem_alloc(sizeof *copies);
    if (!copies || device->backend->fence_new(device, &copies->mark) != AJ_OK) {
        mem_free(copies);
        return device->backend->synchronize(device);
    }
    copies->device = device;

    /* The new fence is behind all the device's earlier ones. */
    queued_copies *earlier = atomic_exchange(&pinned->queued, copies);
    forget(earlier, earlier && earlier->device != device);
    return AJ_OK;
}
