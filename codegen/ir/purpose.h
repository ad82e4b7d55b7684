/* What a function is for, as the roots that it uses tell. Profilers show it by this name. */
#pragma once

#include "codegen/ir/ir.h"

/* "kernel", "adjoint", "tangent" or "adjoint_tangent". */
const char *ir_purpose(const ir_func *fn);
