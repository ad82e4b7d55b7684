/* Where an array's elements lie in memory, and what follows from that. */
#pragma once

#include "codegen/ir/ir.h"
#include "support/shape_text.h"

enum {
    KEPT_ALIGNMENT = 64 /* a stand-in for some memory lies as far past a multiple of this */
};

typedef struct {
    ir_array view; /* past `ndim`, extents are 1 and strides 0 */
    uint32_t ndim;
    uint32_t element_size;
    int64_t count;
    uintptr_t low; /* every byte is in [low, high) */
    uintptr_t high;
    bool dense;      /* row-major, with no gaps */
    bool contiguous; /* this and the next two are as in ir_facts */
    bool wide;
    bool self_overlaps;
    struct buffer *buffer; /* if this is an array's own layout, or a plain copy of that */
} layout;

/* Checks the rank and extents, and that no size overflows. NULL strides mean row-major. */
aj_status layout_make(layout *out, void *data, size_t element_size, int64_t ndim,
                      const int64_t *shape, const int64_t *strides);

/* The same layout, with its first element at `data`. */
layout layout_moved(const layout *model, void *data);

/* The same shape in row-major order. */
layout layout_packed(const layout *model, void *data);

bool layouts_same_shape(const layout *a, const layout *b);

/* Equal but for where they start. */
bool layouts_congruent(const layout *a, const layout *b);

static inline bool layouts_equal(const layout *a, const layout *b)
{
    return a->view.data == b->view.data && layouts_congruent(a, b);
}

/* By their ranges, so interleaved arrays count. */
static inline bool layouts_overlap(const layout *a, const layout *b)
{
    return a->low < b->high && b->low < a->high;
}

/* True only if every byte of `inner` is surely in an element of `outer`. */
bool layout_covers(const layout *outer, const layout *inner);

/* Whether they are known to have an element in common. Views that interleave have none. */
static inline bool layouts_surely_meet(const layout *a, const layout *b)
{
    return layouts_overlap(a, b) &&
           ((a->dense && b->dense) || layout_covers(a, b) || layout_covers(b, a));
}

/* `view` picks elements of `base`. Gives the layout that picks the same from `twin`, which has the
 * shape of `base`. Fails if no strides do that. */
aj_status layout_transfer(layout *out, const layout *view, const layout *base, const layout *twin);

static inline size_t layout_span(const layout *of)
{
    return of->high - of->low;
}

/* When packed. */
static inline size_t layout_bytes(const layout *of)
{
    return (size_t)of->count * of->element_size;
}
