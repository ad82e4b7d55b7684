/* The pure values that a function under construction has, found by what they compute. */
#pragma once

#include "codegen/ir/ir.h"

/* An equal value that is in scope, or 0. */
ir_value ir_find_known(const ir_func *fn, const ir_inst *inst);

void ir_add_known(ir_func *fn, ir_value value);
