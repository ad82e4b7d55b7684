/* The write barrier. Every write to an array that a caller can see, and every map, comes after one
 * of these. They tell the buffer's version, the capture, the watches, the notes on stale gradients
 * and the caller's hooks. */
#pragma once

#include "runtime/op/masks.h"
#include "runtime/op/watch.h"

/* If `masks` is not NULL, masks_end() must come after the work. */
aj_status before_op(const op *work, write_mask **masks);
aj_status before_write(aj_array *array);
aj_status before_partial_write(aj_array *array, const layout *part);
aj_status before_graph_write(aj_array *array, bool is_masked, uint64_t graph_serial);

/* Neither of these is a seed. */
aj_status before_backward_write(aj_array *gradient);
aj_status before_zeroing(aj_array *gradient);

aj_status before_map(aj_array *array);
