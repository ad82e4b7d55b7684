/* printf for the interpreter. */
#pragma once

#include <stdio.h>

#include "codegen/ir/ir.h"

/* Carries out an IR_PRINT, given each value of the function. The front end has checked that the
 * format fits the arguments. */
void ir_format(FILE *out, const ir_func *fn, ir_value print, const ir_bits *values);
