/* Trying out a guarded side where its vector is zero, without its effects.
 *
 * Each float that depends on the vector is computed in both forms of limit.h, under one flow of
 * control. A write that would leave its cell as it is adds a zero with the derivative that the cell
 * lacks. An index out of range, or an atomic whose result is used, ends the trial with no limit.
 * A side that works on tiles is only walked, to refuse the derivative of what it would write. */
#pragma once

#include "codegen/autodiff/limit.h"

/* All are new locals. */
typedef struct {
    ir_value is_unknown; /* it came to something that cannot be tried */

    /* For each old phi of the branch and each write of the side at rest that has a counterpart:
     * what the guarded side gives there, or NaN. By the distance from the branch. */
    limit *given;
} trial;

static inline bool is_float_write(const ir_inst *inst)
{
    bool writes = inst->op == IR_STORE || inst->op == IR_ACCUMULATE || inst->op == IR_LOCAL_STORE;
    return writes && ir_is_float(inst->type);
}

static inline ir_value written_by(const ir_inst *write)
{
    return write->arg[write->op == IR_LOCAL_STORE ? 2 : 1];
}

/* Lifting leaves an f16 only in what meets memory. */
static inline ir_type widened(ir_type type)
{
    return ir_is_half(type) ? IR_F32 : type;
}

/* Whether anything that leaves the guarded side depends on the vector. */
bool is_worth_trying(const limiter *l);

/* Whether the trial must follow the side at rest, and can. That stores in cells that have no
 * evident counterpart, as in a loop of its own, and would overwrite what the trial adds to them. */
bool is_tried_afterwards(limiter *l);

/* Emits it, for the guard that the limiter has entered. */
trial try_guarded_side(limiter *l, ir_value at_rest);
