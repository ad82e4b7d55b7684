#include "runtime/op/elements.h"

#include <string.h>

#include "runtime/op/bytes.h"
#include "runtime/op/capture.h"
#include "runtime/op/strided.h"
#include "support/hash.h"
#include "support/memory.h"

/* An array that lives on the stack, and so must not be retained. */
static aj_array borrow(aj_device *device, const type *element, layout where)
{
    return (aj_array){.device = device, .type = element, .layout = where};
}

aj_status borrow_bytes(aj_device *device, uintptr_t data, size_t bytes, aj_array *out)
{
    int64_t count = (int64_t)bytes;
    *out = (aj_array){.device = device};
    TRY(type_scalar(IR_U8, &out->type));
    return layout_make(&out->layout, (void *)data, 1, 1, &count, NULL);
}

/* `from`, which has one element, repeated to the shape of `model`. */
static aj_array broadcast(const aj_array *from, const aj_array *model)
{
    layout where = model->layout;
    memset(where.view.strides, 0, sizeof where.view.strides);
    return borrow(from->device, from->type, layout_moved(&where, from->layout.view.data));
}

static aj_status apply_strided(strided_op kind, const aj_array *to, const aj_array *from)
{
    return strided_apply(kind, to, from, !device_is_host(to->device));
}

static aj_status touch(const aj_array *array)
{
    TRY(buffer_settle(array->buffer));
    return capture_keep(array);
}

aj_status elements_clone(const aj_array *array, aj_device *device, aj_array **out)
{
    TRY(array_like(array, device, false, out));
    aj_status status = elements_copy(*out, array);
    if (status != AJ_OK) {
        aj_array_release(*out);
        *out = NULL;
    }
    return status;
}

typedef aj_status (*operation)(const aj_array *to, const aj_array *from);

static aj_status through_clone(operation apply, const aj_array *to, const aj_array *from,
                               aj_device *device)
{
    aj_array *clone = NULL;
    TRY(elements_clone(from, device, &clone));
    aj_status status = apply(to, clone);
    aj_array_release(clone);
    return status;
}

static aj_status run_operation(const aj_array *to, const aj_array *from, const void *apply)
{
    return (*(const operation *)apply)(to, from);
}

/* Forward mode is paused while it calls `apply`. */
static aj_status with_tangents(operation apply, const aj_array *to, const aj_array *from)
{
    return tangent_current()->apply(run_operation, apply == elements_copy, to, from,
                                    (const void *)&apply);
}

static aj_status copy_dense(const aj_array *to, const aj_array *from)
{
    return bytes_copy(to->device, to->layout.view.data, from->device, from->layout.view.data,
                      layout_bytes(&to->layout));
}

static aj_status copy_between_devices(const aj_array *to, const aj_array *from)
{
    /* Either GPU's stream may be the one on which the caller has ordered the copy. */
    if (!device_is_host(from->device) && !device_is_host(to->device))
        TRY(bytes_follow(from->device, to->device));

    if (!from->layout.dense)
        return through_clone(elements_copy, to, from, from->device);
    if (!to->layout.dense)
        return through_clone(elements_copy, to, from, to->device);

    return copy_dense(to, from);
}

aj_status elements_copy(const aj_array *to, const aj_array *from)
{
    if (!layout_bytes(&to->layout) || arrays_equal(to, from))
        return AJ_OK;
    if (tangent_current())
        return with_tangents(elements_copy, to, from);
    TRY(touch(to));
    TRY(touch(from));
    if (to->device != from->device)
        return copy_between_devices(to, from);
    if (arrays_overlap(to, from))
        return through_clone(elements_copy, to, from, from->device);
    if (to->layout.dense && from->layout.dense)
        return copy_dense(to, from);
    return apply_strided(STRIDED_COPY, to, from);
}

aj_status elements_read(const aj_array *array, void *host)
{
    aj_device *cpu = NULL;
    TRY(device_cpu(&cpu));
    aj_array to = borrow(cpu, array->type, layout_packed(&array->layout, host));
    TRY(capture_check_readable(array));
    aj_graph *paused = capture_pause();
    aj_status status = elements_copy(&to, array);
    capture_resume(paused);
    return status;
}

