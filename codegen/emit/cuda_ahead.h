/* Loading ahead, in loops over large local arrays.
 *
 * Such arrays miss the first cache, and ptxas moves no load above a store that might reach its
 * cell, so each trip would wait for memory once or twice. Instead a round of several trips makes
 * all their loads first. A test before the loop finds whether a trip's store could reach a later
 * trip's load, and then a round is one trip. */
#pragma once

#include "codegen/emit/cuda_emitter.h"

/* `order` starts with a loop whose state has been declared, and goes on with what is in it. False
 * if the loop would gain nothing, and so has not been written. */
bool cuda_try_loading_ahead(cuda_emitter *e, const ir_value *order);
