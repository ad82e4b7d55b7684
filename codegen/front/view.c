#include "codegen/front/view.h"

#include <string.h>

#include "codegen/front/place.h"

/* The view of all of `storage`, without its extents. */
static array_view *whole_view(lowering *l, const type *storage)
{
    ir_type numbers = storage->kind == TYPE_FIXED_ARRAY ? IR_I32 : IR_I64;
    array_view *view = NEW(l->memory, array_view);
    *view = (array_view){.storage = storage, .root = IR_NO_ROOT, .ndim = storage->ndim};
    view->chosen_root = ir_int(l->fn, IR_I32, IR_NO_ROOT);
    for (uint32_t axis = 0; axis < storage->ndim; axis++) {
        view->start[axis] = ir_int(l->fn, numbers, 0);
        view->axes[axis] = (view_axis){.storage_axis = axis,
                                       .extent = ir_int(l->fn, numbers, storage->shape[axis]),
                                       .step = ir_int(l->fn, numbers, 1)};
    }
    return view;
}

const value *view_of_root(lowering *l, const type *of, int32_t root)
{
    array_view *view = whole_view(l, of);
    view->root = root;
    view->chosen_root = ir_int(l->fn, IR_I32, root);
    for (uint32_t axis = 0; axis < of->ndim; axis++)
        view->axes[axis].extent = ir_shape(l->fn, root, axis);
    return value_new(l, (value){.kind = VALUE_ARRAY, .type = of, .view = view});
}

/* The place before the outermost loop around this one. Nothing leaves a custom rule. */
static anchor before_loops(const lowering *l)
{
    anchor found = anchor_here(l);
    ir_value region = l->fn->region;
    for (; region && ir_at(l->fn, region)->op != IR_RULE; region = ir_at(l->fn, region)->region) {
        if (ir_at(l->fn, region)->op == IR_LOOP)
            found = (anchor){region, ir_at(l->fn, region)->region};
    }
    return found;
}

/* Declares the array before its loops, so that it keeps its values from trip to trip, and zeroes
 * it here. */
static void make_lasting(lowering *l, const array_view *view, uint32_t cells)
{
    ir_func *fn = l->fn;
    anchor home = before_loops(l);
    ir_value cell = ir_loop(fn, ir_int(fn, IR_I32, cells));
    for (uint32_t i = 0; i < view->storage->element->leaf_count; i++) {
        ir_value local = view->locals[i];
        hoist_local(l, local, home);
        ir_local_store(fn, local, cell, ir_constant(fn, ir_type_of(fn, local), 0));
    }
    ir_end(fn);
}

static void make_fixed_array(lowering *l, array_view *view)
{
    const type *of = view->storage;
    uint32_t cells = 1;
    for (uint32_t axis = 0; axis < of->ndim; axis++)
        cells *= of->shape[axis];
    view->made = anchor_here(l);
    ir_value *locals = NEW_ARRAY(l->memory, ir_value, of->element->leaf_count);
    for (uint32_t i = 0; i < of->element->leaf_count; i++)
        locals[i] = ir_local(l->fn, of->element->leaves[i].scalar, cells);
    view->locals = locals;

    view->serial = l->fixed_arrays_made++;
    if (view->serial == l->outlives_trip.count)
        PUSH(l->memory, &l->outlives_trip, false);
    if (l->outlives_trip.items[view->serial] && region_loop(l, l->fn->region))
        make_lasting(l, view, cells);
}

const value *view_zero(lowering *l, const type *of)
{
    if (of->kind == TYPE_TILE)
        lower_error(l, "this needs a tile to start from, such as tile_zeros() gives");
    array_view *view = whole_view(l, of);
    if (of->kind == TYPE_FIXED_ARRAY)
        make_fixed_array(l, view);
    return value_new(l, (value){.kind = VALUE_ARRAY, .type = of, .view = view});
}

const value *view_value(lowering *l, const array_view *view)
{
    const type *of = intern_array(l->fn->loc, view->storage->element, view->ndim);
    return value_new(l, (value){.kind = VALUE_ARRAY, .type = of, .view = view});
}

