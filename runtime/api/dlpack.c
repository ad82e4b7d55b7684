/* Arrays to and from DLPack tensors. Neither way copies, and both keep the memory mapped for as
 * long as the other library can write it. */
#include "runtime/api/dlpack.h"

#include <limits.h>
#include <stdio.h>

#include "runtime/memory/array.h"
#include "support/abi.h"
#include "support/memory.h"

enum {
    MOST_AXES = AJ_MAX_DIMS + 2, /* an array of matrices */
    NAME_BYTES = 32,
    LEGACY_STREAM = 1 /* CUDA's other name for the NULL stream */
};

static dl_dtype dtype_of(ir_type scalar)
{
    dl_dtype dtype = {DL_INT, (uint8_t)(ir_type_size(scalar) * CHAR_BIT), 1};
    if (scalar == IR_BOOL)
        dtype.code = DL_BOOL;
    else if (scalar == IR_BF16)
        dtype.code = DL_BFLOAT;
    else if (ir_is_float(scalar))
        dtype.code = DL_FLOAT;
    else if (scalar >= IR_U8)
        dtype.code = DL_UINT;
    return dtype;
}

static aj_status check_shareable(const type *element)
{
    if (element->scalar == IR_VOID)
        return fail(AJ_ERR_TYPE,
                    "DLPack has no type for %s; share arrays of scalars, vectors or matrices",
                    element->name);
    return AJ_OK;
}

static uint32_t component_axes(const type *element)
{
    return element->kind == TYPE_SCALAR ? 0 : element->ndim;
}

/* ------------------------------------------------------------------------------------ exporting */

typedef struct {
    dl_versioned versioned; /* only one of these two is handed out */
    dl_legacy legacy;
    aj_array *array;
    bool on_unknown_stream;
    int64_t shape[MOST_AXES];
    int64_t strides[MOST_AXES];
} loan;

/* Consumers call a deleter with their work still queued, and by then their stream may be gone. So
 * nothing less than the whole context can be waited for. */
static void end_loan(loan *lent)
{
    aj_device *device = lent->array->device;
    if (lent->on_unknown_stream)
        device->backend->finish(device);
    aj_array_unmap(lent->array);
    aj_array_release(lent->array);
    mem_free(lent);
}

static void delete_versioned(dl_versioned *tensor)
{
    if (tensor)
        end_loan(tensor->manager_ctx);
}

static void delete_legacy(dl_legacy *tensor)
{
    if (tensor)
        end_loan(tensor->manager_ctx);
}

static dl_tensor describe(const aj_array *array, loan *lent)
{
    const layout *where = &array->layout;
    const type *element = array->type;
    for (uint32_t axis = 0; axis < where->ndim; axis++) {
        lent->shape[axis] = where->view.shape[axis];
        lent->strides[axis] = where->view.strides[axis] / (int64_t)ir_type_size(element->scalar);
    }
    int64_t stride = 1;
    for (uint32_t axis = component_axes(element); axis-- > 0;) {
        lent->shape[where->ndim + axis] = element->shape[axis];
        lent->strides[where->ndim + axis] = stride;
        stride *= element->shape[axis];
    }
    dl_device gpu = {DL_CUDA, array->device->ordinal};
    return (dl_tensor){
        .data = where->count ? where->view.data : NULL,
        .device = device_is_host(array->device) ? (dl_device){DL_CPU, 0} : gpu,
        .ndim = (int32_t)(where->ndim + component_axes(element)),
        .dtype = dtype_of(element->scalar),
        .shape = lent->shape,
        .strides = lent->strides,
    };
}

/* Freeing already waits for our own streams, and through them for the legacy one. */
static aj_status order_consumer(aj_device *device, aj_stream *consumer, bool *unknown)
{
    *unknown = !device_is_host(device);
    if (!consumer)
        return AJ_OK;
    if (device_is_host(device))
        return fail(AJ_ERR_ARGUMENT, "an array on the CPU is shared without a stream");
    aj_stream *current = NULL;
    TRY(aj_device_get_stream(device, &current));
    void *native = aj_stream_native(consumer);
    bool shared = native == aj_stream_native(current);
    aj_status status = shared ? AJ_OK : aj_stream_wait_stream(consumer, current);
    *unknown =
        (uintptr_t)native > LEGACY_STREAM && (!shared || device->backend->is_borrowed(current));
    aj_stream_release(current);
    return status;
}

