/* The SSA as text, for people and tests. */
#pragma once

#include "codegen/ir/ir.h"
#include "support/text.h"

void ir_print(text *out, const ir_func *fn);
