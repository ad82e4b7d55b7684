/* The branches that keep the rest of a block from running after a `return`, `break` or `continue`.
 * Each lies in the one before, so a long run of them is closed and replaced by a single one. */
#pragma once

#include "codegen/front/scope.h"

typedef struct {
    uint32_t open;
    anchor outside;    /* just before the first that is open */
    uint32_t declared; /* how many names were declared by then */
} guards;

/* At the start of a block. */
guards guards_begin(const lowering *l);

/* Between two statements. `needed` says that the one before may have left the block, and that no
 * open guard allows for that yet. */
void guards_continue(lowering *l, guards *run, bool needed);

void guards_end(lowering *l, guards *run);
