/* The public calls that read, write and map an array's elements. */
#include "runtime/device/deferred.h"
#include "runtime/memory/checksum.h"
#include "runtime/memory/members.h"
#include "runtime/memory/stamp.h"
#include "runtime/op/barrier.h"
#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "runtime/op/untracked.h"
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

static void note_read(const aj_array *array)
{
    if (recording_serial())
        array->buffer->read_in = recording_serial();
}

aj_status aj_array_read(aj_array *array, void *host, size_t bytes)
{
    REQUIRE(array);
    TRY(check_host_memory(array, host, bytes));
    TRY(elements_read(array, host));
    note_read(array);
    deferred_collect();
    return AJ_OK;
}

aj_status aj_array_write(aj_array *array, const void *host, size_t bytes)
{
    REQUIRE(array);
    TRY(check_writable(array));
    TRY(check_host_memory(array, host, bytes));
    TRY(members_note_write(array, host, (size_t)array->layout.count));
    return bytes ? op_submit(&(op){OP_WRITE, 1, &array, {.data = host}}) : AJ_OK;
}

aj_status aj_array_copy(aj_array *to, aj_array *from)
{
    REQUIRE(to);
    REQUIRE(from);
    TRY(check_writable(to));
    TRY(array_check_like(from, to, "the source of the copy"));
    TRY(members_note_copy(to, from));
    return to->layout.count ? op_submit(&(op){OP_COPY, 2, (aj_array *[]){to, from}, {NULL}})
                            : AJ_OK;
}

aj_status aj_array_fill(aj_array *array, const void *element, size_t bytes)
{
    REQUIRE(array);
    TRY(check_writable(array));
    if (element && bytes != array->type->size)
        return fail(AJ_ERR_ARGUMENT, "an element of type %s has %u bytes, not %zu",
                    array->type->name, array->type->size, bytes);
    TRY(members_note_write(array, element, element != NULL));
    return array->layout.count ? op_submit(&(op){OP_FILL, 1, &array, {.element = element}}) : AJ_OK;
}

/* The modes that a capture has paused will take its work. */
bool aj_array_is_differentiated(aj_array *array)
{
    if (!array || array->is_constant)
        return false;
    if (array->buffer->holds_floats && array_follow_gradient(array) == AJ_OK &&
        is_differentiated_elsewhere(array))
        return true;
    modes own = thread_modes;
    for (const aj_graph *graph = own.graph; graph; graph = graph->parent) {
        if (!thread_modes.tape)
            thread_modes.tape = graph->paused_tape;
        if (!thread_modes.tangents)
            thread_modes.tangents = graph->paused_tangents;
    }
    bool found = false;
    bool is_known = modes_differentiate(array, &found) == AJ_OK;
    const recorder *tape = recorder_current();
    if (!type_has_floats(array->type)) /* a view of floats as integers */
        found = (tape && tape->calls->differentiates(tape, array)) ||
                (tangent_current() &&
                 (array->buffer->shadows || stamp_overlaps(array, tangent_serial())));
    if (!own.tape)
        thread_modes.tape = NULL;
    thread_modes.tangents = own.tangents;
    return is_known && found;
}

aj_status aj_array_set_untracked(aj_array *array, const char *cause)
{
    REQUIRE(array);
    REQUIRE(cause);
    return untracked_declare(array, cause);
}

static aj_status announce_map(aj_array *array)
{
    TRY(before_map(array));
    const tangent_mode *tangents = tangent_current();
    if (tangents)
        TRY(tangents->note_map(array));
    recorder *tape = recorder_current();
    if (!tape || kind_of(array->buffer->contents) == CONTENTS_FILLED)
        checksum_add(array);
    return tape ? tape->calls->note_map(tape, array) : AJ_OK;
}

static aj_status map(aj_array *array)
{
    TRY(buffer_settle(array->buffer));
    array->buffer->ever_mapped = true;
    array->buffer->maps++;
    aj_status status = announce_map(array);
    if (status != AJ_OK)
        aj_array_unmap(array);
    return status;
}

aj_status aj_array_map(aj_array *array)
{
    REQUIRE(array);
    if (device_is_host(array->device))
        TRY(capture_check_readable(array));
    note_read(array);
    return map(array);
}

/* A map that never ends would make seeds look like leftovers, and keep a budget from freeing a
 * state. So only plain data gets one. */
aj_status aj_array_lend(aj_array *array)
{
    REQUIRE(array);
    buffer *memory = array->buffer;
    if (array->grad && memory->active_in && recorder_current()) {
        TRY(map(array));
        aj_array_unmap(array);
    }
    if (array->grad || memory->ever_attached || atomic_exchange(&memory->is_lent, true))
        return AJ_OK;
    aj_status status = map(array);
    memory->is_lent = status == AJ_OK;
    return status;
}

void aj_array_unmap(aj_array *array)
{
    uint32_t maps = array ? array->buffer->maps : 0;
    while (maps && !atomic_compare_exchange_weak(&array->buffer->maps, &maps, maps - 1)) {
    }
}
