/* Bounds on a function's integers, as formulas that a launch evaluates from its dim, shapes and
 * parameters. The conditions of the branches around a use narrow the bounds there. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    MAX_RANGE_FORMULAS = 2048
};

/* Both ends are included. Empty, with low > high, if the value is never computed. */
typedef struct {
    int64_t low;
    int64_t high;
} range;

typedef uint32_t range_formula; /* 0 admits every i64 */

typedef struct range_analysis range_analysis;

/* The formulas live in `memory` and do not refer to `fn`. */
range_analysis *range_analyse(arena *memory, const ir_func *fn);

/* The formula for an integer operand of the instruction `user`. */
range_formula range_of(range_analysis *analysis, ir_value value, ir_value user);

/* Whether the formula is of no use: it involves a value that the launch does not know, such as a
 * loaded one, and nothing narrows that. */
bool range_is_open(const range_analysis *analysis, range_formula formula);

/* Evaluates every formula. Does not raise. */
void range_evaluate(const range_analysis *analysis, const ir_arguments *arguments,
                    range out[MAX_RANGE_FORMULAS]);
