/* What the scalar operations compute, for constant folding and the interpreter. */
#pragma once

#include "codegen/ir/ir.h"

/* For a row of ops.def, a cast or a bitcast, given the values of its operands. Operations that
 * are not EXACT are computed in f64 and rounded. */
ir_bits ir_evaluate(const ir_func *fn, const ir_inst *inst, ir_bits a, ir_bits b, ir_bits c);

/* For a row of ops.def on operands of `type`. */
ir_bits ir_evaluate_op(ir_op op, ir_type type, ir_bits a, ir_bits b, ir_bits c);

/* For a constant, parameter, dim or shape. */
ir_bits ir_launch_value(const ir_inst *inst, const ir_arguments *arguments);
