/* The few instructions of a function that the runtime looks at: the checks, for the message of a
 * fault, and arithmetic on what a launch knows. Each keeps its position. */
#pragma once

#include "codegen/emit/simd.h"

typedef struct {
    ir_value position;
    ir_inst inst; /* a check has no operands */
} placed_inst;

typedef struct {
    uint32_t length; /* of the whole function */
    LIST(placed_inst) insts;
} outline;

bool outline_is_check(ir_op op);
bool outline_is_formula(ir_op op);

/* These three raise. */

/* The checks, and what counts the trips of the loops in `cost`, which may be NULL. A count that is
 * no formula is removed from `cost`. */
outline outline_for_launches(arena *memory, const ir_func *fn, simd_cost *cost);

/* Every instruction. */
outline outline_of_all(arena *memory, const ir_func *fn);

/* A function like `model` with these instructions, and IR_NONE between them. */
ir_func *outline_expand(arena *memory, const ir_func *model, const outline *code);
