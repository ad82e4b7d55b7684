/* The builder's rewrites of one instruction. None changes a result, apart from a NaN's bits. */
#pragma once

#include "codegen/ir/ir.h"

/* Returns a value that stands for `inst`, or 0 if it must be appended, perhaps changed. */
ir_value ir_fold(ir_func *fn, ir_inst *inst);
