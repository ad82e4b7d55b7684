/* Arrays as values. A view picks elements from its storage, which is a root, a fixed array's locals
 * or, for an array that was never set, nothing. */
#pragma once

#include "codegen/front/value.h"

typedef struct {
    uint32_t storage_axis;
    ir_value extent;
    ir_value step;
    ir_value asked; /* the extent before clamping, if a slice has just given it as a constant */
} view_axis;

typedef struct array_view {
    const type *storage;
    int32_t root;           /* or IR_NO_ROOT */
    ir_value chosen_root;   /* the same, as an i32 */
    root_set candidates;    /* if there are any, the root is one of these, chosen at run time */
    bool is_gradient;       /* it stands for the root's gradient */
    const ir_value *locals; /* of a fixed array: one for each scalar of an element */
    uint32_t serial;        /* of a fixed array: how many were made before it */
    anchor made;            /* of a fixed array */

    /* Its numbers are i32 for a fixed array, else i64. */
    ir_value start[AJ_MAX_DIMS]; /* for each axis of the storage */
    view_axis axes[AJ_MAX_DIMS];
    uint32_t merged_axes; /* so many of the storage's last axes count as one, whose start is the
                             last and is checked at each access; 0 unless view_at() made it */
    uint32_t ndim;        /* 0 once it names one element */

    /* Of a tile. */
    bool is_tile_view;  /* it is not the tile that its storage was made for */
    bool is_flat;       /* it takes one index */
    bool is_frozen;     /* it stands for a view, but is a copy */
    bool is_of_threads; /* its last axis is the block's threads, of which some may not exist */

    /* If its storage is a variable's, which assignments overwrite: see tile_variable.c. */
    struct tile_storage *overwritable;
    ir_value taken_at;   /* the position where it was read from that variable */
    ir_value generation; /* of the storage then, if that is counted */
} array_view;

/* The indices that a slice picks from an axis, in i64. */
typedef struct {
    ir_value first;
    ir_value step;
    ir_value count;
} slice_span;

const value *view_of_root(lowering *l, const type *of, int32_t root);

/* A new fixed array of zeros, or an array with no elements. */
const value *view_zero(lowering *l, const type *of);

/* The value for a view with at least one axis. */
const value *view_value(lowering *l, const array_view *view);

/* Applies an index or slice to each of the first `count` axes. */
const array_view *view_subscript(lowering *l, const array_view *view,
                                 const value *const *subscripts, uint32_t count);

/* A row-major view with these extents, which starts `skipped` elements after the start of `view`.
 */
const array_view *view_at(lowering *l, const array_view *view, ir_value skipped,
                          const ir_value *extents, uint32_t ndim);

/* An extent or size as an i32, with a fault if it does not fit. A root's own extents are checked by
 * view_check_narrowed() at the end of the kernel, where the checks hinder no optimisation of guards
 * and loops. Specialisation then drops them for all but huge arrays. */
const value *view_narrow_count(lowering *l, ir_value count);
void view_check_narrowed(lowering *l);

/* The number of elements. */
ir_value view_size(lowering *l, const array_view *view);

/* The items along the first axis, whose extent, or the slice that made it, must be constant. */
value_list view_spread(lowering *l, const value *array);

/* Whether two views differ only in their numbers and roots. */
bool view_same_structure(const array_view *a, const array_view *b);

/* Pointers through which to replace the view's numbers, and how many there are. */
enum {
    VIEW_MOST_NUMBERS = 3 * AJ_MAX_DIMS + 1
};
uint32_t view_numbers(array_view *view, ir_value *out[VIEW_MOST_NUMBERS]);

/* For a view of one element: its address in a root, or its cell in a fixed array's locals. */
ir_value view_address(lowering *l, const array_view *element, ir_value byte_offset);
ir_value view_cell(lowering *l, const array_view *element);

/* A checked index into an axis, of the extent's type. `root` and `axis` are for the message. */
ir_value subscript_index(lowering *l, const value *index, ir_value extent, int32_t root,
                         uint32_t axis);

slice_span subscript_slice(lowering *l, const value *slice, ir_value extent);
