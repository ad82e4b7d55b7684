/* Strip mining of long loops that change a few cells of a large local array on each trip.
 *
 * Such a loop may have no room for a journal, and its checkpoints would copy the array for each
 * trip. Cut into strips, it has a checkpoint for each strip and a journal within it. */
#pragma once

#include "codegen/autodiff/activity.h"

/* NULL if the analysed function has no such loop. The result has locals to promote. */
ir_func *strip_mine(arena *memory, const activity *a);
