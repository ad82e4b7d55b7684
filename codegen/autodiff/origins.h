/* Which lengths each value comes from, and so which expansions of it are worth making. */
#pragma once

#include "codegen/autodiff/lengths.h"

enum {
    MOST_LENGTHS = 6,
    LONGEST_SERIES = 255 /* steps from a pole, after which it is only known to be there */
};

/* The nearest ones. An item that is 0 is free. */
typedef struct {
    ir_value items[MOST_LENGTHS];
    uint16_t steps[MOST_LENGTHS];
    bool is_incomplete; /* it has had no room for one */
} length_set;

typedef struct {
    length_set lengths;
    length_set poles;   /* those in which it may have one, the nearest first */
    ir_value zero_with; /* a length that it is likely to vanish with, however far that is; or 0 */

    /* It may have a pole in a length from some trip of a loop, which this carry brought. */
    ir_value carry;
    ir_value carried_length;
} origins;

/* Sets `of[v]` from its operands', in a draft. A carry and a local take what an earlier sweep found
 * further on.
 */
void find_origins(ir_func *fn, origins *of, ir_value v, bool is_derivative);

bool has_length(const length_set *set, ir_value length);

/* Whether the pole in that place has come LONGEST_SERIES steps. */
bool is_far(const length_set *poles, int place);

/* Whether an IR_UNIT is the partial of a norm. */
bool is_partial(const ir_func *fn, const ir_inst *unit);

/* Whether it adds, subtracts, multiplies or divides. */
bool can_cancel(ir_op op);
