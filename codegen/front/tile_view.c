/* Views of tiles. Each shares its tile's storage, and costs nothing to make. */
#include <inttypes.h>

#include "codegen/front/scope.h"
#include "codegen/front/tile.h"

static int64_t constant_of(const lowering *l, ir_value v)
{
    return (int64_t)ir_at(l->fn, v)->bits;
}

tile_layout tile_layout_of(const lowering *l, const value *tile)
{
    tile_layout layout = {.ndim = tile->view->ndim, .offset = tile->view->start[0]};
    for (uint32_t axis = 0; axis < layout.ndim; axis++) {
        layout.shape[axis] = tile->type->shape[axis];
        layout.steps[axis] = constant_of(l, tile->view->axes[axis].step);
    }

    /* A constant may have been made in a region that has closed since. */
    if (ir_is_constant(l->fn, layout.offset))
        layout.offset = ir_int(l->fn, IR_I32, constant_of(l, layout.offset));
    return layout;
}

void tile_make_dense(tile_layout *layout)
{
    int64_t step = 1;
    for (uint32_t axis = layout->ndim; axis-- > 0; step *= layout->shape[axis])
        layout->steps[axis] = step;
}

bool tile_is_dense(const tile_layout *layout)
{
    tile_layout dense = *layout;
    tile_make_dense(&dense);
    for (uint32_t axis = 0; axis < layout->ndim; axis++) {
        if (layout->shape[axis] > 1 && layout->steps[axis] != dense.steps[axis])
            return false;
    }
    return true;
}

const value *tile_with_layout(lowering *l, const value *tile, const tile_layout *layout)
{
    array_view *view = arena_copy(l->memory, tile->view, 1, sizeof *view);
    const type *of = intern_tile(l->fn->loc, view->storage->element, layout->shape, layout->ndim);
    view->ndim = layout->ndim;
    view->start[0] = layout->offset;
    view->is_tile_view = true;
    view->is_flat = false;
    view->is_of_threads = false;
    for (uint32_t axis = 0; axis < layout->ndim; axis++)
        view->axes[axis] = (view_axis){.extent = ir_int(l->fn, IR_I32, layout->shape[axis]),
                                       .step = ir_int(l->fn, IR_I32, layout->steps[axis])};
    return value_new(l, (value){.kind = VALUE_ARRAY, .type = of, .view = view});
}

ir_value tile_coordinate(lowering *l, const tile_layout *shape, ir_value index, uint32_t axis)
{
    ir_func *fn = l->fn;
    if (shape->shape[axis] == 1)
        return ir_int(fn, IR_I32, 0);
    bool is_leading = true;
    for (uint32_t other = 0; other < axis; other++)
        is_leading &= shape->shape[other] == 1;
    for (uint32_t later = shape->ndim - 1; later > axis; later--)
        index = ir_binary(fn, IR_DIV, index, ir_int(fn, IR_I32, shape->shape[later]));
    return is_leading ? index
                      : ir_binary(fn, IR_REM, index, ir_int(fn, IR_I32, shape->shape[axis]));
}

const value *tile_flat(lowering *l, const value *tile)
{
    array_view *view = arena_copy(l->memory, tile->view, 1, sizeof *view);
    view->is_flat = true;
    view->is_tile_view = true;
    return value_new(l, (value){.kind = VALUE_ARRAY, .type = tile->type, .view = view});
}

/* ------------------------------------------------------------------------------------ subscripts
 */

/* The library's own indices are in range, and a check would hide their form. */
static ir_value checked_index(lowering *l, const value *index, int64_t extent, bool is_trusted)
{
    wide_int known = 0;
    value_expect_integer(l, index, "an index");
    if (index->kind == VALUE_INTEGER && value_is_constant(l, index, &known) &&
        (known < -extent || known >= extent))
        lower_error(l, "%s is out of range for a tile that has %" PRId64 " on that axis",
                    value_describe(l, index), extent);
    if (is_trusted)
        return value_cast(l, index, IR_I32);
    return subscript_index(l, index, ir_int(l->fn, IR_I32, extent), IR_NO_ROOT, 0);
}

static void advance(lowering *l, tile_layout *layout, ir_value count, int64_t step)
{
    ir_value distance = ir_binary(l->fn, IR_MUL, count, ir_int(l->fn, IR_I32, step));
    layout->offset = ir_binary(l->fn, IR_ADD, layout->offset, distance);
}

