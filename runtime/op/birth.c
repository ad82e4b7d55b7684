/* New arrays. One that is made during a capture is zeroed again by each launch of the graph. */
#include "runtime/op/bytes.h"
#include "runtime/op/capture.h"
#include "runtime/op/elements.h"

static aj_status capture_birth(aj_graph *graph, aj_array *array)
{
    const buffer *memory = array->buffer;
    op fill = {OP_FILL, 1, &array, {NULL}};
    TRY(capture_note_write(array));
    TRY(capture_open_op(graph, &fill));
    return capture_close_op(graph, &fill, bytes_zero(array->device, memory->memory, memory->bytes));
}

aj_status array_make(aj_device *device, const type *element, int ndim, const int64_t *shape,
                     uint32_t flags, aj_array **out)
{
    TRY(array_allocate(device, element, ndim, shape, flags, out));
    aj_graph *graph = capture_current();
    if (!graph || !(*out)->buffer->bytes || (flags & AJ_UNINITIALIZED))
        return AJ_OK;
    aj_status status = capture_birth(graph, *out);
    if (status != AJ_OK) {
        aj_array_release(*out);
        *out = NULL;
    }
    return status;
}

aj_status array_new(aj_device *device, const type *element, int ndim, const int64_t *shape,
                    bool zeroed, aj_array **out)
{
    return array_make(device, element, ndim, shape, zeroed ? 0 : AJ_UNINITIALIZED, out);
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
