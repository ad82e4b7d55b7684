/* The journal of a loop nest: what its adjoint needs of each trip, written during one replay of the
 * nest. No loop in it then runs forwards again, and no local array is copied.
 *
 * A journal holds the carries that a trip starts with, the results and trip counts of inner loops,
 * and what a store to a local array overwrites. The backward sweep undoes those stores, so that
 * loads can simply be repeated. A load is itself kept where that takes less room, or where a later
 * store of the same trip hides what it saw. One whose cell never changes again needs neither.
 *
 * Each such value has a local with a cell for each trip of the loops around it, in row-major order.
 * So threads in lockstep use the same cell. */
#pragma once

#include "codegen/autodiff/reverser.h"

/* What a journal knows of one instruction of the nest. */
typedef struct {
    bool is_kept;     /* the backward sweep needs its value */
    bool is_saved;    /* for a store, the old value is; for an END, its loop's trip count */
    bool has_undo;    /* it is a store that is undone, or a region with one */
    bool is_framed;   /* a loop around a saved value */
    ir_value cells;   /* of a saved value: a local of the adjoint */
    ir_value stride;  /* of a framed loop: an i32 no less than its trips */
    ir_value frame;   /* and an i32 that numbers its present trip among all those of the nest */
    int64_t capacity; /* and a limit to those numbers */
} journal_entry;

typedef struct journal {
    ir_value nest; /* the outermost loop */
    ir_value end;
    journal_entry *entries; /* by distance from `nest` */
    ir_value fits;          /* a bool: if false, there is no room, and checkpoints must serve */
    snapshot *final_arrays; /* those that change again after the nest */
} journal;

static inline journal_entry *journal_at(const journal *j, ir_value v)
{
    return &j->entries[v - j->nest];
}

/* The loop whose trips a saved value is kept for. */
ir_value journal_loop_of(const ir_func *fn, ir_value v);

ir_type journal_type_of(const ir_func *fn, ir_value v);

/* Declares the journal's locals. NULL if the loop needs none, or if it could never fit. */
journal *journal_plan(reverser *rv, ir_value nest);

/* Replays the nest, as far as rv->live keeps it, and fills the journal. Without room for that,
 * it runs only if it is needed later. */
void journal_write(reverser *rv, journal *j, bool is_needed_later);

/* These read rv->reading. The first comes once the loop's counter is mapped. The second replays an
 * instruction, or stands in for a whole loop, and gives the last position that it dealt with. */
void journal_begin_trip(reverser *rv, ir_value loop);
ir_value journal_replay(reverser *rv, ir_value v);
void journal_undo(reverser *rv, ir_value store);
