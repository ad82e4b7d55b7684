#include "runtime/op/tables.h"

#include "runtime/op/elements.h"
#include "runtime/op/modes.h"
#include "runtime/op/strided.h"
#include "support/lock.h"

enum {
    WORD_BITS = 32,

    /* Fewer threads gain less than a second derivation costs, or a wait for the GPU. */
    FEWEST_THREADS = 1 << 11,
    FEWEST_THREADS_TO_WAIT = 1 << 21,

    /* A limit on the bits that a test clears. */
    BITS_PER_ENTRY = 64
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

/* Says no if an element is not below `bound`. */
static aj_status test_one_to_one(const aj_array *table, int64_t bound, bool *out)
{
    int64_t words = (bound + WORD_BITS - 1) / WORD_BITS + 1;
    aj_array *seen = NULL;
    TRY(array_of_scalars(table->device, IR_U32, 1, &words, true, &seen));
    aj_status status = AJ_OK;
    if (device_is_host(table->device))
        *out = mark_on_host(&table->layout, bound, seen->layout.view.data);
    else
        status = mark_on_device(table, bound, seen, out);
    aj_array_release(seen);
    return status;
}

/* Only the CPU's adjoints ask. */
static bool is_ascending(const layout *table)
{
    for (int64_t i = 1; i < table->count; i++) {
        if (index_at(table, i) < index_at(table, i - 1))
            return false;
    }
    return index_at(table, table->count - 1) <= INT32_MAX;
}

/* Outside code and adjoints write without changing the version. */
static bool recall(const buffer *memory, table_test *asked)
{
    if (memory->wrapped || memory->ever_mapped || memory->ever_gradient)
        return false;
    runtime_lock();
    table_test last = memory->last_table;
    runtime_unlock();
    asked->holds = last.holds;
    return last.version == asked->version && last.start == asked->start &&
           last.count == asked->count && last.element_size == asked->element_size &&
           last.of_ascending == asked->of_ascending && (last.holds || last.bound >= asked->bound);
}

static aj_status test(const aj_array *table, bool of_ascending, int64_t bound, bool *out)
{
    table_test asked = {.version = table->buffer->version,
                        .start = table->layout.view.data,
                        .count = table->layout.count,
                        .bound = bound,
                        .element_size = table->type->size,
                        .of_ascending = of_ascending};
    if (!recall(table->buffer, &asked)) {
        TRY(buffer_settle(table->buffer));
        if (of_ascending)
            asked.holds = is_ascending(&table->layout);
        else
            TRY(test_one_to_one(table, bound, &asked.holds));
        runtime_lock();
        table->buffer->last_table = asked;
        runtime_unlock();
    }
    *out = asked.holds;
    return AJ_OK;
}

/* A graph's tables may change from one of its launches to the next. */
static bool can_test(const call *launch, const aj_array *table)
{
    return !capture_current() && table && table->device == launch->spec.device &&
           table->layout.dense && table->layout.count > 0 && table->layout.count <= INT32_MAX;
}

static bool pays_to_test(const launch_spec *spec, const aj_array *table)
{
    double threads = 1;
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
        threads *= spec->dim[axis];
    return (double)table->layout.count <= 2 * threads &&
           threads >= (device_is_host(spec->device) ? FEWEST_THREADS : FEWEST_THREADS_TO_WAIT);
}

/* No valid index reaches the longest axis of the launch's arrays. */
static int64_t bound_on_indices(const call *launch, int64_t limit)
{
    int64_t longest = 0;
    for (uint32_t i = 0; i < launch->prepared->fn->roots.count; i++) {
        const layout *where = launch->layouts[i];
        for (uint32_t axis = 0; axis < where->ndim; axis++)
            longest = where->view.shape[axis] > longest ? where->view.shape[axis] : longest;
    }
    limit = limit < INT32_MAX ? limit : INT32_MAX;
    return longest < limit ? longest : limit;
}

static aj_status test_table(const call *launch, const aj_array *table, ir_facts wanted,
                            ir_facts *facts)
{
    bool pays = pays_to_test(&launch->spec, table);
    if (wanted.ascending && pays)
        TRY(test(table, true, 0, &facts->ascending));

    /* An adjoint that is launched alone has nothing to compare with, so it pays any price. */
    bool is_alone = launch->flags & AJ_LAUNCH_ADJOINT;
    if (!wanted.one_to_one || !(pays || is_alone))
        return AJ_OK;
    int64_t limit = is_alone ? INT32_MAX : BITS_PER_ENTRY * table->layout.count;
    return test(table, false, bound_on_indices(launch, limit), &facts->one_to_one);
}

aj_status tables_test(const call *launch, const ir_facts *wanted, ir_facts *facts)
{
    tangent_mode *paused = tangent_pause();
    aj_status status = AJ_OK;
    for (uint32_t i = 0; i < launch->prepared->fn->roots.count && status == AJ_OK; i++) {
        if (can_test(launch, launch->arrays[i]))
            status = test_table(launch, launch->arrays[i], wanted[i], &facts[i]);
    }
    tangent_resume(paused);
    return status;
}
