/* Finding the tests of whether a vector is zero, and the branches and selects that they guard. */
#pragma once

#include "codegen/autodiff/lengths.h"

enum {
    DEEPEST_FACTOR = 4
};

/* A comparison of a length with zero. The length may be multiplied or divided by others. */
typedef struct {
    ir_value length;
    components vector;
    ir_value factors[DEEPEST_FACTOR];
    uint32_t factor_count;
} length_test;

bool is_length_test(const ir_func *fn, const ir_inst *test, length_test *found);

/* The result of such a test where the vector is zero. */
bool holds_at_rest(const ir_inst *test);

/* A branch or select on whether a length is zero. */
typedef struct {
    ir_value choice;
    int rest;        /* the side that runs at rest: 0 if the condition then holds, else 1 */
    ir_value length; /* or its square, or 0, if the test has no more */
    components vector;
} guard;

/* Whether a branch or select is one. */
bool find_guard(const ir_func *fn, ir_value choice, guard *g);