aj_status elements_write(const aj_array *array, const void *host)
{
    aj_device *cpu = NULL;
    TRY(device_cpu(&cpu));
    aj_array from = borrow(cpu, array->type, layout_packed(&array->layout, (void *)host));
    if (!capture_current())
        return elements_copy(array, &from);

    /* The host's memory will be gone by the time that the graph runs. */
    aj_array *kept = NULL;
    aj_graph *paused = capture_pause();
    aj_status status = elements_clone(&from, array->device, &kept);
    capture_resume(paused);
    if (status == AJ_OK)
        status = elements_copy(array, kept);
    aj_array_release(kept);
    return status;
}

aj_status elements_upload(const aj_array *model, const void *host, aj_array **out)
{
    TRY(array_like(model, model->device, false, out));
    return elements_write(*out, host);
}

static bool is_zero(const char *element, size_t bytes)
{
    for (size_t i = 0; element && i < bytes; i++) {
        if (element[i])
            return false;
    }
    return true;
}

/* Doubling what is already filled needs no kernel, and so no compiler. */
aj_status elements_repeat(aj_device *device, void *memory, size_t bytes, const void *element,
                          size_t element_bytes)
{
    if (is_zero(element, element_bytes))
        return bytes_zero(device, memory, bytes);
    if (bytes_can_fill(device, element_bytes))
        return bytes_fill(device, memory, bytes, element, element_bytes);

    aj_array first;
    TRY(borrow_bytes(device, (uintptr_t)memory, element_bytes, &first));
    TRY(elements_write(&first, element));
    return bytes_repeat(device, memory, element_bytes, bytes);
}

static aj_status run_fill(const aj_array *to, const aj_array *from, const void *element)
{
    (void)from;
    return elements_fill(to, element);
}

aj_status elements_fill(const aj_array *array, const void *element)
{
    if (!layout_bytes(&array->layout))
        return AJ_OK;
    if (tangent_current())
        return tangent_current()->apply(run_fill, true, array, NULL, element);
    TRY(touch(array));
    const layout *where = &array->layout;
    if (where->dense)
        return elements_repeat(array->device, where->view.data, layout_bytes(where), element,
                               where->element_size);

    const int64_t one = 1;
    aj_array *pattern = NULL;
    TRY(array_new(array->device, array->type, 1, &one, false, &pattern));
    aj_status status = elements_fill(pattern, element);
    if (status == AJ_OK) {
        aj_array repeated = broadcast(pattern, array);
        status = apply_strided(STRIDED_COPY, array, &repeated);
    }
    aj_array_release(pattern);
    return status;
}

aj_status elements_add(const aj_array *to, const aj_array *from)
{
    if (tangent_current())
        return with_tangents(elements_add, to, from);
    if (to->device != from->device || arrays_overlap(to, from))
        return through_clone(elements_add, to, from, to->device);
    TRY(touch(to));
    TRY(touch(from));
    return apply_strided(STRIDED_ADD, to, from);
}

aj_status elements_subtract(const aj_array *to, const aj_array *from)
{
    if (tangent_current())
        return with_tangents(elements_subtract, to, from);
    if (to->device != from->device || arrays_overlap(to, from))
        return through_clone(elements_subtract, to, from, to->device);
    TRY(touch(to));
    TRY(touch(from));
    return apply_strided(STRIDED_SUBTRACT, to, from);
}

static void clear_scalars(const aj_array *model, char *values, const char *a, const char *b,
                          bool equal)
{
    const type *element = model->type;
    size_t bytes = layout_bytes(&model->layout);
    for (size_t start = 0; start < bytes; start += element->size) {
        for (uint32_t i = 0; i < element->leaf_count; i++) {
            size_t at = start + element->leaves[i].offset;
            size_t size = ir_type_size(element->leaves[i].scalar);
            if ((memcmp(a + at, b + at, size) == 0) == equal)
                memset(values + at, 0, size);
        }
    }
}

static aj_status clear_on_host(const aj_array *array, const aj_array *a, const aj_array *b,
                               bool equal, char *host)
{
    size_t bytes = layout_bytes(&array->layout);
    TRY(elements_read(array, host));
    TRY(elements_read(a, host + bytes));
    TRY(elements_read(b, host + 2 * bytes));
    clear_scalars(array, host, host + bytes, host + 2 * bytes, equal);
    return elements_write(array, host);
}

