/* Sums that do not depend on their order. A rehearsal finds the largest of each cell's
 * terms. The terms are then rounded to multiples of 2^-30 of that, or 2^-61 for an f64, and summed
 * as i64, which has room for 2^33 of them. */
#pragma once

#include "codegen/ir/build.h"

enum {
    MOST_WORDS = 2
};

/* How many i64 hold a sum of this type. */
static inline uint32_t fixed_words(ir_type scalar)
{
    return scalar == IR_F64 ? MOST_WORDS : 1;
}

/* A u32 that grows with the term's size, up to infinity and then NaN. It is 0 for a zero, and has
 * its exponent field where the term does. */
ir_value magnitude_of(ir_func *fn, ir_value term);

/* `largest` is the greatest magnitude among the terms: the whole of it, or only that field. */
void fixed_from_float(ir_func *fn, ir_value term, ir_value largest, bool is_whole_magnitude,
                      ir_value words[MOST_WORDS]);
ir_value fixed_to_float(ir_func *fn, ir_type type, ir_value largest,
                        const ir_value words[MOST_WORDS]);
