/* Lower bounds on floats, from squares and constants. */
#pragma once

#include "codegen/ir/ir.h"

/* A number, 0 or more, that `v` is never below, though it may be NaN; or -1 if none is known. */
double ir_least_value(const ir_func *fn, ir_value v);
