/* Flat indices such as i * n + j, which pack two numbers into one. */
#pragma once

#include "codegen/ir/ir.h"

typedef struct {
    ir_value high;
    ir_value radix; /* the same in all of a launch */
    ir_value low;   /* not so */
    int low_operand;
} packed_index;

/* Whether `v` is an i32 of the form high * radix + low. It says nothing of their ranges. */
bool find_packing(const ir_func *fn, ir_value v, packed_index *out);
