/* Arrays that the tape wrote, while outside code can write them too.
 *
 * In the host's memory the tape keeps a copy, and at the next use records the elements that differ
 * as overwritten. On a GPU that would make every launch wait. There it queues a hash at both times,
 * and backward refuses if the two differ. No outside code runs in the middle of a graph. */
#pragma once

#include "runtime/tape/recording.h"

/* Both take each written use that the array overlaps. The second records its changes. */
aj_status take_mapped_copies(recording *work, const aj_array *array);
aj_status settle_mapped_copies(recording *work, const aj_array *array);
aj_status settle_mapped_copy(recording *work, use *seen);

/* The same for every use, which then gets a checksum instead. */
aj_status settle_all_mapped_copies(recording *work);

/* Outside code has written the array on a GPU, and a step of the caller's stands for that. */
aj_status forgive_mapped_writes(recording *work, const aj_array *array);

/* Fails if a hash has changed. */
aj_status check_mapped_hashes(const recording *work);
