/* The front end's process-wide state, the types and the library, has one lock and one arena. */
#pragma once

#include "support/arena.h"

/* Runs `work` under the lock, and raises what it raised. Calls do not nest. */
void front_with_shared(void (*work)(arena *memory, void *context), void *context);
