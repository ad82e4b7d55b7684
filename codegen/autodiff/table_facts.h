/* What an adjoint gains from facts about the tables that its kernel takes indices from. */
#pragma once

#include "codegen/autodiff/activity.h"

/* The `wanted_facts` of a derivative, for a kernel with `count` roots. Needs the contests' roots.
 */
const ir_facts *find_wanted_facts(arena *lasting, const activity *a, uint32_t count, bool is_gpu);

/* Flags the indices that tell their place in a table, so that threads come to own the cells that
 * those pick. That gains nothing on a GPU, where an atomic is one access instead of two. */
void flag_table_indices(ir_func *fn);
