#include "runtime/op/ids.h"

#include <string.h>

#include "support/lock.h"
#include "support/memory.h"

/* Far from the counts and indices that might be passed for an id by mistake. */
#define FIRST_ID (UINT64_C(1) << 40)

enum {
    FIRST_CAPACITY = 16
};

/* In order of id, under the runtime's lock. */
static struct {
    id_record **records;
    size_t count;
    size_t capacity;
} live;

static _Atomic uint64_t next_id = FIRST_ID;

void id_record_release(id_record *record)
{
    if (!record || --record->references)
        return;
    for (size_t i = 0; i < record->count; i++) {
        if (record->fields[i].kind == AJ_ARG_ARRAY)
            aj_array_release(record->fields[i].as.array);
    }
    binding_release(record->binding);
    mem_free(record);
}

/* The bytes of the values follow the fields. */
id_record *id_record_new(aj_device *device, const char *kind, const aj_arg *fields, size_t count)
{
    size_t bytes = sizeof(id_record) + count * sizeof *fields;
    for (size_t i = 0; i < count; i++)
        bytes += fields[i].bytes;
    id_record *record = mem_alloc(bytes);
    if (!record)
        return NULL;
    record->references = 1;
    record->device = device;
    record->kind = kind;
    record->count = count;

    char *values = (char *)(record->fields + count);
    for (size_t i = 0; i < count; i++) {
        record->fields[i] = fields[i];
        if (fields[i].kind == AJ_ARG_ARRAY)
            aj_array_retain(fields[i].as.array);
        if (fields[i].kind == AJ_ARG_VALUE)
            record->fields[i].as.value = memcpy(values, fields[i].as.value, fields[i].bytes);
        values += fields[i].bytes;
    }
    return record;
}

/* The position of the first record whose id is not below `id`. */
static size_t position_of(uint64_t id)
{
    size_t low = 0;
    size_t high = live.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (live.records[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static id_record **place_of(uint64_t id)
{
    size_t position = position_of(id);
    bool found = position < live.count && live.records[position]->id == id;
    return found ? &live.records[position] : NULL;
}

static aj_status make_room(void)
{
    if (live.count < live.capacity)
        return AJ_OK;
    size_t capacity = live.capacity ? 2 * live.capacity : FIRST_CAPACITY;
    id_record **records = (id_record **)mem_alloc(capacity * sizeof *records);
    if (!records)
        return AJ_ERR_MEMORY;
    for (size_t i = 0; i < live.count; i++)
        records[i] = live.records[i];
    mem_free((void *)live.records);
    live.records = records;
    live.capacity = capacity;
    return AJ_OK;
}

aj_status id_create(aj_device *device, const char *kind, const char *advice, uint64_t *out)
{
    *out = 0;
    id_record *record = id_record_new(device, kind, NULL, 0);
    if (!record)
        return AJ_ERR_MEMORY;
    record->binding = advice ? binding_new(advice) : NULL;
    runtime_lock();
    aj_status status = advice && !record->binding ? AJ_ERR_MEMORY : make_room();
    if (status == AJ_OK) {
        *out = record->id = next_id++;
        live.records[live.count++] = record;
    }
    runtime_unlock();
    if (status != AJ_OK)
        id_record_release(record);
    return status;
}

aj_status id_update(uint64_t id, const aj_arg *fields, size_t count)
{
    id_record *old = id_find(id);
    if (!old)
        return fail(AJ_ERR_INTERNAL, "an id was updated after it was dropped");
    id_record *record = id_record_new(old->device, old->kind, fields, count);
    aj_status status = record ? binding_change(old->binding, fields, count) : AJ_ERR_MEMORY;
    if (status == AJ_OK) {
        record->id = id;
        record->binding = binding_retain(old->binding);
    }
    id_record_release(old);
    if (status != AJ_OK) {
        id_record_release(record);
        return status;
    }

    runtime_lock();
    id_record **place = place_of(id);
    old = place ? *place : record;
    if (place)
        *place = record;
    runtime_unlock();
    id_record_release(old);
    return AJ_OK;
}

aj_status id_note_build(uint64_t id)
{
    id_record *record = id_find(id);
    aj_status status = record ? binding_note_use(record->binding, USE_BUILD) : AJ_OK;
    id_record_release(record);
    return status;
}

void id_drop(uint64_t id)
{
    runtime_lock();
    id_record **place = place_of(id);
    id_record *old = place ? *place : NULL;
    if (place) {
        live.count--;
        size_t after = live.count - (size_t)(place - live.records);
        memmove((void *)place, (void *)(place + 1), after * sizeof *place);
    }
    runtime_unlock();
    if (old)
        binding_drop(old->binding);
    id_record_release(old);
}

id_record *id_find(uint64_t id)
{
    runtime_lock();
    id_record **place = place_of(id);
    id_record *record = place ? *place : NULL;
    if (record)
        record->references++;
    runtime_unlock();
    return record;
}

id_record *id_next(uint64_t id)
{
    runtime_lock();
    size_t position = position_of(id + 1);
    id_record *record = position < live.count ? live.records[position] : NULL;
    if (record)
        record->references++;
    runtime_unlock();
    return record;
}

bool id_was_issued(uint64_t id)
{
    return id >= FIRST_ID && id < next_id;
}
