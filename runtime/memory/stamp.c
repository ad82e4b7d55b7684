#include "runtime/memory/stamp.h"

#include "support/lock.h"
#include "support/memory.h"

uint64_t stamp_time(void)
{
    static _Atomic uint64_t last;
    return ++last;
}

typedef struct {
    const aj_array *array;
    const char *cause;
    bool loses_tangent;
    aj_status status;
} stamping;

static bool stamp_buffer(interval *found, void *context)
{
    stamping *job = context;
    buffer *memory = (buffer *)found;
    if (memory->device != job->array->device)
        return false;
    char *copy = mem_strdup(job->cause);
    if (!copy) {
        job->status = AJ_ERR_MEMORY;
        return true;
    }
    const layout *where = &job->array->layout;
    uintptr_t low = where->low > memory->low ? where->low : memory->low;
    uintptr_t high = where->high < memory->high ? where->high : memory->high;
    untracked_stamp *stamp = &memory->untracked;
    mem_free(stamp->cause);
    stamp->cause = copy;
    stamp->low = stamp->time && stamp->low < low ? stamp->low : low;
    stamp->high = stamp->time && stamp->high > high ? stamp->high : high;
    stamp->time = stamp_time();
    if (job->loses_tangent)
        stamp->tangent_time = stamp->time;
    return false;
}

static aj_status stamp_array(const aj_array *array, const char *cause, bool loses_tangent)
{
    if (!array->layout.count)
        return AJ_OK;
    stamping job = {array, cause, loses_tangent, AJ_OK};
    runtime_lock();
    if (array->buffer->wrapped)
        visit_wrapped_buffers(&array->layout, stamp_buffer, &job);
    else
        stamp_buffer(&array->buffer->by_address, &job);
    runtime_unlock();
    return job.status;
}

aj_status stamp_untracked(const aj_array *array, const char *cause)
{
    return stamp_array(array, cause, false);
}

aj_status stamp_without_tangent(const aj_array *array, const char *cause)
{
    return stamp_array(array, cause, true);
}

char *stamp_cause(const buffer *memory)
{
    runtime_lock();
    char *copy = mem_strdup(memory->untracked.cause);
    runtime_unlock();
    return copy;
}

void stamp_clear(const aj_array *array)
{
    untracked_stamp *stamp = &array->buffer->untracked;
    if (!stamp->time)
        return;
    runtime_lock();
    if (array->layout.low <= stamp->low && stamp->high <= array->layout.high)
        stamp->time = 0;
    runtime_unlock();
}
