/* Passes that take the copies and temporaries out of a block's work on tiles. */
#pragma once

#include "codegen/block/block.h"

ir_func *pass_join_loops(arena *memory, const ir_func *fn);

/* Within a trip, a load gives what was just stored to, or loaded from, its cell. */
ir_func *pass_forward_cells(arena *memory, const ir_func *fn);

/* Removes the stores and products whose results nothing needs. */
ir_func *pass_drop_dead_cells(arena *memory, const ir_func *fn);
