#include "runtime/memory/array.h"

#include <string.h>

#include "runtime/graph/capture.h"
#include "runtime/memory/deferred.h"
#include "runtime/op/bytes.h"
#include "runtime/tangent/mode.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"
#include "support/lock.h"
#include "support/memory.h"

enum {
    ARRAY_FLAGS = AJ_REQUIRES_GRAD | AJ_UNINITIALIZED | AJ_READ_ONLY | AJ_RETAIN_GRAD | AJ_PINNED
};

void buffer_free_memory(buffer *memory)
{
    if (memory->queued)
        buffer_wait(memory);
    if (memory->shadowed)
        tangent_forget(memory);
    if (memory->page_locked)
        cuda_pinned_free(memory->memory);
    else if (memory->memory)
        memory->device->backend->free(memory->device, memory->memory, memory->bytes);
    memory->memory = NULL;
    memory->page_locked = false;
}

static void buffer_release(buffer *memory)
{
    if (--memory->references)
        return;
    buffer_free_memory(memory);
    if (memory->deleter)
        deferred_delete(memory->device, memory->deleter, memory->context);
    mem_free(memory->pattern);
    mem_free(memory);
}

static buffer *buffer_new(aj_device *device)
{
    buffer *memory = mem_alloc(sizeof *memory);
    if (memory) {
        memory->references = 1;
        memory->device = device;
    }
    return memory;
}

aj_status array_in(buffer *memory, const type *element, const layout *where, aj_array **out)
{
    aj_array *array = mem_alloc(sizeof *array);
    *out = array;
    if (!array)
        return AJ_ERR_MEMORY;
    memory->references++;
    array->device = memory->device;
    array->type = element;
    array->layout = *where;
    array->layout.buffer = memory;
    array->buffer = memory;
    atomic_init(&array->references, 1);
    return AJ_OK;
}

aj_status array_of_buffer(buffer *memory, aj_array **out)
{
    const type *byte = NULL;
    int64_t count = (int64_t)memory->bytes;
    layout whole;
    TRY(type_scalar(IR_U8, &byte));
    TRY(layout_make(&whole, memory->memory, 1, 1, &count, NULL));
    return array_in(memory, byte, &whole, out);
}

aj_status buffer_take_memory(buffer *memory, aj_array **out)
{
    buffer *heir = buffer_new(memory->device);
    if (!heir)
        return AJ_ERR_MEMORY;
    buffer_wait(memory);
    heir->memory = memory->memory;
    heir->bytes = memory->bytes;
    aj_status status = array_of_buffer(heir, out);
    buffer *emptied = status == AJ_OK ? memory : heir;
    heir->page_locked = memory->page_locked;
    emptied->memory = NULL;
    emptied->page_locked = false;
    buffer_release(heir);
    return status;
}

static aj_status allocate(buffer *memory)
{
    void *data = NULL;
    aj_status status =
        memory->pinned ? cuda_pinned_allocate(memory->bytes, &data) : AJ_ERR_NOT_FOUND;
    memory->page_locked = status == AJ_OK;
    if (memory->page_locked && memory->born_zero)
        memset(data, 0, memory->bytes);
    if (status == AJ_ERR_NOT_FOUND)
        status = memory->device->backend->allocate(memory->device, memory->bytes, memory->born_zero,
                                                   &data);
    if (status == AJ_OK)
        memory->memory = data;
    return status;
}

/* An array made during a capture is zeroed again by each launch of the graph. */
static aj_status capture_birth(aj_array *array)
{
    const buffer *memory = array->buffer;
    if (!capture_current() || !memory->bytes || !memory->born_zero)
        return AJ_OK;
    TRY(capture_note_write(array, false));
    return bytes_zero(array->device, memory->memory, memory->bytes);
}

