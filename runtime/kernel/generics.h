/* The types that arguments give to generic parameters. */
#pragma once

#include "runtime/kernel/module.h"

/* An array's element type and rank, or a value's type and 0. */
typedef struct {
    const type *type;
    uint32_t ndim;
} generic_type;

aj_status argument_type(const aj_kernel *kernel, uint32_t index, const aj_arg *arg,
                        generic_type *out);

/* Whether the scalar type can hold an integer argument. */
bool integer_fits(ir_type scalar, const aj_arg *arg);
