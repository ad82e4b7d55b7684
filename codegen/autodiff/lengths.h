/* Lengths in each way that they are written: length(v), sqrt(dot(v, v)) and abs(x). */
#pragma once

#include "codegen/ir/ir.h"

enum {
    MOST_COMPONENTS = 16
};

typedef struct {
    ir_value items[MOST_COMPONENTS];
    uint32_t count; /* 0 if the value has another form */
} components;

/* Of a sum of squares that lies all in one region. */
components squared_components(const ir_func *fn, ir_value sum);

/* Of a norm, or of the root of a sum of squares. */
components length_components(const ir_func *fn, ir_value length);

/* Of a length whose partials in ops.def give it no direction: an abs, or a root as above. */
components undirected_components(const ir_func *fn, ir_value length);

/* In a function that is being built: whether the next instruction can use a value. */
static inline bool is_in_scope(const ir_func *fn, ir_value value)
{
    return ir_at(fn, ir_at(fn, value)->region)->link == 0;
}

/* Likewise: whether a length is a norm that the next instruction could compute again. */
bool can_repeat_norm(const ir_func *fn, ir_value length);

/* Emits a cotangent of zero for such a component, from which removable.c can still tell the
 * curvature of a smooth function of the length. Nothing of it is left once marks are stripped. */
ir_value cotangent_at_rest(ir_func *fn, ir_value seed, ir_value component, ir_value length);
