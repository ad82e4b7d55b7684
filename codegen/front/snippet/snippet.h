/* The body of a native func. Where it can be translated to kernel IR it is, and so gets lanes,
 * checks and derivatives. Otherwise it goes to the compiler as it is, if it is plain C. */
#pragma once

#include "codegen/front/value.h"

/* Runs `code` as the current function's body, and gives its result. */
const value *snippet_call(lowering *l, const char *code);
