/* The derivative rules in builtins/ops.def, read as they are written there. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    PARTIAL_RESULT = 3, /* after the operands a, b and c */
    PARTIAL_INPUTS
};

/* The row of ops.def whose derivative an instruction has, if any; else itself. */
static inline ir_op differentiated_as(ir_op op)
{
    return op == IR_REJOIN ? IR_ADD : op;
}

/* Whether it multiplies its first two operands. */
static inline bool is_product(ir_op op)
{
    return op == IR_MUL || op == IR_FMA;
}

static inline bool is_logarithm(ir_op op)
{
    return op == IR_LOG || op == IR_LOG2 || op == IR_LOG10;
}

/* Whether it multiplies a value by itself. The two equal terms of its derivative become one. */
static inline bool is_square(const ir_inst *inst)
{
    return is_product(inst->op) && inst->arg[0] == inst->arg[1];
}

/* False if the derivative by that operand is zero everywhere. */
bool partial_exists(ir_op op, unsigned operand);

/* Whether that derivative mentions an input: an operand, or PARTIAL_RESULT. */
bool partial_reads(ir_op op, unsigned operand, unsigned input);

/* Whether it is written as `x | y`. */
bool partial_has_factors(ir_op op, unsigned operand);

/* Emits `product`, or zero where `factor` is zero, even if the other factor is infinite or NaN. */
ir_value zero_unless(ir_func *fn, ir_value factor, ir_value product);

/* Emits `term`, or zero where the condition is false. */
ir_value only_where(ir_func *fn, ir_value condition, ir_value term);

/* Emits whether a vector of this length counts as zero, and so has no direction. */
ir_value is_too_short(ir_func *fn, ir_value length);

/* Which zero makes a product zero, even if the other factor is infinite or NaN. A derivative that
 * selects a constant zero always does. */
enum {
    ZERO_SEED_WINS = 1 << 0,
    ZERO_PARTIAL_WINS = 1 << 1
};

/* Emits `seed` times that derivative. */
ir_value partial_times(ir_func *fn, ir_op op, unsigned operand,
                       const ir_value inputs[PARTIAL_INPUTS], ir_value seed, unsigned masks);

/* The same for a cotangent, whose zero wins. */
ir_value partial_apply(ir_func *fn, ir_op op, unsigned operand,
                       const ir_value inputs[PARTIAL_INPUTS], ir_value seed);

/* For a derivative `x | y`, emits x as `factor` and the cotangent `seed` times y as `weight`. False
 * for any other, and for a power that is known not to be negative. */
bool partial_split(ir_func *fn, ir_op op, unsigned operand, const ir_value inputs[PARTIAL_INPUTS],
                   ir_value seed, ir_value *factor, ir_value *weight);

/* Emits `tangent` times that derivative. A value that is dropped takes its tangent with it, so a
 * zero need only hide the infinities that a finite result can come with. */
ir_value partial_push(ir_func *fn, ir_op op, unsigned operand,
                      const ir_value inputs[PARTIAL_INPUTS], ir_value tangent);
