/* The memory that a launch's arrays reach. */
#pragma once

#include "codegen/ir/ir.h"

/* From the lowest byte to the highest. */
typedef struct {
    char *start;
    size_t bytes;
    bool dense; /* all of them belong to the arrays */
} alias_span;

alias_span span_of_root(const ir_root *root, const ir_array *array);
alias_span spans_join(alias_span a, alias_span b);

/* That of a root which is its own alias, with those that overlap it and are used. */
alias_span span_of_aliases(const ir_func *fn, const ir_arguments *arguments, uint32_t root);
