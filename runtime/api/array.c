/* The public calls that make, view and describe arrays. */
#include <string.h>

#include "runtime/device/deferred.h"
#include "runtime/op/callback.h"
#include "runtime/op/elements.h"
#include "runtime/op/modes.h"
#include "support/abi.h"
#include "support/lock.h"

enum {
    ARRAY_FLAGS =
        AJ_REQUIRES_GRAD | AJ_UNINITIALIZED | AJ_READ_ONLY | AJ_RETAIN_GRAD | AJ_PINNED | AJ_ALIAS
};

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
    if ((*out)->element)
        return fail(AJ_ERR_TYPE,
                    "only structs can hold arrays in an array's elements, and %s is none",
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
    (*array)->is_first = !(*array)->keeper;
    if ((*array)->is_first)
        (*array)->buffer->first_array = *array;
    aj_array *grad = NULL;
    aj_status status = AJ_OK;
    if (flags & AJ_REQUIRES_GRAD)
        status = array_like(*array, (*array)->device, true, &grad);
    if (grad) {
        buffer_publish(grad->buffer);
        status = aj_array_set_grad(*array, grad);
        aj_array_release(grad);
    }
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
    TRY(array_make(device, element, ndim, shape, flags, out));
    (*out)->buffer->born_in = recording_serial();
    callback_owns(*out);
    buffer_publish((*out)->buffer);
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

    TRY(array_over(given.device, element, &where, out));
    TRY(apply_flags(out, given.flags));
    array_set_deleter(*out, deleter, context);
    if ((*out)->is_first)
        callback_owns(*out);
    return AJ_OK;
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
    TRY(array_follow_gradient(base));
    TRY(array_in(base->buffer, element, &where, &view));
    aj_status status = gradient_of_view(base, view, &grad);
    if (status != AJ_OK) {
        aj_array_release(view);
        return status;
    }
    view->grad = grad;
    view->follows_gradient = base->is_first || base->follows_gradient;
    view->gradient_changes = base->buffer->gradient_changes;
    view->keeper = base->keeper;
    if (view->keeper)
        view->keeper->references++;
    view->is_constant = base->is_constant;
    view->read_only = base->read_only;
    view->retain_grad = base->retain_grad;
    *out = view;
    return AJ_OK;
}

aj_status aj_array_detach(aj_array *array, aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(array);
    const layout *where = &array->layout;
    TRY(aj_array_view(array, NULL, 0, (int)where->ndim, where->view.shape, where->view.strides,
                      out));
    (*out)->is_constant = true;
    (*out)->retain_grad = false;
    return aj_array_set_grad(*out, NULL);
}

aj_status aj_array_describe(const aj_array *array, aj_array_info *info)
{
    REQUIRE(array);
    REQUIRE(info);
    const layout *where = &array->layout;
    aj_array_info ours = {
        .flags = (array->grad ? AJ_REQUIRES_GRAD : 0) | (array->read_only ? AJ_READ_ONLY : 0) |
                 (array->retain_grad ? AJ_RETAIN_GRAD : 0) |
                 (array->buffer->pinned ? AJ_PINNED : 0) | (array->keeper ? AJ_ALIAS : 0),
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
    TRY(array_follow_gradient(array));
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
    aj_array *old = link ? NULL : atomic_exchange(&array->grad, aj_array_retain(grad));
    if (!link) {
        array->follows_gradient = false;
        array->buffer->gradient_changes += array->is_first;
    }
    runtime_unlock();
    if (grad && !link)
        grad->buffer->ever_attached = true;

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