/* An integer as i64. A u64 saturates, so that a huge one does not count from the end. */
static ir_value wide_subscript(lowering *l, const value *subscript, const char *subject)
{
    value_expect_integer(l, subscript, subject);
    ir_value given = value_concrete(l, subscript)->scalars[0];
    if (ir_type_of(l->fn, given) == IR_U64)
        given = ir_binary(l->fn, IR_MIN, given, ir_int(l->fn, IR_U64, INT64_MAX));
    return ir_cast(l->fn, IR_I64, given);
}

ir_value subscript_index(lowering *l, const value *index, ir_value extent, int32_t root,
                         uint32_t axis)
{
    ir_func *fn = l->fn;
    value_expect_integer(l, index, "an index");
    ir_type wanted = ir_type_of(fn, extent);
    ir_type given = value_type_of(l, index)->scalar;
    if (wanted == IR_I32 && (given == IR_I32 || ir_type_size(given) < ir_type_size(IR_I32)))
        return ir_index(fn, value_cast(l, index, IR_I32), extent, root, axis);
    ir_value wide = wide_subscript(l, index, "an index");
    return ir_cast(fn, wanted, ir_index(fn, wide, ir_cast(fn, IR_I64, extent), root, axis));
}

static ir_value clamped_bound(lowering *l, const value *bound, ir_value extent, ir_value lowest,
                              ir_value highest)
{
    ir_func *fn = l->fn;
    ir_value given = wide_subscript(l, bound, "a slice's bound");
    ir_value from_end = ir_binary(fn, IR_LT, given, ir_int(fn, IR_I64, 0));
    given = ir_ternary(fn, IR_SELECT, from_end, ir_binary(fn, IR_ADD, given, extent), given);
    return ir_binary(fn, IR_MIN, ir_binary(fn, IR_MAX, given, lowest), highest);
}

slice_span subscript_slice(lowering *l, const value *slice, ir_value extent)
{
    ir_func *fn = l->fn;
    const value *const *items = slice->items;
    ir_value zero = ir_int(fn, IR_I64, 0);
    ir_value one = ir_int(fn, IR_I64, 1);
    extent = ir_cast(fn, IR_I64, extent);
    ir_value step =
        items[SLICE_STEP] ? wide_subscript(l, items[SLICE_STEP], "a slice's step") : one;
    if (!ir_is_constant(fn, step))
        ir_assert(fn, ir_binary(fn, IR_NE, step, zero), "a slice's step cannot be zero");
    else if (!ir_at(fn, step)->bits)
        lower_error(l, "a slice's step cannot be zero");

    ir_value backwards = ir_binary(fn, IR_LT, step, zero);
    ir_value shift = ir_cast(fn, IR_I64, backwards);
    ir_value lowest = ir_unary(fn, IR_NEG, shift);
    ir_value highest = ir_binary(fn, IR_SUB, extent, shift);
    ir_value first = items[SLICE_START]
                         ? clamped_bound(l, items[SLICE_START], extent, lowest, highest)
                         : ir_ternary(fn, IR_SELECT, backwards, highest, lowest);
    ir_value stop = items[SLICE_STOP] ? clamped_bound(l, items[SLICE_STOP], extent, lowest, highest)
                                      : ir_ternary(fn, IR_SELECT, backwards, lowest, highest);

    ir_value distance = ir_ternary(fn, IR_SELECT, backwards, ir_binary(fn, IR_SUB, first, stop),
                                   ir_binary(fn, IR_SUB, stop, first));
    if (step == one)
        return (slice_span){first, step, ir_binary(fn, IR_MAX, distance, zero)};
    ir_value after_first =
        ir_binary(fn, IR_DIV, ir_binary(fn, IR_SUB, distance, one), ir_unary(fn, IR_ABS, step));
    ir_value count = ir_ternary(fn, IR_SELECT, ir_binary(fn, IR_LT, zero, distance),
                                ir_binary(fn, IR_ADD, after_first, one), zero);
    return (slice_span){first, step, count};
}

