/* How a function of a decomposition's values behaves near zero.
 *
 * It is worked out before the decomposition, so the code that follows is run ahead there, without
 * its effects and with each value at zero. */
#pragma once

#include "codegen/ir/rewrite.h"

/* All is in the new function, and all after `rise` are sizes. */
typedef struct {
    ir_value value; /* 0 if nothing is known */
    ir_value rise;  /* the slope if all values move together */
    ir_value slope; /* 0 if it does not depend on the values */
    ir_value curvature;
    ir_value rounding; /* a step must be a fair share of this, or rounding hides it */
    ir_value radius;   /* all that holds this far */
    ir_value kink;     /* the distance to where a choice changes */
    bool is_scaled;    /* by a factor that is not known */
} bearing;

typedef struct {
    rewriter *r;
    ir_value query; /* old: the mark that stands before the decomposition */
    ir_type type;
    bool is_past_kinks;     /* so either side of a choice may be taken; else it is that at zero */
    const bool *has_values; /* each old value: whether it depends on them */
    struct bearing_note *of;
} bearings;

bearings bearings_begin(rewriter *r);

/* Forgets what was found, once the other fields have changed. */
void bearings_reset(bearings *b);

bearing bearing_of(bearings *b, ir_value value);
