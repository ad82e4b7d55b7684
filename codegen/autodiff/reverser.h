/* What reverse.c and reverse_loop.c share. Values are those of the kernel, unless said otherwise.
 */
#pragma once

#include "codegen/autodiff/needs.h"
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
    uint32_t checkpoint_bytes;

    /* A cotangent is summed as an SSA value, or in a local if other regions add to it. That of a
     * local is a local. */
    bool *used_elsewhere;
    ir_value *cotangent;

    ir_value *trips;      /* each loop: how many trips its latest replay took */
    snapshot **snapshots; /* each region */
} reverser;

void add_cotangent(reverser *rv, ir_value value, ir_value amount);

/* Never 0: a cotangent that nothing added to is a constant. */
ir_value get_cotangent(reverser *rv, ir_value value);

/* Emits what rv->live keeps of a block. */
void replay_block(reverser *rv, ir_value first, ir_value last);

/* Declares the cotangents of a block's own values, which start at zero. */
void begin_cotangents(reverser *rv, ir_value first, ir_value last);

void sweep_block(reverser *rv, ir_value first, ir_value last);

void reverse_loop(reverser *rv, ir_value loop);

/* Between locals of the adjoint. The offsets are i32 values there. */
void copy_cells(ir_func *fn, ir_value to, ir_value to_offset, ir_value from, ir_value from_offset,
                uint32_t count);