/* Reads AJ_UNINITIALIZED and AJ_PINNED from the flags. */
static aj_status array_allocate(aj_device *device, const type *element, int ndim,
                                const int64_t *shape, uint32_t flags, aj_array **out)
{
    *out = NULL;
    layout where;
    TRY(layout_make(&where, NULL, element->size, ndim, shape, NULL));
    buffer *memory = buffer_new(device);
    if (!memory)
        return AJ_ERR_MEMORY;
    memory->bytes = layout_bytes(&where);
    memory->born_zero = !(flags & AJ_UNINITIALIZED);
    memory->pinned = flags & AJ_PINNED;

    aj_array *array = NULL;
    aj_status status = memory->bytes ? allocate(memory) : AJ_OK;
    if (status == AJ_OK) {
        where = layout_moved(&where, memory->memory);
        memory->low = where.low;
        memory->high = where.high;
        status = array_in(memory, element, &where, &array);
    }
    buffer_release(memory);
    if (status == AJ_OK)
        status = capture_birth(array);
    if (status == AJ_OK)
        *out = array;
    else
        aj_array_release(array);
    return status;
}

aj_status array_new(aj_device *device, const type *element, int ndim, const int64_t *shape,
                    bool zeroed, aj_array **out)
{
    return array_allocate(device, element, ndim, shape, zeroed ? 0 : AJ_UNINITIALIZED, out);
}

aj_status array_of_scalars(aj_device *device, ir_type scalar, int ndim, const int64_t *shape,
                           bool zeroed, aj_array **out)
{
    const type *element = NULL;
    TRY(type_scalar(scalar, &element));
    return array_new(device, element, ndim, shape, zeroed, out);
}

aj_status array_like(const aj_array *model, aj_device *device, bool zeroed, aj_array **out)
{
    const layout *where = &model->layout;
    return array_new(device, model->type, (int)where->ndim, where->view.shape, zeroed, out);
}

aj_array *array_retain(aj_array *array)
{
    if (array)
        atomic_fetch_add_explicit(&array->references, 1, memory_order_relaxed);
    return array;
}

void aj_array_release(aj_array *array)
{
    while (array) {
        if (atomic_load_explicit(&array->buffer->released, memory_order_relaxed))
            notice_post(&array->buffer->released);
        if (--array->references)
            return;
        aj_array *grad = array->grad;
        buffer_release(array->buffer);
        mem_free(array);
        array = grad;
    }
}

aj_array *array_gradient(const aj_array *array)
{
    if (!array->grad)
        return NULL;
    runtime_lock();
    aj_array *grad = array_retain(array->grad);
    runtime_unlock();
    return grad;
}

bool type_has_floats(const type *of)
{
    if (of->scalar != IR_VOID)
        return ir_is_float(of->scalar);
    for (uint32_t i = 0; i < of->leaf_count; i++) {
        if (ir_is_float(of->leaves[i].scalar))
            return true;
    }
    return false;
}

aj_status array_check_like(const aj_array *given, const aj_array *model, const char *what)
{
    const layout *has = &given->layout;
    const layout *needs = &model->layout;
    if (given->type != model->type)
        return fail(AJ_ERR_TYPE, "%s needs elements of type %s, but has %s", what,
                    model->type->name, given->type->name);
    if (!layouts_same_shape(has, needs))
        return fail(AJ_ERR_ARGUMENT, "%s needs shape %s, but has %s", what,
                    spell_shape(needs->view.shape, needs->ndim).text,
                    spell_shape(has->view.shape, has->ndim).text);
    return AJ_OK;
}

aj_status aj_type_layout(const char *spelling, size_t *size, size_t *alignment)
{
    REQUIRE(spelling);
    const type *parsed = NULL;
    TRY(type_parse(spelling, &parsed));
    if (size)
        *size = parsed->size;
    if (alignment)
        *alignment = parsed->align;
    return AJ_OK;
}

static aj_status parse_element(const char *dtype, const type **out)
{
    TRY(type_parse(dtype, out));
    if ((*out)->kind == TYPE_ARRAY || (*out)->holds_arrays)
        return fail(AJ_ERR_TYPE, "the elements of an array cannot hold arrays, as %s does",
                    (*out)->name);
    return AJ_OK;
}

static aj_status check_alignment(const layout *where, const type *element)
{
    uintptr_t bits = (uintptr_t)where->view.data;
    for (uint32_t axis = 0; axis < where->ndim; axis++) {
        if (where->view.shape[axis] > 1)
            bits |= (uintptr_t)where->view.strides[axis];
    }
    if (where->count && element->align > 1 && bits % element->align)
        return fail(AJ_ERR_ARGUMENT,
                    "the address and strides of an array of %s must be multiples of %u bytes; "
                    "copy the data first",
                    element->name, element->align);
    return AJ_OK;
}

