/* The runtime's one lock, for short changes to what threads share: an array's gradient, and the
 * watches. Nothing that can log, wait or call the user runs under it. It survives fork. */
#pragma once

void runtime_lock(void);
void runtime_unlock(void);
