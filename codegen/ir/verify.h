/* Checks a function's structure, scopes and types. */
#pragma once

#include "codegen/ir/ir.h"

/* Raises AJ_ERR_INTERNAL, naming `after` as the step that made the function. */
void ir_verify(const ir_func *fn, const char *after);
