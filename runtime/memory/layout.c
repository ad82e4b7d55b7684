#include "runtime/memory/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Far above any memory, and low enough that sums of a few such sizes cannot overflow. */
#define LARGEST_SIZE (INT64_C(1) << 59)

static bool product_fits(int64_t a, int64_t b, int64_t *out)
{
    return !__builtin_mul_overflow(a, b, out) && *out <= LARGEST_SIZE && *out >= -LARGEST_SIZE;
}

/* Lists the axes with several elements by falling size of stride, and returns how many there are.
 */
static uint32_t order_axes(const layout *of, uint32_t order[AJ_MAX_DIMS])
{
    const int64_t *strides = of->view.strides;
    uint32_t count = 0;
    for (uint32_t axis = 0; axis < of->ndim; axis++) {
        if (of->view.shape[axis] < 2)
            continue;
        uint32_t slot = count++;
        for (; slot && llabs(strides[order[slot - 1]]) < llabs(strides[axis]); slot--)
            order[slot] = order[slot - 1];
        order[slot] = axis;
    }
    return count;
}

static bool may_self_overlap(const layout *of)
{
    uint32_t order[AJ_MAX_DIMS];
    int64_t block = of->element_size;
    for (uint32_t i = order_axes(of, order); i-- > 0;) {
        int64_t stride = llabs(of->view.strides[order[i]]);
        if (stride < block)
            return true;
        block += stride * (of->view.shape[order[i]] - 1);
    }
    return false;
}

/* Fills in all that follows from the view, whose sizes are known to fit. */
static void derive(layout *of)
{
    int64_t below = 0;
    int64_t above = of->element_size;
    of->count = 1;
    of->dense = true;
    of->wide = false;
    for (uint32_t axis = of->ndim; axis-- > 0;) {
        int64_t extent = of->view.shape[axis];
        int64_t stride = of->view.strides[axis];
        if (extent > 1) {
            of->dense &= stride == of->count * of->element_size;
            *(stride < 0 ? &below : &above) += llabs(stride) * (extent - 1);
        }
        of->wide |= extent > INT32_MAX;
        of->count *= extent;
    }

    uint32_t last = of->ndim - 1;
    of->contiguous = of->view.shape[last] < 2 || of->view.strides[last] == of->element_size;
    of->wide |= below + above > INT32_MAX;
    of->self_overlaps = of->count && may_self_overlap(of);
    of->low = of->count ? (uintptr_t)of->view.data - (uintptr_t)below : 0;
    of->high = of->count ? (uintptr_t)of->view.data + (uintptr_t)above : 0;
}

static void pack_strides(layout *of)
{
    int64_t stride = of->element_size;
    for (uint32_t axis = of->ndim; axis-- > 0;) {
        of->view.strides[axis] = stride;
        stride *= of->view.shape[axis];
    }
}

static aj_status check_sizes(size_t element_size, uint32_t ndim, const int64_t *shape,
                             const int64_t *strides)
{
    int64_t bytes = element_size ? (int64_t)element_size : 1;
    for (uint32_t axis = 0; axis < ndim; axis++) {
        if (shape[axis] < 0)
            return fail(AJ_ERR_ARGUMENT, "an array's extents cannot be negative, as in %s",
                        spell_shape(shape, ndim).text);
        int64_t extent = shape[axis] ? shape[axis] : 1;
        int64_t reach = 0;
        if (!product_fits(bytes, extent, &bytes))
            return fail(AJ_ERR_MEMORY, "an array of shape %s is too large for any memory",
                        spell_shape(shape, ndim).text);
        if (strides && !product_fits(strides[axis], extent, &reach))
            return fail(AJ_ERR_ARGUMENT, "the strides %s reach past any memory",
                        spell_shape(strides, ndim).text);
    }
    return AJ_OK;
}

aj_status layout_make(layout *out, void *data, size_t element_size, int64_t ndim,
                      const int64_t *shape, const int64_t *strides)
{
    if (ndim < 1 || ndim > AJ_MAX_DIMS)
        return fail(AJ_ERR_ARGUMENT, "an array has 1 to %d dimensions, not %" PRId64, AJ_MAX_DIMS,
                    ndim);
    TRY(check_sizes(element_size, (uint32_t)ndim, shape, strides));

    *out = (layout){.view.data = data, .ndim = (uint32_t)ndim};
    out->element_size = (uint32_t)element_size;
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++) {
        out->view.shape[axis] = axis < ndim ? shape[axis] : 1;
        out->view.strides[axis] = axis < ndim && strides ? strides[axis] : 0;
    }
    if (!strides)
        pack_strides(out);
    derive(out);
    return AJ_OK;
}

