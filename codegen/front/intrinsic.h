/* The builtin functions that kernel IR cannot express. */
#pragma once

#include "codegen/front/call.h"

typedef struct intrinsic intrinsic;

/* NULL if there is none of that name. */
const intrinsic *intrinsic_find(const char *name);

/* Each one's name in turn; NULL past the last. */
const char *intrinsic_name(uint32_t index);

const value *intrinsic_call(lowering *l, const intrinsic *which, const call *made);

/* For the library's names that start with an underscore: an intrinsic of its own, or a public one
 * that it reaches past its overloads of that name. */
const intrinsic *intrinsic_find_private(const char *name);
