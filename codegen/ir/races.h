/* Finding data races by running a launch in the interpreter.
 *
 * Two threads race if they touch one scalar and either writes it, unless both use atomics or both
 * store the same value. Locks are not understood: the accesses that one guards count as a race. */
#pragma once

#include "codegen/ir/ir.h"

/* Like ir_interpret(), but stops at the first race with AJ_ERR_FAULT and a message that names both
 * lines and both threads. `fn` must be specialised. */
aj_status ir_check_races(const ir_func *fn, const ir_arguments *arguments, ir_fault *fault);
