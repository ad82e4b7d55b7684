#include "runtime/tape/seal.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/lock.h"

uint64_t seal_checksum(const seal *on)
{
    return XXH3_64bits(on->start, (size_t)(on->end - on->start));
}

/* A seal from before the buffer's last write says nothing, and is given as empty. */
static seal exchange_seal(buffer *memory, seal next)
{
    runtime_lock();
    seal old = memory->seal;
    memory->seal = next;
    runtime_unlock();
    return old.version == memory->version ? old : (seal){0};
}

static void verify(buffer *memory, const seal *old)
{
    if (old->start && seal_checksum(old) != old->checksum)
        memory->version++;
}

void seal_check(buffer *memory)
{
    if (!memory->ever_mapped)
        return;
    seal old = exchange_seal(memory, (seal){0});
    verify(memory, &old);
}

void seal_add(const aj_array *array)
{
    buffer *memory = array->buffer;
    const layout *where = &array->layout;
    if (!memory->active_in || !device_is_host(array->device) || !where->count)
        return;
    const char *start = (char *)where->view.data - ((uintptr_t)where->view.data - where->low);
    seal next = {.start = start, .end = start + layout_span(where)};
    seal old = exchange_seal(memory, (seal){0});
    if (old.start && old.start <= next.start && next.end <= old.end) {
        exchange_seal(memory, old);
        return;
    }

    verify(memory, &old);
    if (old.start) {
        next.start = old.start < next.start ? old.start : next.start;
        next.end = old.end > next.end ? old.end : next.end;
    }
    next.version = memory->version;
    next.checksum = seal_checksum(&next);
    exchange_seal(memory, next);
}
