/* Changes to a function, drafted before they have a place in it.
 *
 * A draft is a copy of the function, to which pure values are appended without regard to scope.
 * They may use any of the function's own values, even from a branch that has ended; such a value is
 * zero if that branch was not taken. Only what a replacement needs is placed, just before its use.
 */
#pragma once

#include "codegen/ir/build.h"

typedef struct draft_note draft_note;

typedef struct {
    ir_func *fn;
    ir_value count; /* the function's own values are those below */
    ir_value *replacement;
    draft_note **before; /* for each position: what is declared, read or written there */
    bool has_changed;
} draft;

draft draft_begin(arena *memory, const ir_func *fn);

/* A drafted value that stands for one of the function's, for use in its replacement. */
ir_value draft_present(draft *d, ir_value value);

/* A rule's output is replaced after its rule. */
void draft_replace(draft *d, ir_value value, ir_value replacement);

/* A select that computes `value` only where the condition holds. */
ir_value draft_when(draft *d, ir_value condition, ir_value value, ir_value otherwise);

/* A zeroed local and its accesses, each before a position. At one position, reads come first. */
ir_value draft_local(draft *d, ir_value position, ir_type type, uint32_t cells);
ir_value draft_read(draft *d, ir_value position, ir_value local, ir_value index);
void draft_write(draft *d, ir_value position, ir_value local, ir_value index, ir_value value);

/* The changed function, which has locals to promote. */
ir_func *draft_finish(arena *memory, const draft *d);
