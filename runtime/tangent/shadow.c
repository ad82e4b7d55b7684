#include "runtime/tangent/shadow.h"

#include "runtime/op/barrier.h"
#include "runtime/op/bytes.h"
#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "support/lock.h"
#include "support/memory.h"

/* One direction's tangents. With neither, they are zero and have not been needed yet. */
typedef struct {
    aj_array *bytes;
    watch *borrowed; /* in use while there are no `bytes` */
} tangents;

struct shadow {
    interval interval; /* of the values; first, so that an interval is its shadow */
    const tangent_scope *scope;
    buffer *values;
    aj_array *keeper; /* of wrapped values, whose memory may be wrapped again after a release */

    uintptr_t floats_low;
    uintptr_t floats_high;

    bool has_checksum;
    uint64_t checksum; /* of the values */

    uint32_t directions;
    tangents along[];
};

/* Those of every thread. The set changes under the runtime's lock. */
static interval_set shadows;

typedef struct {
    const tangent_scope *scope; /* each of these may be NULL, for any */
    const aj_device *device;
    const buffer *values;
} query;

static bool matches(interval *found, void *context)
{
    const shadow *candidate = (shadow *)found;
    const query *wanted = context;
    return (!wanted->scope || candidate->scope == wanted->scope) &&
           (!wanted->device || candidate->values->device == wanted->device) &&
           (!wanted->values || candidate->values == wanted->values);
}

static shadow *look_up(query wanted, uintptr_t low, uintptr_t high)
{
    runtime_lock();
    shadow *found = (shadow *)intervals_find(&shadows, low, high, matches, &wanted);
    runtime_unlock();
    return found;
}

static void free_all(query wanted, uintptr_t low, uintptr_t high)
{
    for (;;) {
        runtime_lock();
        shadow *found = (shadow *)intervals_find(&shadows, low, high, matches, &wanted);
        if (found) {
            intervals_remove(&shadows, &found->interval);
            found->values->shadows--;
        }
        runtime_unlock();
        if (!found)
            return;
        for (uint32_t direction = 0; direction < found->directions; direction++)
            aj_array_release(found->along[direction].bytes);
        aj_array_release(found->keeper);
        mem_free(found);
    }
}

static void forget_shadows(buffer *memory)
{
    free_all((query){.values = memory}, memory->low, memory->high);
}

void shadows_free(tangent_scope *scope)
{
    free_all((query){.scope = scope}, 0, UINTPTR_MAX);
    watches_clear(&scope->borrowed);
}

buffer *shadow_buffer(const shadow *of, uint32_t direction)
{
    return of->along[direction].bytes->buffer;
}

layout shadow_layout(const shadow *of, const layout *where, uint32_t direction)
{
    const tangents *held = &of->along[direction];
    char *start = (held->bytes ? held->bytes : watch_values(held->borrowed))->layout.view.data;
    if (held->bytes)
        start += of->interval.low % KEPT_ALIGNMENT;
    return layout_moved(where, start + ((uintptr_t)where->view.data - of->interval.low));
}

bool shadow_has_floats(const shadow *of, const layout *where)
{
    return where->low < of->floats_high && of->floats_low < where->high;
}

/* ----------------------------------------------------------------------- writes by outside code */

static aj_status find_checksum(const shadow *of, uint64_t *out)
{
    return elements_checksum(of->values->device, of->interval.low, of->interval.high, out);
}

/* No outside code runs in the middle of a graph. */
aj_status shadow_take_checksum(shadow *of)
{
    of->has_checksum = false;
    if (!of->values->maps || capture_current())
        return AJ_OK;
    TRY(find_checksum(of, &of->checksum));
    of->has_checksum = true;
    return AJ_OK;
}

aj_status shadow_accept_values(tangent_scope *scope, const aj_array *array)
{
    shadow *found =
        look_up((query){scope, array->device, NULL}, array->layout.low, array->layout.high);
    return found ? shadow_take_checksum(found) : AJ_OK;
}

static aj_status check_unchanged(shadow *of)
{
    if (!of->has_checksum)
        return AJ_OK;
    uint64_t now = 0;
    TRY(find_checksum(of, &now));
    if (now != of->checksum)
        return fail(
            AJ_ERR_GRADIENT,
            "an array with a tangent was written through a mapped view, such as NumPy's or "
            "PyTorch's, which forward mode cannot follow; write it with assign(), a copy, a "
            "kernel or a custom op");
    of->has_checksum = of->values->maps != 0;
    return AJ_OK;
}

/* --------------------------------------------------------------------------- finding and making */

static aj_status refuse_overlap(void)
{
    return fail(AJ_ERR_GRADIENT, "two arrays that were made separately share part of their memory, "
                                 "so forward mode cannot give them one tangent; make them views of "
                                 "one array");
}

static aj_status check_capture(const tangent_scope *scope)
{
    if (scope->capture == outer_capture_serial())
        return AJ_OK;
    return fail(AJ_ERR_STATE, "a graph can hold tangents only if forward mode begins and ends "
                              "inside its capture");
}

