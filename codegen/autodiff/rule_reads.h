/* A custom derivative sees an array as the function's call left it. So its loads move out to just
 * after the call, where they are logged if the launch writes that array.
 * Leaves: in the rule, the loads under its own branches and loops, and those after its writes. */
#pragma once

#include "codegen/ir/ir.h"

ir_func *pass_lift_rule_reads(arena *memory, const ir_func *fn);
