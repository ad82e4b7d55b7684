/* Quotients by a power of a length, where that is zero. `length` is an IR_NORM. */
#pragma once

#include "codegen/ir/ir.h"

/* Emits a product without those of its factors that are the length. */
ir_value without_powers(ir_func *fn, ir_value length, ir_value product);

/* Emits the limit of a / b, with its first two derivatives. 0 if it plainly has none, and NaN if
 * that shows only at run time. */
ir_value quotient_at_rest(ir_func *fn, ir_value length, ir_value a, ir_value b);