aj_status shadow_find(tangent_scope *scope, const aj_device *device, const layout *where,
                      shadow **out)
{
    *out = where->count ? look_up((query){scope, device, NULL}, where->low, where->high) : NULL;
    if (!*out)
        return AJ_OK;
    if (where->low < (*out)->interval.low || where->high > (*out)->interval.high)
        return refuse_overlap();
    TRY(check_capture(scope));
    return check_unchanged(*out);
}

static void note_floats(shadow *of, const layout *where, const type *element)
{
    if (!ir_is_float(element->scalar))
        return;
    of->floats_low = where->low < of->floats_low ? where->low : of->floats_low;
    of->floats_high = where->high > of->floats_high ? where->high : of->floats_high;
}

static bool fills(const layout *where, const buffer *memory)
{
    return where->dense && where->low == memory->low && where->high == memory->high;
}

static aj_status shadow_new(tangent_scope *scope, buffer *values, shadow **out)
{
    uint32_t directions = scope->mode.directions;
    shadow *made = mem_alloc(sizeof *made + directions * sizeof(tangents));
    aj_status status = made ? AJ_OK : AJ_ERR_MEMORY;
    if (status == AJ_OK && values->wrapped)
        status = array_in(values, NULL, &(layout){0}, &made->keeper);
    if (status != AJ_OK) {
        mem_free(made);
        return status;
    }
    made->interval = (interval){.low = values->low, .high = values->high};
    made->scope = scope;
    made->values = values;
    made->directions = directions;
    made->floats_low = UINTPTR_MAX;
    values->forget[NOTES_OF_TANGENTS] = forget_shadows;
    runtime_lock();
    intervals_insert(&shadows, &made->interval);
    values->shadows++;
    runtime_unlock();
    *out = made;
    return AJ_OK;
}

static aj_status allocate_for(const buffer *values, bool zeroed, aj_array **out)
{
    int64_t bytes = (int64_t)(values->high - values->low + values->low % KEPT_ALIGNMENT);
    TRY(array_of_scalars(values->device, IR_U8, 1, &bytes, zeroed, out));
    aj_status status = capture_keep(*out);
    if (status != AJ_OK) {
        aj_array_release(*out);
        *out = NULL;
    }
    return status;
}

static aj_status take_ownership(const shadow *of, tangents *held, bool keeps_tangents)
{
    if (held->bytes)
        return AJ_OK;
    TRY(allocate_for(of->values, keeps_tangents && !held->borrowed, &held->bytes));
    if (!keeps_tangents || !held->borrowed)
        return AJ_OK;
    const aj_array *borrowed = watch_values(held->borrowed);
    char *start = (char *)held->bytes->layout.view.data + of->interval.low % KEPT_ALIGNMENT;
    return bytes_copy(borrowed->device, start, borrowed->device, borrowed->layout.view.data,
                      layout_bytes(&borrowed->layout));
}

aj_status shadow_prepare_read(shadow *of)
{
    for (uint32_t direction = 0; of && direction < of->directions; direction++) {
        if (!of->along[direction].borrowed)
            TRY(take_ownership(of, &of->along[direction], true));
    }
    return AJ_OK;
}

static aj_status find_or_make(tangent_scope *scope, aj_device *device, const layout *where,
                              shadow **out)
{
    TRY(shadow_find(scope, device, where, out));
    if (*out)
        return AJ_OK;
    buffer *values = where->buffer;
    if (!values)
        return fail(AJ_ERR_INTERNAL, "internal error: a tangent of memory with no buffer");
    if (look_up((query){scope, device, NULL}, values->low, values->high))
        return refuse_overlap();
    TRY(check_capture(scope));
    return shadow_new(scope, values, out);
}

aj_status shadow_claim(tangent_scope *scope, aj_device *device, const layout *where,
                       const type *element, bool replaces, shadow **out)
{
    TRY(find_or_make(scope, device, where, out));
    shadow *of = *out;
    note_floats(of, where, element);
    for (uint32_t direction = 0; direction < of->directions; direction++) {
        TRY(take_ownership(of, &of->along[direction], !replaces || !fills(where, of->values)));
        TRY(before_write(of->along[direction].bytes));
    }
    return AJ_OK;
}

aj_status shadow_borrow(tangent_scope *scope, const aj_array *array, uint32_t direction,
                        aj_array *tangent, bool *done)
{
    const layout *where = &array->layout;
    shadow *of = look_up((query){scope, array->device, NULL}, where->low, where->high);
    bool is_unset = !of || (of->values == array->buffer && !of->along[direction].bytes &&
                            !of->along[direction].borrowed);
    *done = is_unset && fills(where, array->buffer) && tangent->layout.dense &&
            tangent->device == array->device && !scope->capture && !capture_current();
    if (!*done)
        return AJ_OK;

    watch *on = NULL;
    TRY(buffer_settle(tangent->buffer));
    TRY(watch_add(&scope->borrowed, tangent, &tangent->layout, WATCH_KEEP, &on));
    TRY(find_or_make(scope, array->device, where, &of));
    of->along[direction].borrowed = on;
    note_floats(of, where, array->type);
    return shadow_take_checksum(of);
}
