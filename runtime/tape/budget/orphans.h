/* Orphans: buffers that only the tape still owns, as when a loop makes an array for each step.
 *
 * One that the tape made the values of is emptied. Its values go to the store, its memory and its
 * gradient's are freed, and its arrays move to addresses that no memory has, so that they overlap
 * each other as before and nothing else. Any other stays, and is charged to the budget. */
#pragma once

#include "runtime/tape/budget/history.h"

/* Deals with the region if it has become an orphan. */
aj_status orphan_check(recording *work, region *in);