/* Gives a new array its flags and gradient, or releases it. */
static aj_status apply_flags(aj_array **array, uint32_t flags)
{
    aj_array *grad = NULL;
    aj_status status = AJ_OK;
    if (flags & AJ_REQUIRES_GRAD)
        status = array_like(*array, (*array)->device, true, &grad);
    (*array)->grad = grad;
    (*array)->read_only = flags & AJ_READ_ONLY;
    if (status == AJ_OK && (flags & AJ_RETAIN_GRAD))
        status = aj_array_retain_grad(*array, true);
    if (status != AJ_OK) {
        aj_array_release(*array);
        *array = NULL;
    }
    return status;
}

static aj_status create(aj_device *device, const type *element, int ndim, const int64_t *shape,
                        uint32_t flags, aj_array **out)
{
    TRY(array_allocate(device, element, ndim, shape, flags, out));
    aj_tape *tape = tape_current();
    (*out)->buffer->born_in = tape ? tape_serial(tape) : 0;
    return apply_flags(out, flags);
}

aj_status aj_array_create(aj_device *device, const char *dtype, int ndim, const int64_t *shape,
                          uint32_t flags, aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(device);
    REQUIRE(dtype);
    REQUIRE(shape);
    TRY(abi_check_flags(flags, ARRAY_FLAGS, __func__));
    if ((flags & AJ_PINNED) && !device_is_host(device))
        return fail(AJ_ERR_ARGUMENT, "only an array on the CPU can be pinned, not one on %s",
                    device->name);
    deferred_collect();
    const type *element = NULL;
    TRY(parse_element(dtype, &element));
    aj_status status = create(device, element, ndim, shape, flags, out);
    if (status == AJ_ERR_MEMORY && deferred_finish())
        status = create(device, element, ndim, shape, flags, out);
    return status;
}

static aj_status read_info(const aj_array_info *info, const type **element, layout *where)
{
    if (!info->device || !info->dtype)
        return fail(AJ_ERR_ARGUMENT, "aj_array_wrap: the info needs a device and a dtype");
    TRY(abi_check_flags(info->flags, ARRAY_FLAGS, "aj_array_wrap"));
    TRY(parse_element(info->dtype, element));
    if (info->element_size && info->element_size != (*element)->size)
        return fail(AJ_ERR_ARGUMENT, "an element of type %s has %u bytes, not %zu",
                    (*element)->name, (*element)->size, info->element_size);
    TRY(layout_make(where, info->data, (*element)->size, info->ndim, info->shape, info->strides));
    if (where->count && !info->data)
        return fail(AJ_ERR_ARGUMENT, "aj_array_wrap: the array has elements, but 'data' is NULL");
    return check_alignment(where, *element);
}

aj_status aj_array_wrap(const aj_array_info *info, void (*deleter)(void *context), void *context,
                        aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(info);
    aj_array_info given;
    const type *element = NULL;
    layout where;
    TRY(abi_read(&given, sizeof given, info, "aj_array_info"));
    TRY(read_info(&given, &element, &where));

    buffer *memory = buffer_new(given.device);
    if (!memory)
        return AJ_ERR_MEMORY;
    memory->wrapped = true;
    memory->low = where.low;
    memory->high = where.high;
    aj_status status = array_in(memory, element, &where, out);
    if (status == AJ_OK)
        status = apply_flags(out, given.flags);
    if (status == AJ_OK) {
        memory->deleter = deleter;
        memory->context = context;
    }
    buffer_release(memory);
    return status;
}

static aj_status view_gradient(const aj_array *base, const aj_array *view, aj_array **out)
{
    aj_array *grad = array_gradient(base);
    if (!grad)
        return AJ_OK;
    layout where;
    aj_status status = layout_transfer(&where, &view->layout, &base->layout, &grad->layout);
    if (status == AJ_OK)
        status = array_in(grad->buffer, view->type, &where, out);
    aj_array_release(grad);
    return status;
}