static void advance_start(ir_func *fn, array_view *view, const view_axis *axis, ir_value steps)
{
    ir_value *start = &view->start[axis->storage_axis];
    *start = ir_binary(fn, IR_ADD, *start, ir_binary(fn, IR_MUL, steps, axis->step));
}

/* Only an index into a whole axis can be reported against the array's own shape. */
static int32_t root_to_blame(const ir_func *fn, const view_axis *axis)
{
    const ir_inst *extent = ir_at(fn, axis->extent);
    return extent->op == IR_SHAPE ? extent->root : IR_NO_ROOT;
}

/* How many elements a slice gives if the array is long enough; 0 if that depends on the array. */
static ir_value asked_extent(lowering *l, const value *slice)
{
    wide_int known[SLICE_ITEMS] = {-1, -1, 1};
    for (unsigned i = 0; i < SLICE_ITEMS; i++) {
        if (slice->items[i] && (!value_is_constant(l, slice->items[i], &known[i]) ||
                                (i != SLICE_STEP && known[i] < 0)))
            return 0;
    }
    if (known[known[SLICE_STEP] > 0 ? SLICE_STOP : SLICE_START] < 0)
        return 0;
    return subscript_slice(l, slice, ir_int(l->fn, IR_I64, INT64_MAX)).count;
}

const array_view *view_subscript(lowering *l, const array_view *view,
                                 const value *const *subscripts, uint32_t count)
{
    ir_func *fn = l->fn;
    if (count > view->ndim)
        lower_error(l, "this array has %u dimension%s, but gets %u indices", view->ndim,
                    view->ndim == 1 ? "" : "s", count);

    array_view *result = arena_copy(l->memory, view, 1, sizeof *view);
    result->ndim = 0;
    for (uint32_t i = 0; i < view->ndim; i++) {
        view_axis axis = view->axes[i];
        if (i < count && subscripts[i]->kind != VALUE_SLICE) {
            advance_start(fn, result, &axis,
                          subscript_index(l, subscripts[i], axis.extent, root_to_blame(fn, &axis),
                                          axis.storage_axis));
            continue;
        }
        if (i < count) {
            ir_type numbers = ir_type_of(fn, axis.extent);
            slice_span span = subscript_slice(l, subscripts[i], axis.extent);
            advance_start(fn, result, &axis, ir_cast(fn, numbers, span.first));
            axis.extent = ir_cast(fn, numbers, span.count);
            axis.asked = asked_extent(l, subscripts[i]);
            axis.step = ir_binary(fn, IR_MUL, axis.step, ir_cast(fn, numbers, span.step));
        }
        result->axes[result->ndim++] = axis;
    }
    return result;
}

static ir_value storage_extent(lowering *l, const array_view *view, uint32_t axis)
{
    if (view->storage->kind == TYPE_FIXED_ARRAY)
        return ir_int(l->fn, IR_I32, view->storage->shape[axis]);
    return view->root == IR_NO_ROOT ? ir_int(l->fn, IR_I64, 0) : ir_shape(l->fn, view->root, axis);
}

/* Makes one axis of the storage's last axes, from the first that the view has. */
static void merge_axes(lowering *l, array_view *view)
{
    ir_func *fn = l->fn;
    uint32_t last = view->storage->ndim - 1;
    uint32_t first = view->axes[0].storage_axis;
    if (first < last && view->candidates.count)
        lower_error(l, "this array is chosen at run time; take the view of one of its rows");
    ir_value position = view->start[first];
    for (uint32_t axis = first + 1; axis <= last; axis++) {
        position = ir_binary(fn, IR_MUL, position, storage_extent(l, view, axis));
        position = ir_binary(fn, IR_ADD, position, view->start[axis]);
        view->start[axis - 1] = ir_int(fn, ir_type_of(fn, position), 0);
    }
    view->start[last] = position;
    view->merged_axes = last - first + 1;
}

