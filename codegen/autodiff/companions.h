/* Copying a function while some of its values get further values beside them, such as tangents.
 * This carries those through branches and loops. The result has locals to promote. */
#pragma once

#include "codegen/ir/rewrite.h"

typedef struct {
    rewriter *r;
    uint32_t count;      /* of the companions of one value */
    ir_value *const *of; /* for each of those, each old value's, or 0 */
    void *context;

    bool (*needs_one)(const void *context, ir_value join);

    /* The companion, or what stands for it where there is none. */
    ir_value (*get)(void *context, uint32_t which, ir_value value);

    /* Copies an instruction that is no branch or loop, or a whole rule, and sets `of`. */
    void (*copy)(void *context, ir_value value);
} companions;

void copy_with_companions(const companions *c, ir_value first, ir_value last);
