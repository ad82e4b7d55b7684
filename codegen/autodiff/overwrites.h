/* Whether a store can change a cell after a load has read it, in one thread. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    MOST_COMPARED_STORES = 64 /* beyond that, asking of each for each load takes too long */
};

/* For two accesses to one array or one local. Only later trips of `outermost` and of the loops in
 * it count; if that is 0, those of all loops. */
bool never_overwrites(const ir_func *fn, ir_value load, ir_value store, ir_value outermost);