const array_view *view_at(lowering *l, const array_view *view, ir_value skipped,
                          const ir_value *extents, uint32_t ndim)
{
    ir_func *fn = l->fn;
    array_view *result = arena_copy(l->memory, view, 1, sizeof *view);
    if (!view->merged_axes)
        merge_axes(l, result);
    uint32_t last = view->storage->ndim - 1;
    ir_type numbers = ir_type_of(fn, result->start[last]);
    ir_value zero = ir_int(fn, IR_I64, 0);
    ir_value start = ir_binary(fn, IR_ADD, ir_cast(fn, IR_I64, result->start[last]), skipped);
    result->start[last] = ir_cast(fn, numbers, start);
    ir_value is_valid =
        ir_binary(fn, IR_AND, ir_binary(fn, IR_LE, zero, start),
                  ir_binary(fn, IR_EQ, ir_cast(fn, IR_I64, result->start[last]), start));
    ir_assert(fn, is_valid, "this view starts outside its array");

    ir_value step = ir_int(fn, numbers, 1);
    for (uint32_t axis = ndim; axis-- > 0;) {
        ir_value extent = ir_cast(fn, numbers, ir_binary(fn, IR_MAX, extents[axis], zero));
        result->axes[axis] = (view_axis){.storage_axis = last, .extent = extent, .step = step};
        step = ir_binary(fn, IR_MUL, step, extent);
    }
    result->ndim = ndim;

    /* Checked at once, a part of a fixed array's row is a plain view, which a variable may hold in
     * turn with others. */
    if (view->storage->kind == TYPE_FIXED_ARRAY && result->merged_axes == 1 && ndim == 1) {
        ir_value room =
            ir_binary(fn, IR_SUB, ir_int(fn, IR_I64, view->storage->shape[last]), start);
        ir_assert(fn, ir_binary(fn, IR_LE, extents[0], room), "this view ends outside its array");
        result->merged_axes = 0;
    }
    return result;
}

/* An element's index on each axis of its storage. */
static void storage_indices(lowering *l, const array_view *element, ir_value indices[AJ_MAX_DIMS])
{
    ir_func *fn = l->fn;
    memcpy(indices, element->start, sizeof element->start);
    if (!element->merged_axes)
        return;
    uint32_t last = element->storage->ndim - 1;
    uint32_t first = last + 1 - element->merged_axes;
    ir_value rest = element->start[last];
    for (uint32_t axis = last; axis > first; axis--) {
        ir_value extent = storage_extent(l, element, axis);
        ir_value column = ir_binary(fn, IR_REM, rest, extent);
        indices[axis] = ir_index(fn, column, extent, element->root, axis);
        rest = ir_binary(fn, IR_DIV, rest, extent);
    }
    indices[first] = ir_index(fn, rest, storage_extent(l, element, first), element->root, first);
}

static void check_fits(ir_func *fn, ir_value count)
{
    ir_value widened = ir_cast(fn, ir_type_of(fn, count), ir_cast(fn, IR_I32, count));
    ir_assert(
        fn, ir_binary(fn, IR_EQ, count, widened),
        "this array's length does not fit in 32 bits; pass it to the kernel as a 64-bit integer");
}

static void note_narrowed(lowering *l, ir_inst extent)
{
    for (uint32_t i = 0; i < l->narrowed_extents.count; i++) {
        const ir_inst *noted = &l->narrowed_extents.items[i];
        if (noted->root == extent.root && noted->bits == extent.bits)
            return;
    }
    extent.loc = l->fn->loc;
    PUSH(l->memory, &l->narrowed_extents, extent);
}

const value *view_narrow_count(lowering *l, ir_value count)
{
    if (ir_at(l->fn, count)->op == IR_SHAPE)
        note_narrowed(l, *ir_at(l->fn, count));
    else
        check_fits(l->fn, count);
    return value_scalar(l, ir_cast(l->fn, IR_I32, count));
}

