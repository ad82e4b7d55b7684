/* Threads whose tapes or graphs share a gradient take turns with it, since adjoints add to it
 * plainly.
 *
 * A callback may run a pass inside another. While that waits, the passes around it let go of the
 * gradients that they only add to, so threads may come to those in any order. */
#pragma once

#include "runtime/memory/array.h"

typedef struct {
    buffer *memory; /* may be NULL */
    bool only_adds;
    bool is_taken; /* by this claim, and not by an earlier one of the thread */
} claim;

typedef struct turn {
    claim *claims;
    size_t count;
    struct turn *outer;
} turn;

/* Waits until no other thread has any of the buffers, and takes them all. Fails if the threads
 * would wait for each other. Otherwise turn_end() must follow. */
aj_status turn_begin(turn *own);
void turn_end(turn *own);