static aj_status start_loan(aj_array *array, aj_stream *consumer, loan **out)
{
    TRY(check_shareable(array->type));
    loan *lent = mem_alloc(sizeof *lent);
    if (!lent)
        return AJ_ERR_MEMORY;

    /* Mapping may queue a tape's copies, which the consumer has to wait for too. */
    aj_status status = aj_array_map(array);
    if (status != AJ_OK) {
        mem_free(lent);
        return status;
    }
    lent->array = aj_array_retain(array);
    status = order_consumer(array->device, consumer, &lent->on_unknown_stream);
    if (status != AJ_OK) {
        end_loan(lent);
        return status;
    }
    *out = lent;
    return AJ_OK;
}

aj_status aj_array_to_dlpack(aj_array *array, aj_stream *consumer, dl_versioned **out)
{
    REQUIRE_OUT(out);
    REQUIRE(array);
    loan *lent = NULL;
    TRY(start_loan(array, consumer, &lent));
    lent->versioned = (dl_versioned){
        .version = {.major = DL_MAJOR_VERSION},
        .manager_ctx = lent,
        .deleter = delete_versioned,
        .flags = array->read_only ? DL_FLAG_READ_ONLY : 0,
        .dl_tensor = describe(array, lent),
    };
    *out = &lent->versioned;
    return AJ_OK;
}

aj_status aj_array_to_legacy_dlpack(aj_array *array, aj_stream *consumer, dl_legacy **out)
{
    REQUIRE_OUT(out);
    REQUIRE(array);
    if (array->read_only)
        return fail(AJ_ERR_ARGUMENT, "the array is read-only, which legacy DLPack cannot say; ask "
                                     "for DLPack 1, or share a copy");
    loan *lent = NULL;
    TRY(start_loan(array, consumer, &lent));
    lent->legacy = (dl_legacy){describe(array, lent), lent, delete_legacy};
    *out = &lent->legacy;
    return AJ_OK;
}

/* ------------------------------------------------------------------------------------ importing */

static void dlpack_delete(void *versioned)
{
    dl_versioned *tensor = versioned;
    if (tensor->deleter)
        tensor->deleter(tensor);
}

static void dlpack_delete_legacy(void *legacy)
{
    dl_legacy *tensor = legacy;
    if (tensor->deleter)
        tensor->deleter(tensor);
}

static aj_status find_device(dl_device given, aj_device **out)
{
    if (given.device_type == DL_CPU || given.device_type == DL_CUDA_HOST)
        return device_cpu(out);
    if (given.device_type != DL_CUDA && given.device_type != DL_CUDA_MANAGED)
        return fail(AJ_ERR_TYPE,
                    "the tensor is on a device of DLPack type %d; move it to the CPU or to CUDA",
                    given.device_type);
    char name[NAME_BYTES];
    (void)snprintf(name, sizeof name, "cuda:%d", given.device_id);
    return aj_device_get(name, out);
}

static aj_status find_scalar(dl_dtype given, ir_type *out)
{
    for (ir_type scalar = IR_BOOL; scalar <= IR_F64; scalar++) {
        dl_dtype known = dtype_of(scalar);
        if (known.code == given.code && known.bits == given.bits && given.lanes == 1) {
            *out = scalar;
            return AJ_OK;
        }
    }
    if (given.code == DL_COMPLEX)
        return fail(AJ_ERR_TYPE,
                    "no type matches the tensor's complex%u; convert it to real floats",
                    given.bits);
    return fail(AJ_ERR_TYPE,
                "no type matches the tensor's (DLPack code %u, %u bits, %u lanes); convert it",
                given.code, given.bits, given.lanes);
}

/* Other libraries lack some unsigned types, and some of them bool. */
static bool can_stand_for(ir_type given, ir_type wanted)
{
    return given == wanted || (!ir_is_float(given) && !ir_is_float(wanted) &&
                               ir_type_size(given) == ir_type_size(wanted));
}

static aj_status find_element(dl_dtype given, const char *dtype, const type **out)
{
    ir_type scalar = IR_VOID;
    TRY(find_scalar(given, &scalar));
    if (!dtype)
        return type_scalar(scalar, out);
    TRY(type_parse(dtype, out));
    TRY(check_shareable(*out));
    if (!can_stand_for(scalar, (*out)->scalar))
        return fail(AJ_ERR_TYPE, "a tensor of %s cannot be an array of %s; convert it first",
                    ir_type_name(scalar), (*out)->name);
    return AJ_OK;
}