void view_check_narrowed(lowering *l)
{
    for (uint32_t i = 0; i < l->narrowed_extents.count; i++) {
        const ir_inst *extent = &l->narrowed_extents.items[i];
        l->fn->loc = extent->loc;
        check_fits(l->fn, ir_shape(l->fn, extent->root, (uint32_t)extent->bits));
    }
}

ir_value view_size(lowering *l, const array_view *view)
{
    ir_value size = view->axes[0].extent;
    for (uint32_t axis = 1; axis < view->ndim; axis++)
        size = ir_binary(l->fn, IR_MUL, size, view->axes[axis].extent);
    return size;
}

value_list view_spread(lowering *l, const value *array)
{
    const view_axis *axis = &array->view->axes[0];
    bool is_known = ir_is_constant(l->fn, axis->extent) || !axis->asked;
    const value *extent = value_scalar(l, is_known ? axis->extent : axis->asked);
    int64_t count = value_expect_constant(l, extent, "the length of an array that is unpacked");
    value_list items = {0};
    for (int64_t i = 0; i < count; i++) {
        const value *index = value_integer(l, i);
        place item = place_subscript(l, place_of_value(array, NULL), &index, 1);
        PUSH(l->memory, &items, place_read(l, &item));
    }
    return items;
}

bool view_same_structure(const array_view *a, const array_view *b)
{
    bool same = a->storage == b->storage && a->locals == b->locals &&
                a->is_gradient == b->is_gradient && a->ndim == b->ndim &&
                a->merged_axes == b->merged_axes;
    for (uint32_t axis = 0; same && axis < a->ndim; axis++)
        same = a->axes[axis].storage_axis == b->axes[axis].storage_axis;
    return same;
}

uint32_t view_numbers(array_view *view, ir_value *out[VIEW_MOST_NUMBERS])
{
    uint32_t count = 0;
    out[count++] = &view->chosen_root;
    for (uint32_t axis = 0; axis < view->storage->ndim; axis++)
        out[count++] = &view->start[axis];
    for (uint32_t axis = 0; axis < view->ndim; axis++) {
        view->axes[axis].asked = 0;
        out[count++] = &view->axes[axis].extent;
        out[count++] = &view->axes[axis].step;
    }
    return count;
}

ir_value view_address(lowering *l, const array_view *element, ir_value byte_offset)
{
    ir_value indices[AJ_MAX_DIMS];
    storage_indices(l, element, indices);
    ir_value address = ir_element(l->fn, element->root, indices, byte_offset);
    return element->is_gradient ? ir_unary(l->fn, IR_GRADIENT, address) : address;
}

/* A fixed array that outlives its branch moves out of it. In a loop, the branch may have run on an
 * earlier trip only, so the array has to be made anew as one that lasts. The library's unset arrays
 * never cross trips. */
static void keep_in_scope(lowering *l, const array_view *array, ir_value local)
{
    if (region_is_open(l, array->made.region))
        return;
    ir_value loop = region_loop(l, array->made.region);
    if (!region_is_open(l, loop))
        lower_error(l, "this fixed array was made inside a loop that has ended; make it before");
    if (region_is_open(l, ir_at(l->fn, local)->region))
        return;
    if (loop && !(ir_at(l->fn, local)->flags & IR_UNINITIALIZED)) {
        l->outlives_trip.items[array->serial] = true;
        lowering_restart(l);
    }
    hoist_local(l, local, (anchor){loop + 1, loop});
}

ir_value view_cell(lowering *l, const array_view *element)
{
    ir_func *fn = l->fn;
    const type *storage = element->storage;
    for (uint32_t i = 0; i < storage->element->leaf_count; i++)
        keep_in_scope(l, element, element->locals[i]);

    ir_value indices[AJ_MAX_DIMS];
    storage_indices(l, element, indices);
    ir_value cell = indices[0];
    for (uint32_t axis = 1; axis < storage->ndim; axis++) {
        cell = ir_binary(fn, IR_MUL, cell, ir_int(fn, IR_I32, storage->shape[axis]));
        cell = ir_binary(fn, IR_ADD, cell, indices[axis]);
    }
    return cell;
}
