/* Seals: how a tape learns that a mapped intermediate was edited while it was not recording.
 *
 * Most such maps only look at a result, and most tapes never record again, so a seal is a checksum
 * instead of a copy. A broken seal counts as a write to the buffer. Host memory only. */
#pragma once

#include "runtime/array.h"

/* Seals the array's present bytes, if some tape has written its buffer. */
void seal_add(const aj_array *array);

/* Checks and removes the buffer's seal. */
void seal_check(buffer *memory);

/* Of the bytes that the seal covers, as they are now. */
uint64_t seal_checksum(const seal *on);