static aj_status check_components(const dl_tensor *tensor, const type *element)
{
    int32_t axes = (int32_t)component_axes(element);
    int64_t wanted[AJ_MAX_DIMS] = {0};
    bool fits = tensor->ndim >= axes;
    for (int32_t axis = 0; axis < axes; axis++) {
        wanted[axis] = element->shape[axis];
        fits = fits && tensor->shape[tensor->ndim - axes + axis] == wanted[axis];
    }
    if (!fits)
        return fail(AJ_ERR_TYPE, "an array of %s needs a tensor whose shape ends in %s",
                    element->name, spell_shape(wanted, (uint32_t)axes).text);
    if (!tensor->strides || !tensor->data)
        return AJ_OK;

    int64_t stride = 1;
    for (int32_t axis = tensor->ndim - 1; axis >= tensor->ndim - axes; axis--) {
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride)
            return fail(AJ_ERR_ARGUMENT,
                        "the components of each %s need to be adjacent and in order; make the "
                        "tensor contiguous first",
                        element->name);
        stride *= tensor->shape[axis];
    }
    return AJ_OK;
}

/* A tensor with no axes of its own is an array of one element. */
static aj_status read_axes(const dl_tensor *tensor, const type *element, aj_array_info *info)
{
    int32_t axes = tensor->ndim - (int32_t)component_axes(element);
    if (axes > AJ_MAX_DIMS)
        return fail(AJ_ERR_TYPE, "an array has at most %d dimensions, not %d; reshape the tensor",
                    AJ_MAX_DIMS, axes);
    const int64_t one = 1;
    layout packed;
    TRY(layout_make(&packed, NULL, element->size, axes ? axes : 1, axes ? tensor->shape : &one,
                    NULL));
    info->ndim = packed.ndim;
    int64_t scalar_size = (int64_t)ir_type_size(element->scalar);
    for (uint32_t axis = 0; axis < packed.ndim; axis++) {
        info->shape[axis] = packed.view.shape[axis];
        info->strides[axis] = packed.view.strides[axis];
        if (axes && tensor->strides &&
            __builtin_mul_overflow(tensor->strides[axis], scalar_size, &info->strides[axis]))
            return fail(AJ_ERR_ARGUMENT, "the tensor's stride on axis %u is too large", axis);
    }
    return AJ_OK;
}

static aj_status read_tensor(const dl_tensor *tensor, const char *dtype, aj_array_info *info)
{
    if (tensor->ndim < 0 || (tensor->ndim && !tensor->shape))
        return fail(AJ_ERR_ARGUMENT, "the tensor has no valid shape");
    const type *element = NULL;
    TRY(find_device(tensor->device, &info->device));
    TRY(find_element(tensor->dtype, dtype, &element));
    TRY(check_components(tensor, element));
    info->dtype = element->spelling;
    info->data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    return read_axes(tensor, element, info);
}

/* The producer can write the memory at any time, even if we may not, so it is never unmapped. But
 * memory that adjit lent it is mapped for as long as that loan lasts. */
static aj_status adopt(const aj_array_info *info, void (*deleter)(void *), void *tensor,
                       aj_array **out)
{
    TRY(aj_array_wrap(info, deleter, tensor, out));
    aj_status status = (*out)->keeper ? AJ_OK : aj_array_map(*out);
    if (status != AJ_OK) {
        array_set_deleter(*out, NULL, NULL);
        aj_array_release(*out);
        *out = NULL;
    }
    return status;
}

aj_status aj_array_from_dlpack(dl_versioned *tensor, const char *dtype, uint32_t flags,
                               aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(tensor);
    if (tensor->version.major != DL_MAJOR_VERSION)
        return fail(AJ_ERR_UNSUPPORTED, "the tensor has DLPack version %u.%u; ask for version %d",
                    tensor->version.major, tensor->version.minor, DL_MAJOR_VERSION);
    aj_array_info info = {.size = sizeof info, .flags = flags};
    if (tensor->flags & DL_FLAG_READ_ONLY)
        info.flags |= AJ_READ_ONLY;
    TRY(read_tensor(&tensor->dl_tensor, dtype, &info));
    return adopt(&info, dlpack_delete, tensor, out);
}

aj_status aj_array_from_legacy_dlpack(dl_legacy *tensor, const char *dtype, uint32_t flags,
                                      aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(tensor);
    aj_array_info info = {.size = sizeof info, .flags = flags};
    TRY(read_tensor(&tensor->dl_tensor, dtype, &info));
    return adopt(&info, dlpack_delete_legacy, tensor, out);
}
