/* The one file that all users of a cache folder share. Its bytes serve as locks, which the system
 * drops when their owner dies, and it holds the running size of the entries. */
#pragma once

#include "cache/cache.h"

/* Opens the ledger and waits for the lock on `key`. Returns the ledger, or -1. The lock only saves
 * work, so the wait is bounded and the caller goes on without it. */
int ledger_lock(int folder, cache_key key);

/* Counts `added` more bytes. Past `cap`, evicts the entries that were used least recently. */
void ledger_add(int ledger, int folder, uint64_t added, uint64_t cap);

void ledger_unlock(int ledger);
