/* Runs a function without compiling it: one thread after another, in row-major order. It serves
 * one-off calls, and is the oracle that tests hold the backends against. */
#pragma once

#include "codegen/ir/ir.h"

/* Stops at the first fault and describes it in `fault`; that is still AJ_OK. Rules are skipped.
 * Does not raise. */
aj_status ir_interpret(const ir_func *fn, const ir_arguments *arguments, ir_fault *fault);

typedef struct {
    ir_value site;
    const int32_t *thread;
    const void *cell;
    ir_bits operand; /* what a write is given */

    /* Counts the parallel loops of blocks as they start. It is 0 outside them. */
    uint64_t phase;
    int32_t trip; /* of that loop */
} ir_access;

/* Called before each access to an array, and each store of a block's thread to a tile. It may
 * raise, which ends the run. */
typedef void (*ir_watcher)(void *context, const ir_access *access);

aj_status ir_interpret_watched(const ir_func *fn, const ir_arguments *arguments, ir_fault *fault,
                               ir_watcher watcher, void *context);
