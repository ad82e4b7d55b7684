/* An integer as a constant plus multiples of other values. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    IR_MOST_TERMS = 8
};

typedef struct {
    ir_value values[IR_MOST_TERMS];
    int64_t factors[IR_MOST_TERMS]; /* 0 where terms have cancelled */
    uint32_t count;
    int64_t constant;
    bool is_unknown; /* it has too many terms */
} ir_linear;

/* How integers are taken apart. */
typedef struct {
    const ir_func *fn;
    ir_value first; /* the values before it are not */

    /* The form holds modulo 2^32, and so reaches through products and narrowing casts too.
     * Otherwise it holds exactly, unless a sum overflows. */
    bool wraps;
    const ir_arguments
        *arguments; /* if it wraps, optionally a launch, whose numbers are constants */
} ir_linear_reading;

/* Adds `factor` times the integer `v` to the form. */
void ir_linear_add(const ir_linear_reading *reading, ir_linear *form, ir_value v, int64_t factor);

ir_linear ir_linear_of(const ir_linear_reading *reading, ir_value v);

/* Whether it is a thread's index, a dim, a shape or a parameter. Equal ones share a term. */
bool ir_is_launch_value(const ir_inst *inst);
