/* Notes on which buffers hold the direction or the length of a vector, for the launches that may
 * multiply the two (codegen/autodiff/stored_rest.h). A note counts only for the recording or the
 * forward mode in which it was made. To any other, the values are inputs in their own right. */
#pragma once

#include "runtime/op/modes.h"

/* Submits the op, or a launch with the same results that refuses its derivative where it must, and
 * then notes what it wrote. For a thread that records or is in forward mode. */
aj_status directions_follow(const op *work, aj_status (*submit)(const op *));
