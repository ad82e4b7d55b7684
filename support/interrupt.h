/* Asking the caller whether long work should stop: see aj_set_interrupt_callback(). */
#pragma once

#include <stdbool.h>

/* Start from {0}. */
typedef struct {
    double last_asked;
} interrupt_timer;

/* Asks at most ten times a second, and not at the first call. Only on the caller's own thread. */
bool interrupt_is_asked(interrupt_timer *timer);