typedef struct {
    const aj_array *a;
    const aj_array *b;
    bool equal;
} clearing;

static aj_status run_clearing(const aj_array *to, const aj_array *from, const void *context)
{
    const clearing *where = context;
    (void)from;
    return elements_clear_where(to, where->a, where->b, where->equal);
}

aj_status elements_clear_where(const aj_array *array, const aj_array *a, const aj_array *b,
                               bool equal)
{
    if (tangent_current())
        return tangent_current()->apply(run_clearing, false, array, NULL, &(clearing){a, b, equal});
    char *host = mem_alloc(3 * layout_bytes(&array->layout));
    if (!host)
        return AJ_ERR_MEMORY;
    aj_status status = clear_on_host(array, a, b, equal, host);
    mem_free(host);
    return status;
}

aj_status elements_equal(const aj_array *a, const aj_array *b, bool *equal)
{
    size_t bytes = layout_bytes(&a->layout);
    char *host = mem_alloc(2 * bytes);
    aj_status status = host ? elements_read(a, host) : AJ_ERR_MEMORY;
    if (status == AJ_OK)
        status = elements_read(b, host + bytes);
    *equal = status == AJ_OK && memcmp(host, host + bytes, bytes) == 0;
    mem_free(host);
    return status;
}

static aj_status hash_by_kernel(aj_array *bytes, uint64_t *out)
{
    ir_type word = IR_U64;
    while ((bytes->layout.low | bytes->layout.high) % ir_type_size(word))
        word--;
    TRY(type_scalar(word, &bytes->type));
    aj_array *total = NULL;
    TRY(array_of_scalars(bytes->device, IR_U64, 1, &(int64_t){1}, true, &total));
    aj_status status = strided_hash(bytes, total, false);
    if (status == AJ_OK)
        status = elements_read(total, out);
    aj_array_release(total);
    return status;
}

aj_status elements_checksum(aj_device *device, uintptr_t low, uintptr_t high, uint64_t *out)
{
    aj_array bytes;
    TRY(borrow_bytes(device, low, high - low, &bytes));
    if (device_is_host(device)) {
        *out = hash_of(bytes.layout.view.data, high - low).low;
        return AJ_OK;
    }
    aj_graph *graph = capture_pause();
    tangent_mode *tangents = tangent_pause();
    aj_status status = hash_by_kernel(&bytes, out);
    tangent_resume(tangents);
    capture_resume(graph);
    return status;
}

aj_status elements_are_zero(const aj_array *array, bool *are_zero)
{
    const type *element = array->type;
    size_t bytes = layout_bytes(&array->layout);
    char *host = mem_alloc(bytes);
    aj_status status = host ? elements_read(array, host) : AJ_ERR_MEMORY;
    *are_zero = status == AJ_OK;
    for (size_t start = 0; start < bytes && *are_zero; start += element->size) {
        for (uint32_t i = 0; i < element->leaf_count; i++) {
            ir_type scalar = element->leaves[i].scalar;
            ir_bits bits = ir_read_scalar(scalar, host + start + element->leaves[i].offset);
            *are_zero &= !ir_is_float(scalar) || ir_to_double(scalar, bits) == 0;
        }
    }
    mem_free(host);
    return status;
}

aj_status elements_snapshot(const aj_array *array, aj_array **out)
{
    const layout *where = &array->layout;
    if (layout_span(where) >= layout_bytes(where) || tangent_current())
        return elements_clone(array, array->device, out);

    aj_device *device = array->device;
    int64_t span = (int64_t)layout_span(where);
    ptrdiff_t first = (ptrdiff_t)((uintptr_t)where->view.data - where->low);
    aj_array *bytes = NULL;
    TRY(array_of_scalars(device, IR_U8, 1, &span, false, &bytes));
    char *data = bytes->layout.view.data;
    layout moved = layout_moved(where, data + first);
    aj_status status = touch(array);
    if (status == AJ_OK)
        status = touch(bytes);
    if (status == AJ_OK)
        status = bytes_copy(device, data, device, (char *)where->view.data - first, (size_t)span);
    if (status == AJ_OK)
        status = array_in(bytes->buffer, array->type, &moved, out);
    aj_array_release(bytes);
    return status;
}
