/* The adjoint of a loop that few differentiated values enter, such as a scalar iteration. Running
 * its trips once, in order, with a tangent for each of those inputs gives the loop's whole
 * Jacobian. That needs no stored states and no second replay. */
#pragma once

#include "codegen/autodiff/terms.h"

typedef struct loop_tangents loop_tangents;

/* False if the loop has too many inputs, or if gradient passes through anything in it but
 * arithmetic and branches. */
bool loop_tangents_apply(reverser *rv, ir_value loop);

/* Starts the tangents, before the first trip. NULL if they do not apply. */
loop_tangents *loop_tangents_begin(reverser *rv, ir_value loop);

/* Takes them through a trip that has just been replayed. */
void loop_tangents_step(const loop_tangents *t);

/* After the last trip, adds to the inputs' cotangents. `cotangents` has a variable for each active
 * carry's result, at the carry's distance from the loop. */
void loop_tangents_finish(const loop_tangents *t, const ir_value *cotangents);

/* The same for a term in the cotangent of a carry's result. */
void loop_tangents_pass_term(const loop_tangents *t, factored_list *waiting, factored_term term);