layout layout_moved(const layout *model, void *data)
{
    layout moved = *model;
    moved.view.data = data;
    moved.buffer = NULL;
    derive(&moved);
    return moved;
}

layout layout_packed(const layout *model, void *data)
{
    layout packed = *model;
    pack_strides(&packed);
    return layout_moved(&packed, data);
}

bool layouts_same_shape(const layout *a, const layout *b)
{
    return a->ndim == b->ndim && memcmp(a->view.shape, b->view.shape, sizeof a->view.shape) == 0;
}

bool layouts_congruent(const layout *a, const layout *b)
{
    if (a->element_size != b->element_size || !layouts_same_shape(a, b))
        return false;
    for (uint32_t axis = 0; axis < a->ndim; axis++) {
        if (a->view.shape[axis] > 1 && a->view.strides[axis] != b->view.strides[axis])
            return false;
    }
    return true;
}

bool layout_covers(const layout *outer, const layout *inner)
{
    bool gapless = !outer->self_overlaps && layout_span(outer) == layout_bytes(outer);
    return (gapless && outer->low <= inner->low && inner->high <= outer->high) ||
           layouts_equal(outer, inner);
}

/* Finds the element of `base` that holds the byte `offset` past its first element, and gives the
 * offset of the same byte in `twin`. */
static bool twin_offset(const layout *base, const layout *twin, int64_t offset, int64_t *out)
{
    uint32_t order[AJ_MAX_DIMS];
    uint32_t count = order_axes(base, order);
    int64_t rest = offset + (int64_t)((uintptr_t)base->view.data - base->low);
    *out = 0;
    for (uint32_t i = 0; i < count; i++) {
        int64_t stride = base->view.strides[order[i]];
        int64_t extent = base->view.shape[order[i]];
        int64_t steps = stride ? rest / llabs(stride) : extent;
        if (steps >= extent)
            return false;
        rest -= steps * llabs(stride);
        *out += (stride < 0 ? extent - 1 - steps : steps) * twin->view.strides[order[i]];
    }
    *out += rest;
    return rest < base->element_size;
}

/* Takes each stride from one step along its axis, and checks it at the axis's far end. */
static bool find_twin_view(ir_array *out, const layout *view, const layout *base,
                           const layout *twin)
{
    int64_t start = (int64_t)((uintptr_t)view->view.data - (uintptr_t)base->view.data);
    int64_t twin_start = 0;
    if (!twin_offset(base, twin, start, &twin_start))
        return false;
    out->data = (char *)twin->view.data + twin_start;

    int64_t corner = start;
    int64_t twin_corner = twin_start;
    for (uint32_t axis = 0; axis < view->ndim; axis++) {
        int64_t steps = view->view.shape[axis] - 1;
        int64_t found = 0;
        if (!steps)
            continue;
        if (!twin_offset(base, twin, start + view->view.strides[axis], &found))
            return false;
        out->strides[axis] = found - twin_start;
        corner += steps * view->view.strides[axis];
        twin_corner += steps * out->strides[axis];
        if (!twin_offset(base, twin, corner, &found) || found != twin_corner)
            return false;
    }

    int64_t last_byte = 0;
    return twin_offset(base, twin, start + view->element_size - 1, &last_byte) &&
           last_byte == twin_start + view->element_size - 1;
}

aj_status layout_transfer(layout *out, const layout *view, const layout *base, const layout *twin)
{
    *out = *view;
    if (!view->count) {
        out->view.data = twin->view.data;
    } else if (layouts_congruent(base, twin)) {
        ptrdiff_t offset = (char *)view->view.data - (char *)base->view.data;
        out->view.data = (char *)twin->view.data + offset;
    } else if (!find_twin_view(&out->view, view, base, twin)) {
        return fail(AJ_ERR_ARGUMENT, "the array's gradient has other strides than the array, and "
                                     "this view of it does not exist; copy the array first");
    }
    derive(out);
    return AJ_OK;
}
