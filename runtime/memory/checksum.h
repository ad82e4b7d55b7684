/* How a tape learns that a mapped intermediate was edited while it was not recording.
 *
 * Most such maps only look at a result, and most tapes never record again, so it takes a checksum
 * instead of a copy. A changed checksum counts as a write to the buffer. Host memory only. */
#pragma once

#include "runtime/memory/array.h"

/* Takes a checksum of the array's present bytes, if some tape has written its buffer, and either
 * still lives or has run backward and was the last to write it. Also if it has a gradient and was
 * just filled. */
void checksum_add(const aj_array *array);

/* Checks and removes the buffer's checksum. */
void checksum_check(buffer *memory);

/* Whether that check would count a write, or `without_one` if there is no checksum. Changes
 * nothing. */
bool checksum_differs(buffer *memory, bool without_one);

/* Of the bytes that the checksum covers, as they are now. */
uint64_t checksum_now(const range_checksum *on);
