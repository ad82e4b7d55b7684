/* Reverse mode.
 *
 * The adjoint of a block of code replays the block, without its effects and only as far as needed,
 * then visits its instructions backwards. A branch or loop met on the way back is a block of its
 * own, and is replayed again. The loops of a nest with a journal (journal.h) are not. */
#pragma once

#include "codegen/autodiff/activity.h"
#include "codegen/codegen.h"

/* The analysed function must have its gradient roots, and must not load what it cannot replay.
 * The result has locals to promote. */
ir_func *reverse_function(arena *memory, const activity *given, const codegen_target *target);
