#include "runtime/memory/checksum.h"

#include "runtime/memory/contents.h"
#include "support/hash.h"
#include "support/lock.h"

uint64_t checksum_now(const range_checksum *on)
{
    return hash_of(on->start, (size_t)(on->end - on->start)).low;
}

/* A checksum from before the buffer's last write says nothing, and is given as empty. */
static range_checksum exchange_checksum(buffer *memory, range_checksum next)
{
    runtime_lock();
    range_checksum old = memory->checksum;
    memory->checksum = next;
    runtime_unlock();
    return old.version == memory->version ? old : (range_checksum){0};
}

static void verify(buffer *memory, const range_checksum *old)
{
    if (!old->start || checksum_now(old) == old->checksum)
        return;
    memory->version++;
    contents_set(memory, CONTENTS_UNKNOWN);
}

void checksum_check(buffer *memory)
{
    if (!memory->ever_mapped)
        return;
    range_checksum old = exchange_checksum(memory, (range_checksum){0});
    verify(memory, &old);
}

bool checksum_differs(buffer *memory, bool without_one)
{
    runtime_lock();
    range_checksum old = memory->checksum;
    runtime_unlock();
    return old.start && old.version == memory->version ? checksum_now(&old) != old.checksum
                                                       : without_one;
}

void checksum_add(const aj_array *array)
{
    buffer *memory = array->buffer;
    const layout *where = &array->layout;
    bool is_of_tape = memory->active_in || (array->grad && outlasts_map(memory->contents));
    if (!is_of_tape || !device_is_host(array->device) || !where->count)
        return;
    const char *start = (char *)where->view.data - ((uintptr_t)where->view.data - where->low);
    range_checksum next = {.start = start, .end = start + layout_span(where)};
    range_checksum old = exchange_checksum(memory, (range_checksum){0});
    if (old.start && old.start <= next.start && next.end <= old.end) {
        exchange_checksum(memory, old);
        return;
    }

    verify(memory, &old);
    if (old.start) {
        next.start = old.start < next.start ? old.start : next.start;
        next.end = old.end > next.end ? old.end : next.end;
    }
    next.version = memory->version;
    next.checksum = checksum_now(&next);
    exchange_checksum(memory, next);
}
