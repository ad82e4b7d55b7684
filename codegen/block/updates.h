/* Cells that several threads of a block read and plainly store, in a function from before fission.
 */
#pragma once

#include "codegen/ir/ir.h"

typedef struct {
    ir_value load; /* of the cell; 0 if the store is no such update */
    bool is_lost;  /* if all threads load before any stores, all updates but one are surely lost */
} shared_update;

/* One for each instruction. A store that all threads make alike is none, as the block makes it
 * once. */
const shared_update *block_find_updates(arena *memory, const ir_func *fn);
