/* Which lengths each value comes from, and so which expansions of it are worth making. */
#pragma once

#include "codegen/autodiff/lengths.h"

enum {
    MOST_LENGTHS = 6
};

/* The nearest ones. An item that is 0 is free. */
typedef struct {
    ir_value items[MOST_LENGTHS];
    uint8_t steps[MOST_LENGTHS];
} length_set;

typedef struct {
    length_set lengths;
    length_set poles; /* those in which it may have one, the nearest first */

    /* It may have a pole in a length from some trip of a loop, which this carry brought. */
    ir_value carry;
    ir_value carried_length;
} origins;

/* Sets `of[v]` from its operands', in a draft. A carry and a local take what an earlier sweep found
 * further on.
 */
void find_origins(ir_func *fn, origins *of, ir_value v, bool is_derivative);

bool has_length(const length_set *set, ir_value length);

/* Whether an IR_UNIT is the partial of a norm. */
bool is_partial(const ir_func *fn, const ir_inst *unit);

/* Whether it adds, subtracts, multiplies or divides. */
bool can_cancel(ir_op op);
