#include "runtime/op/one_to_one.h"

#include "runtime/op/elements.h"
#include "runtime/op/modes.h"
#include "runtime/op/strided.h"
#include "support/lock.h"

enum {
    WORD_BITS = 32
};

/* Negative indices come out as 2^31 or more. */
static uint64_t index_at(const layout *table, int64_t i)
{
    const void *data = table->view.data;
    return table->element_size == sizeof(uint32_t) ? ((const uint32_t *)data)[i]
                                                   : ((const uint64_t *)data)[i];
}

static bool mark_on_host(const layout *table, int64_t bound, uint32_t *seen)
{
    for (int64_t i = 0; i < table->count; i++) {
        uint64_t index = index_at(table, i);
        uint32_t bit = UINT32_C(1) << index % WORD_BITS;
        if (index >= (uint64_t)bound || seen[index / WORD_BITS] & bit)
            return false;
        seen[index / WORD_BITS] |= bit;
    }
    return true;
}

/* A failure shows in the last word. */
static aj_status mark_on_device(const aj_array *table, int64_t bound, aj_array *seen, bool *out)
{
    uint32_t failed = 0;
    aj_array last;
    TRY(strided_mark(table, bound, seen));
    TRY(borrow_bytes(seen->device, seen->layout.high - sizeof failed, sizeof failed, &last));
    TRY(elements_read(&last, &failed));
    *out = !failed;
    return AJ_OK;
}

static aj_status test(const aj_array *table, int64_t bound, bool *out)
{
    int64_t words = (bound + WORD_BITS - 1) / WORD_BITS + 1;
    aj_array *seen = NULL;
    TRY(buffer_settle(table->buffer));
    TRY(array_of_scalars(table->device, IR_U32, 1, &words, true, &seen));
    aj_status status = AJ_OK;
    if (device_is_host(table->device))
        *out = mark_on_host(&table->layout, bound, seen->layout.view.data);
    else
        status = mark_on_device(table, bound, seen, out);
    aj_array_release(seen);
    return status;
}

/* Outside code and adjoints write without changing the version. */
static bool recall(const buffer *memory, table_test *asked)
{
    if (memory->wrapped || memory->ever_mapped || memory->ever_gradient)
        return false;
    runtime_lock();
    table_test last = memory->last_table;
    runtime_unlock();
    asked->is_one_to_one = last.is_one_to_one;
    return last.version == asked->version && last.start == asked->start &&
           last.count == asked->count && last.element_size == asked->element_size &&
           (last.is_one_to_one || last.bound >= asked->bound);
}

aj_status table_is_one_to_one(const aj_array *table, int64_t bound, bool *out)
{
    const layout *where = &table->layout;
    table_test asked = {.version = table->buffer->version,
                        .start = where->view.data,
                        .count = where->count,
                        .bound = bound,
                        .element_size = table->type->size};
    if (!recall(table->buffer, &asked)) {
        tangent_mode *paused = tangent_pause();
        aj_status status = test(table, bound, &asked.is_one_to_one);
        tangent_resume(paused);
        TRY(status);
        runtime_lock();
        table->buffer->last_table = asked;
        runtime_unlock();
    }
    *out = asked.is_one_to_one;
    return AJ_OK;
}
