/* Functions whose body is C. */
#pragma once

#include "codegen/front/value.h"

/* Runs `code` as the body of the current function, and gives its result. */
const value *native_call(lowering *l, const char *code);
