#include "runtime/library/arrays/broadcast.h"

aj_status broadcast_with(broadcast *common, const int64_t *shape, int ndim)
{
    broadcast wider = {.ndim = ndim > common->ndim ? ndim : common->ndim};
    for (int back = 1; back <= wider.ndim; back++) {
        int64_t ours = back <= common->ndim ? common->shape[common->ndim - back] : 1;
        int64_t theirs = back <= ndim ? shape[ndim - back] : 1;
        if (ours != theirs && ours != 1 && theirs != 1)
            return fail(AJ_ERR_ARGUMENT,
                        "shapes %s and %s do not broadcast: from the last axis on, extents must be "
                        "equal or 1",
                        spell_shape(common->shape, common->ndim).text,
                        spell_shape(shape, ndim).text);
        wider.shape[wider.ndim - back] = ours == 1 ? theirs : ours;
    }
    *common = wider;
    return AJ_OK;
}

aj_status broadcast_view(aj_array *array, const broadcast *common, aj_array **out)
{
    const ir_array *where = &array->layout.view;
    int missing = common->ndim - (int)array->layout.ndim;
    int64_t strides[AJ_MAX_DIMS] = {0};
    bool is_same = !missing;
    for (int axis = missing; axis < common->ndim; axis++) {
        bool fits = where->shape[axis - missing] == common->shape[axis];
        strides[axis] = fits ? where->strides[axis - missing] : 0;
        is_same &= fits;
    }
    if (!is_same)
        return aj_array_view(array, NULL, 0, common->ndim, common->shape, strides, out);
    *out = aj_array_retain(array);
    return AJ_OK;
}
