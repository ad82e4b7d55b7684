/* The values of a function as series in the length of one vector. */
#pragma once

#include "codegen/autodiff/laurent.h"
#include "codegen/autodiff/origins.h"

typedef struct expander expander;

typedef struct expansion {
    series_variable t;
    expander *owner;
    bool is_derivative;
    components vector;
    bool is_summed;    /* the function has the length as a sum of squares, which is zero sooner */
    ir_value earliest; /* nothing before this depends on the vector */
    ir_value latest;   /* of the components */
    struct expansion *next;
} expansion;

/* In a derivative, the only poles are the directions that its lengths gave it. */
expander *expander_begin(draft *d, const origins *of, bool is_derivative);

/* For a length, or for a sum of squares. NULL for any other value. */
expansion *expansion_in(expander *all, ir_value length);

/* Whether the vector is known at a position. One that a loop made is not known outside it. */
bool is_at_hand(const expansion *e, ir_value position);

/* Emits whether the branches that made it were taken, as seen from there; 0 if there are none. */
ir_value has_vector(const expansion *e, ir_value position);

/* Of one of the function's values or a drafted one. */
series *expand(expansion *e, ir_value value);

/* From here on, all that is known of the value is whether it has a pole. */
void hide_pole(expansion *e, ir_value value);

/* Says what a drafted value's series is. */
void set_series(expansion *e, ir_value value, series *x);
