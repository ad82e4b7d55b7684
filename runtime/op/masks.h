/* A kernel may write only some elements of an output's gradient. Those are seeds, and what backward
 * left in the others is not. A mask finds out which are which, by watching the work that writes. */
#pragma once

#include "runtime/op/op.h"

typedef struct write_mask write_mask;

/* IR_READS and so on, for all that the op does to the array's memory. */
unsigned op_usage_of(const op *work, const aj_array *array);

/* Whether the launch surely writes each element of that root. */
bool call_fills(const call *launch, uint32_t root);

/* Adds to `*masks` for work of that `usage`, once it is announced as a WRITE_OF_SOME. */
aj_status masks_begin(const aj_array *array, unsigned usage, write_mask **masks);

/* Comes after the work, even if it failed, and passes on its `status`. Frees the masks. */
aj_status masks_end(write_mask *masks, aj_status status);