static aj_status place_view(layout *where, const layout *base, int64_t offset)
{
    *where = layout_moved(where, base->view.data);
    if (!where->count)
        return AJ_OK;
    uintptr_t low = where->low + (uintptr_t)offset;
    if (low < base->low || low > base->high || layout_span(where) > base->high - low)
        return fail(AJ_ERR_ARGUMENT, "a view of shape %s reaches outside its array, of shape %s",
                    spell_shape(where->view.shape, where->ndim).text,
                    spell_shape(base->view.shape, base->ndim).text);
    *where = layout_moved(where, (char *)base->view.data + offset);
    return AJ_OK;
}

aj_status aj_array_view(aj_array *base, const char *dtype, int64_t offset, int ndim,
                        const int64_t *shape, const int64_t *strides, aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(base);
    REQUIRE(shape);
    const type *element = base->type;
    layout where;
    if (dtype)
        TRY(parse_element(dtype, &element));
    TRY(layout_make(&where, NULL, element->size, ndim, shape, strides));
    TRY(place_view(&where, &base->layout, offset));
    TRY(check_alignment(&where, element));

    aj_array *view = NULL;
    aj_array *grad = NULL;
    TRY(array_in(base->buffer, element, &where, &view));
    aj_status status = view_gradient(base, view, &grad);
    if (status != AJ_OK) {
        aj_array_release(view);
        return status;
    }
    view->grad = grad;
    view->read_only = base->read_only;
    view->retain_grad = base->retain_grad;
    *out = view;
    return AJ_OK;
}

aj_status aj_array_describe(const aj_array *array, aj_array_info *info)
{
    REQUIRE(array);
    REQUIRE(info);
    const layout *where = &array->layout;
    aj_array_info ours = {
        .flags = (array->grad ? AJ_REQUIRES_GRAD : 0) | (array->read_only ? AJ_READ_ONLY : 0) |
                 (array->retain_grad ? AJ_RETAIN_GRAD : 0) |
                 (array->buffer->pinned ? AJ_PINNED : 0),
        .device = array->device,
        .dtype = array->type->spelling,
        .data = where->view.data,
        .element_size = where->element_size,
        .ndim = where->ndim,
    };
    memcpy(ours.shape, where->view.shape, where->ndim * sizeof ours.shape[0]);
    memcpy(ours.strides, where->view.strides, where->ndim * sizeof ours.strides[0]);
    return abi_write(info, &ours, sizeof ours, "aj_array_info");
}

aj_status aj_array_get_grad(aj_array *array, aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(array);
    *out = array_gradient(array);
    return AJ_OK;
}

static aj_status check_gradient(const aj_array *array, const aj_array *grad)
{
    TRY(array_check_like(grad, array, "the gradient"));
    if (grad->device != array->device)
        return fail(AJ_ERR_ARGUMENT, "the gradient needs to be on %s, but is on %s",
                    array->device->name, grad->device->name);
    if (grad->read_only)
        return fail(AJ_ERR_ARGUMENT, "a gradient cannot be read-only");
    if (arrays_equal(array, grad) && array->layout.count)
        return fail(AJ_ERR_ARGUMENT, "an array cannot be its own gradient");
    return AJ_OK;
}

aj_status aj_array_set_grad(aj_array *array, aj_array *grad)
{
    REQUIRE(array);
    if (grad)
        TRY(check_gradient(array, grad));

    runtime_lock();
    const aj_array *link = grad;
    while (link && link != array)
        link = link->grad;
    aj_array *old = link ? NULL : atomic_exchange(&array->grad, array_retain(grad));
    runtime_unlock();

    aj_array_release(old);
    if (link)
        return fail(AJ_ERR_ARGUMENT, "an array cannot be a gradient of its own gradient");
    return AJ_OK;
}

aj_status aj_array_retain_grad(aj_array *array, bool retain)
{
    REQUIRE(array);
    if (retain && !array->grad)
        return fail(AJ_ERR_ARGUMENT, "retain_grad needs an array with requires_grad");
    array->retain_grad = retain;
    return AJ_OK;
}
