/* Lengths in each way that they are written: length(v), sqrt(dot(v, v)) and abs(x). */
#pragma once

#include "codegen/ir/idioms.h"

enum {
    MOST_COMPONENTS = 16,

    /* The `bits` of an IR_REJOIN whose value, for a vector that is close, would be b or a + b. */
    REJOIN_INSTEAD = 1,
    REJOIN_ADDED = 2,

    LIMIT_QUOTIENT = 1 /* the `bits` of a division whose value is to be its limit at rest */
};

typedef struct {
    ir_value items[MOST_COMPONENTS];
    uint32_t count; /* 0 if the value has another form */
} components;

/* Of a sum of squares that lies all in one region. */
components squared_components(const ir_func *fn, ir_value sum);

/* Of a norm, an abs or the root of a sum of squares, leaving out constant zeros. None if another
 * constant keeps it from zero. */
components length_components(const ir_func *fn, ir_value length);

/* Of a length whose partials in ops.def give it no direction: an abs, or a root as above. */
components undirected_components(const ir_func *fn, ir_value length);

/* For sign(x), which is the direction of a number: x. Else 0. */
ir_value signed_by(const ir_func *fn, const ir_inst *inst);

/* The rule of an IR_RULE_OUTPUT; 0 if an adjoint has left it out. */
ir_value rule_after(const ir_func *fn, ir_value output);

/* Whether two values are computed alike from arrays that nothing writes. */
bool is_same_value(const ir_func *fn, ir_value a, ir_value b);

/* Whether they are such values, in any order. */
bool is_same_vector(const ir_func *fn, const components *a, const components *b);

/* What was rounded to give a lifted f16; else the value itself. */
ir_value unrounded(const ir_func *fn, ir_value value);

/* Emits such an IR_REJOIN. */
ir_value rejoin_limit(ir_func *fn, ir_value a, ir_value b, ir_bits how);

/* Emits the length of a vector and its square. Both have a finite derivative at zero. */
ir_value emit_length(ir_func *fn, const components *vector);
ir_value emit_square(ir_func *fn, const components *vector);

/* Emits a cotangent of zero for such a component, from which removable.c can still tell the
 * curvature of a smooth function of the length. Nothing of it is left once marks are stripped. */
ir_value cotangent_at_rest(ir_func *fn, ir_value seed, ir_value component, ir_value length);