/* Applies an index or slice to each of the first `count` axes. */
static tile_layout narrow(lowering *l, const value *tile, const value *const *subscripts,
                          uint32_t count, bool is_trusted)
{
    tile_layout whole = tile_layout_of(l, tile);
    tile_layout part = {.offset = whole.offset};
    for (uint32_t axis = 0; axis < whole.ndim; axis++) {
        int64_t extent = whole.shape[axis];
        int64_t step = whole.steps[axis];
        if (axis < count && subscripts[axis]->kind != VALUE_SLICE) {
            advance(l, &part, checked_index(l, subscripts[axis], extent, is_trusted), step);
            continue;
        }
        if (axis < count) {
            const char *subject = "each bound of a tile's slice";
            slice_span span = subscript_slice(l, subscripts[axis], ir_int(l->fn, IR_I32, extent));
            int64_t first = value_expect_constant(l, value_scalar(l, span.first), subject);
            advance(l, &part, ir_int(l->fn, IR_I32, first), step);
            extent = value_expect_constant(l, value_scalar(l, span.count), subject);
            step *= value_expect_constant(l, value_scalar(l, span.step), subject);
        }
        part.shape[part.ndim] = extent;
        part.steps[part.ndim++] = step;
    }
    return part;
}

static const value *gather(lowering *l, const value *tile, const value *const *subscripts,
                           uint32_t count, uint32_t axis)
{
    for (uint32_t other = 0; other < count; other++) {
        const value *slice = subscripts[other];
        if (other != axis && (slice->kind != VALUE_SLICE || slice->items[SLICE_START] ||
                              slice->items[SLICE_STOP] || slice->items[SLICE_STEP]))
            lower_error(l, "beside a tile of indices, each other axis needs a bare ':'");
    }
    argument arguments[] = {
        {.value = tile}, {.value = subscripts[axis]}, {.value = value_integer(l, axis)}};
    call made = {.name = "tile_take", .arguments = arguments, .count = COUNT_OF(arguments)};
    return call_function(l, scope_find_function(l, made.name, true), &made);
}

place tile_subscript(lowering *l, const value *tile, const char *name,
                     const value *const *subscripts, uint32_t count)
{
    tile_check_view(l, tile->view);
    bool is_trusted = lowering_in_library(l);
    uint32_t ndim = tile->view->is_flat ? 1 : tile->type->ndim;
    uint32_t own = count < ndim ? count : ndim;
    for (uint32_t axis = 0; axis < own; axis++) {
        if (value_is_tile(subscripts[axis]) && !tile->view->is_flat && count <= ndim)
            return place_of_value(gather(l, tile, subscripts, count, axis), NULL);
    }

    place element;
    if (tile->view->is_flat) {
        ir_value index = checked_index(l, subscripts[0], tile_size(tile->type), is_trusted);
        element = tile_element(l, tile, index);
    } else {
        tile_layout part = narrow(l, tile, subscripts, own, is_trusted);
        if (part.ndim && count > ndim)
            lower_error(l, "this tile has %u dimensions, but gets %u indices", ndim, count);
        if (part.ndim)
            return place_of_value(tile_with_layout(l, tile, &part), NULL);
        array_view *view = arena_copy(l->memory, tile->view, 1, sizeof *view);
        view->ndim = 0;
        view->start[0] = part.offset;
        element = (place){.kind = PLACE_ELEMENT, .type = tile->type->element, .element = view};
    }
    element.name = name;
    return count > own ? place_subscript(l, element, subscripts + own, count - own) : element;
}

/* ----------------------------------------------------------------------------------------- calls
 */

static value_list items_of(lowering *l, const value *const *given)
{
    if (!value_is_scalar(*given) && (*given)->kind != VALUE_SLICE)
        return value_spread(l, *given);
    return (value_list){.items = (const value **)given, .count = 1};
}

/* An offset at which `extent` elements fit into `room`. */
static ir_value window_start(lowering *l, const value *offset, int64_t extent, int64_t room)
{
    ir_func *fn = l->fn;
    value_expect_integer(l, offset, "a view's offset");
    wide_int known = 0;
    bool is_known = offset->kind == VALUE_INTEGER && value_is_constant(l, offset, &known);
    const char *complaint = arena_printf(
        l->memory, "%" PRId64 " elements from this offset do not fit in a tile's %" PRId64, extent,
        room);
    if (extent > room || (is_known && (known < 0 || known > room - extent)))
        lower_error(l, "%s", complaint);
    ir_value start = value_cast(l, offset, IR_I32);
    ir_value last = ir_int(fn, IR_U32, room - extent);
    ir_assert(fn, ir_binary(fn, IR_LE, ir_cast(fn, IR_U32, start), last), complaint);
    return start;
}

