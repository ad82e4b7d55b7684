/* The public calls that read and write an array's elements. They check their arguments, and go
 * through the recording tape if there is one. */
#include "runtime/graph/capture.h"
#include "runtime/memory/checksum.h"
#include "runtime/memory/deferred.h"
#include "runtime/memory/pinned.h"
#include "runtime/memory/watch.h"
#include "runtime/op/elements.h"
#include "runtime/tangent/mode.h"
#include "runtime/tape/pattern.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"

static aj_status check_writable(const aj_array *array)
{
    if (array->read_only)
        return fail(AJ_ERR_ARGUMENT, "the array is read-only; write to a copy of it");
    return AJ_OK;
}

static aj_status check_host_memory(const aj_array *array, const void *host, size_t bytes)
{
    const layout *where = &array->layout;
    if (bytes != layout_bytes(where))
        return fail(AJ_ERR_ARGUMENT, "an array of %s with shape %s has %zu bytes, not %zu",
                    array->type->name, spell_shape(where->view.shape, where->ndim).text,
                    layout_bytes(where), bytes);
    if (bytes && !host)
        return fail(AJ_ERR_ARGUMENT, "the host's memory is NULL");
    return AJ_OK;
}

aj_status aj_array_read(aj_array *array, void *host, size_t bytes)
{
    REQUIRE(array);
    TRY(check_host_memory(array, host, bytes));
    TRY(elements_read(array, host));
    deferred_collect();
    return AJ_OK;
}

aj_status aj_array_write(aj_array *array, const void *host, size_t bytes)
{
    REQUIRE(array);
    TRY(check_writable(array));
    TRY(check_host_memory(array, host, bytes));
    aj_tape *tape = tape_current();
    if (tape && bytes && !tape_initialises(tape, array))
        return tape_write(tape, array, host);
    TRY(before_write(array));
    return elements_write(array, host);
}

aj_status aj_array_copy(aj_array *to, aj_array *from)
{
    REQUIRE(to);
    REQUIRE(from);
    TRY(check_writable(to));
    TRY(array_check_like(from, to, "the source of the copy"));
    if (!to->layout.count)
        return AJ_OK;
    aj_tape *tape = tape_current();
    if (tape)
        return tape_copy(tape, to, from);
    TRY(before_write(to));
    return pinned_can_queue(to, from) && !tangent_current() ? pinned_queue(to, from)
                                                            : elements_copy(to, from);
}

aj_status aj_array_fill(aj_array *array, const void *element, size_t bytes)
{
    REQUIRE(array);
    TRY(check_writable(array));
    if (element && bytes != array->type->size)
        return fail(AJ_ERR_ARGUMENT, "an element of type %s has %u bytes, not %zu",
                    array->type->name, array->type->size, bytes);
    aj_tape *tape = tape_current();
    if (tape && array->layout.count && !tape_initialises(tape, array))
        return tape_fill(tape, array, element);
    TRY(before_write(array));
    TRY(elements_fill(array, element));
    return tape && array->layout.count ? pattern_note(array, element) : AJ_OK;
}

static aj_status announce_map(aj_array *array)
{
    TRY(before_map(array));
    TRY(tangent_note_map(array));
    aj_tape *tape = tape_current();
    if (tape)
        return tape_note_map(tape, array);
    checksum_add(array);
    return AJ_OK;
}

aj_status aj_array_map(aj_array *array)
{
    REQUIRE(array);
    if (device_is_host(array->device))
        TRY(capture_check_readable(array));
    TRY(buffer_settle(array->buffer));
    array->buffer->ever_mapped = true;
    array->buffer->maps++;
    aj_status status = announce_map(array);
    if (status != AJ_OK)
        aj_array_unmap(array);
    return status;
}

void aj_array_unmap(aj_array *array)
{
    uint32_t maps = array ? array->buffer->maps : 0;
    while (maps && !atomic_compare_exchange_weak(&array->buffer->maps, &maps, maps - 1)) {
    }
}
