/* Loads in a loop whose cells the thread never writes again, as in a recurrence or a triangular
 * solve. The adjoint finds their values in the array as the launch left it, so they need no log. */
#pragma once

#include "codegen/ir/ir.h"

/* Each such load gets an IR_REPLAYED with its value from IR_ROOT_AFTER. The names of those roots go
 * in `fn`'s memory. Gives `fn` itself if there is none. Threads must not read each other's writes.
 */
ir_func *pass_replay_final_loads(arena *memory, ir_func *fn);

/* Whether `v` is the load that such an IR_REPLAYED follows. */
bool is_final_load(const ir_func *fn, ir_value v);
