/* Building one function from another, instruction by instruction. */
#pragma once

#include "codegen/ir/build.h"

typedef struct {
    const ir_func *from;
    ir_func *to;
    ir_value *map; /* from each old value to the new one that stands for it */
} rewriter;

rewriter rewrite_begin(arena *memory, const ir_func *from);

/* The old instruction with new operands. What is emitted next takes its location. */
ir_inst rewrite_operands(rewriter *r, ir_value v);

/* Copies any one instruction, and maps it. The END of a loop completes the copied carries. */
ir_value rewrite_copy(rewriter *r, ir_value v);

/* Copies the instructions from `first` up to, but not including, `last`. */
void rewrite_range(rewriter *r, ir_value first, ir_value last);

/* Copies a rule as it stands, and gives its END. */
ir_value rewrite_rule(rewriter *r, ir_value rule);

/* A copy that shares no memory with `fn`'s arena. */
ir_func *ir_clone(arena *memory, const ir_func *fn);
