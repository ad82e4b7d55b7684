/* Refusals at a zero vector, where its length may cancel out of sight of an expansion. */
#pragma once

#include "codegen/autodiff/expand.h"
#include "codegen/autodiff/origins.h"

/* Makes the derivative of one of the function's values a fault where the condition holds. */
void refuse_derivative(draft *d, ir_value v, ir_value condition, const char *why);

/* Of a product with the series `x`, a factor of which may have come through a custom derivative. */
void refuse_if_hidden(expansion *e, ir_value product, series *x);

/* Of a product that is not expanded, because the draft has no room. */
void refuse_unexpanded(expansion *e, ir_value product);

/* Whether the vector is one of a block's threads, in a parallel loop that has ended. */
bool is_of_earlier_phase(const expansion *e, ir_value position);

/* Of a product of such a vector's direction, which came in a tile, and a function of any length. */
void refuse_if_from_tile(expansion *e, const origins *of, ir_value length, ir_value product);

/* Of a rule's outputs, if it is given both a direction and a function of its length. */
void refuse_if_given_both(expander *all, draft *d, const origins *of, ir_value rule);

/* Of a product of a direction and a function of its length that a loop kept from one of its trips.
 */
void refuse_if_carried(expander *all, draft *d, const origins *of, ir_value product);

/* In a derivative: of a loop's result that is the length from one of its trips. */
void refuse_carried_length(draft *d, ir_value result);
