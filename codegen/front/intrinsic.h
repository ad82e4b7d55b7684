/* The builtin functions that kernel IR cannot express. */
#pragma once

#include "codegen/front/call.h"

/* `which` tells apart the intrinsics that share a handler. */
typedef const value *intrinsic_handler(lowering *l, const call *made, int which);

typedef struct intrinsic {
    const char *name;
    intrinsic_handler *handler;
    int which;
} intrinsic;

/* NULL if there is none of that name. */
const intrinsic *intrinsic_find(const char *name);

/* Each one's name in turn; NULL past the last. */
const char *intrinsic_name(uint32_t index);

const value *intrinsic_call(lowering *l, const intrinsic *which, const call *made);

/* For the library's names that start with an underscore: an intrinsic of its own, or a public one
 * that it reaches past its overloads of that name. */
const intrinsic *intrinsic_find_private(const char *name);
