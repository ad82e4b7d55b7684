/* Cotangents in two factors (factored.h), on their way into and out of a branch, call or loop.
 *
 * The terms for phis go on in each side. Those for carries, and for values from outside the region,
 * pass through variables. So a call's adjoint holds none of its caller's, and can be shared. */
#pragma once

#include "codegen/autodiff/terms.h"

typedef struct crossing crossing;

/* Before the region's adjoint: takes the terms for its phis or results off the list. */
crossing *begin_crossing(reverser *rv, factored_list *waiting, ir_value opener);

/* After it: adds the terms that came out to that list. */
void end_crossing(crossing *c);

/* What a side of a branch starts with; side 0 is taken when the condition holds. A loop's results
 * keep their terms, for an adjoint that chooses between two ways to reverse it. */
factored_list enter_side(crossing *c, int side);
void leave_side(crossing *c, factored_list *left);

/* The same for a loop and its trips. */
crossing *begin_loop_crossing(reverser *rv, factored_list *waiting, ir_value loop);
factored_list enter_trip(crossing *c);
void leave_trip(crossing *c, factored_list *left);

/* For a loop whose trips are not reversed: takes the term of a carry's result, if it has one. */
bool take_result_term(crossing *c, ir_value carry, factored_term *term);
