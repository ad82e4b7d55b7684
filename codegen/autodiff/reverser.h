/* What the parts of reverse mode share. Values are those of the kernel, unless said otherwise.
 */
#pragma once

#include "codegen/autodiff/factored_plan.h"
#include "codegen/autodiff/needs.h"
#include "codegen/codegen.h"
#include "codegen/ir/rewrite.h"

/* A local array as a region found it, in the adjoint. */
typedef struct snapshot {
    ir_value local;
    ir_value copy;
    struct snapshot *next;
} snapshot;

typedef struct {
    rewriter r;
    const activity *activity;
    liveness live;
    const codegen_target *target;

    /* A cotangent is summed as an SSA value, or in a local if other regions add to it. That of a
     * local is a local. */
    bool *used_elsewhere;
    ir_value *cotangent;
    factored_plan factoring;
    struct term_cells *term_cells; /* each local array that holds terms: see factored.h */
    bool is_in_rare_branch;

    ir_value *trips;                  /* each loop: how many trips its latest replay took */
    snapshot **snapshots;             /* each region */
    struct steady_load *steady_loads; /* each load, while its loop is being reversed */

    struct journal **journals;     /* each loop: what its latest replay wrote, or NULL */
    const struct journal *reading; /* that of the nest which is being reversed, or NULL */
    liveness journal_live;         /* this and the next are for planning one */
    bool *journal_given;
} reverser;

typedef struct factored_list factored_list;

void add_cotangent(reverser *rv, ir_value value, ir_value amount);

/* If `v` is a length that has no direction in its partials: see lengths.h. */
void add_cotangents_at_rest(reverser *rv, ir_value v, ir_value seed);

/* Never 0: a cotangent that nothing added to is a constant. */
ir_value get_cotangent(reverser *rv, ir_value value);

/* Emits what rv->live, or else the journal that is being read, keeps of some instructions. The
 * second also notes what it takes to reverse the regions of a block. */
void replay_range(reverser *rv, ir_value first, ir_value last);
void replay_block(reverser *rv, ir_value first, ir_value last);

/* Declares the cotangents of a block's own values, which start at zero. */
void begin_cotangents(reverser *rv, ir_value first, ir_value last);

/* Starts with the terms in `waiting`, and leaves there those for values from before the block. */
void sweep_block(reverser *rv, factored_list *waiting, ir_value first, ir_value last);

void reverse_loop(reverser *rv, factored_list *waiting, ir_value loop);

/* Adds the array to the list, unless it is there. */
void take_snapshot(reverser *rv, snapshot **list, ir_value local);
void restore_snapshots(reverser *rv, const snapshot *list);

/* Between locals of the adjoint. The offsets are i32 values there. */
void copy_cells(ir_func *fn, ir_value to, ir_value to_offset, ir_value from, ir_value from_offset,
                uint32_t count);

/* reverse_block.c */
bool reverses_in_parallel(const reverser *rv, ir_value loop);
void reverse_parallel_loop(reverser *rv, ir_value loop);
void reverse_product(reverser *rv, ir_value v);
