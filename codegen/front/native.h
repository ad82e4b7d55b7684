/* Functions whose body is C that goes to the compiler as it is. */
#pragma once

#include "codegen/front/place.h"

typedef struct {
    const char *name;
    place where;
    bool is_output;   /* the caller sees a change to it */
    bool is_writable; /* of an array */
} native_parameter;

typedef LIST(native_parameter) native_parameters;

/* What the current function's code can name: its parameters, and in a grad func their adjoints. */
native_parameters native_list_parameters(lowering *l);

/* Whether C has types for them, and for the function's result. */
bool native_can_call(lowering *l, const native_parameters *parameters);

/* Runs `code` as the body of the current function, and gives its result. */
const value *native_call(lowering *l, const native_parameters *parameters, const char *code);
