/* The write barrier. Every write to an array that a caller can see, and every map, comes after one
 * of these. They tell the buffer's version, the capture, the watches, the notes on stale gradients
 * and the caller's hooks. */
#pragma once

#include "runtime/op/masks.h"
#include "runtime/op/seeds/parts.h"
#include "runtime/op/watch.h"

/* For a launch, masks_end() must come after the work. */
aj_status before_op(const op *work, write_mask **masks);
aj_status before_root_write(const call *launch, uint32_t root, const layout *part,
                            write_mask **masks);

aj_status before_write(aj_array *array);
aj_status before_graph_write(aj_array *array, write_kind kind, uint64_t graph_serial);

/* None of these is a seed. The second only adds. */
aj_status before_backward_write(aj_array *gradient);
aj_status before_backward_sum(aj_array *gradient);
aj_status before_zeroing(aj_array *gradient);

aj_status before_map(aj_array *array);
