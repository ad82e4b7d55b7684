/* Finding out whether a table is one-to-one, as `ir_facts` defines it. */
#pragma once

#include "runtime/memory/array.h"

/* For a dense array of integers of 32 or 64 bits. Says no if an element is not below `bound`, which
 * is at most 2^31 and costs as many bits. It waits for a GPU, unless the array is unchanged since
 * it was last asked about. No capture may be open. */
aj_status table_is_one_to_one(const aj_array *table, int64_t bound, bool *out);
