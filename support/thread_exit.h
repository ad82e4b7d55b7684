/* Ending what a thread has begun and left open, when it exits. */
#pragma once

#include "support/error.h"

/* Declare it _Thread_local, and set only `run`. */
typedef struct exit_hook {
    void (*run)(void);
    struct exit_hook *next;
    bool is_added;
} exit_hook;

/* Has this thread call the hook's `run` as it exits: once, however often it is added. */
aj_status at_thread_exit(exit_hook *hook);
