/* Threads whose tapes or graphs share a gradient take turns with it, since adjoints add to it
 * plainly. */
#pragma once

#include "runtime/memory/array.h"

/* Waits until no other thread has any of the buffers, and takes them all. It sets to NULL those
 * that this thread already had, so that the same list gives back the right ones. */
aj_status claims_take(buffer **buffers, size_t count);
void claims_give_back(buffer *const *buffers, size_t count);