const value *tile_call_view(lowering *l, const call *made, int which)
{
    (void)which;
    const value *given[3];
    call_sort_arguments(l, made, "t offset shape", 2, given);
    tile_expect(l, given[0], "what a view is taken of");
    value_list offsets = items_of(l, &given[1]);
    tile_layout part = tile_layout_of(l, given[0]);
    if (offsets.count > part.ndim)
        lower_error(l, "this tile has %u dimensions, but gets %u offsets", part.ndim,
                    offsets.count);
    if (!given[2]) {
        part = narrow(l, given[0], offsets.items, offsets.count, false);
        if (!part.ndim)
            lower_error(l, "a view must keep an axis; give it a shape, or read the element");
        return tile_with_layout(l, given[0], &part);
    }

    tile_layout wanted = tile_shape_of(l, given[2]);
    if (wanted.ndim != part.ndim)
        lower_error(l, "a view's shape needs all %u of the tile's dimensions", part.ndim);
    for (uint32_t axis = 0; axis < part.ndim; axis++) {
        const value *offset = axis < offsets.count ? offsets.items[axis] : value_integer(l, 0);
        ir_value start = window_start(l, offset, wanted.shape[axis], part.shape[axis]);
        advance(l, &part, start, part.steps[axis]);
        part.shape[axis] = wanted.shape[axis];
    }
    return tile_with_layout(l, given[0], &part);
}

const value *tile_call_transpose(lowering *l, const call *made, int which)
{
    (void)which;
    const value *tile = NULL;
    call_sort_arguments(l, made, "a", 1, &tile);
    if (!value_is_tile(tile) || tile->type->ndim != 2)
        lower_error(l, "tile_transpose needs a 2D tile, not %s", value_describe(l, tile));
    tile_layout old = tile_layout_of(l, tile);
    tile_layout swapped = {
        2, {old.shape[1], old.shape[0]}, {old.steps[1], old.steps[0]}, old.offset};
    return tile_with_layout(l, tile, &swapped);
}

const value *tile_call_broadcast(lowering *l, const call *made, int which)
{
    (void)which;
    const value *given[2];
    call_sort_arguments(l, made, "a shape", 2, given);
    tile_expect(l, given[0], "what is broadcast");
    tile_layout old = tile_layout_of(l, given[0]);
    tile_layout wide = tile_shape_of(l, given[1]);
    wide.offset = old.offset;
    bool fits = old.ndim <= wide.ndim;
    for (uint32_t axis = 0; fits && axis < old.ndim; axis++) {
        uint32_t target = axis + wide.ndim - old.ndim;
        fits = old.shape[axis] == 1 || old.shape[axis] == wide.shape[target];
        wide.steps[target] = old.shape[axis] == 1 ? 0 : old.steps[axis];
    }
    if (!fits)
        lower_error(l,
                    "%s cannot be broadcast to this shape: from the right, each of its extents "
                    "must be 1 or the new one",
                    given[0]->type->name);
    return tile_with_layout(l, given[0], &wide);
}

const value *tile_call_reshape(lowering *l, const call *made, int which)
{
    (void)which;
    const value *given[2];
    call_sort_arguments(l, made, "t shape", 2, given);
    tile_expect(l, given[0], "what is reshaped");
    tile_layout old = tile_layout_of(l, given[0]);
    if (!tile_is_dense(&old))
        lower_error(l, "only a tile whose elements are in row-major order can be reshaped; make a "
                       "copy of this view with tile_copy()");

    tile_layout shaped = tile_shape_of(l, given[1]);
    int64_t size = tile_size(given[0]->type);
    int64_t left = size;
    int64_t *inferred = NULL;
    for (int64_t *extent = shaped.shape; extent < shaped.shape + shaped.ndim; extent++) {
        if (*extent == -1 && !inferred)
            inferred = extent;
        else
            left = *extent > 0 && left % *extent == 0 ? left / *extent : 0;
    }
    if (inferred ? !left : left != 1)
        lower_error(l, "this shape does not have the %" PRId64 " elements of %s", size,
                    given[0]->type->name);
    if (inferred)
        *inferred = left;
    shaped.offset = old.offset;
    tile_make_dense(&shaped);
    return tile_with_layout(l, given[0], &shaped);
}

const value *tile_call_squeeze(lowering *l, const call *made, int which)
{
    (void)which;
    const value *given[2];
    call_sort_arguments(l, made, "t axis", 1, given);
    tile_expect(l, given[0], "what is squeezed");
    tile_layout old = tile_layout_of(l, given[0]);
    bool named[AJ_MAX_DIMS] = {false};
    value_list axes = given[1] ? items_of(l, &given[1]) : (value_list){0};
    for (uint32_t i = 0; i < axes.count; i++) {
        int64_t axis = value_expect_constant(l, axes.items[i], "an axis");
        int64_t from_start = axis < 0 ? axis + old.ndim : axis;
        if (from_start < 0 || from_start >= old.ndim || old.shape[from_start] != 1)
            lower_error(l, "%s has no axis %" PRId64 " of length 1", given[0]->type->name, axis);
        named[from_start] = true;
    }

    tile_layout kept = {.shape = {1}, .offset = old.offset};
    for (uint32_t axis = 0; axis < old.ndim; axis++) {
        if (given[1] ? named[axis] : old.shape[axis] == 1)
            continue;
        kept.shape[kept.ndim] = old.shape[axis];
        kept.steps[kept.ndim++] = old.steps[axis];
    }
    kept.ndim += !kept.ndim;
    return tile_with_layout(l, given[0], &kept);
}
