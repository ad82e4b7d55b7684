/* Memory for one call: on the stack, unless it is unusually large. */
#pragma once

#include "support/memory.h"

enum {
    SCRATCH_BYTES = 2048
};

typedef struct {
    void *heap;
    max_align_t local[SCRATCH_BYTES / sizeof(max_align_t)];
} scratch;

/* Uninitialised, or NULL with the error set. Call it once, and scratch_free() after. */
static inline void *scratch_get(scratch *room, size_t bytes)
{
    if (bytes <= sizeof room->local) {
        room->heap = NULL;
        return room->local;
    }
    room->heap = mem_alloc(bytes);
    return room->heap;
}

static inline void scratch_free(scratch *room)
{
    if (room->heap)
        mem_free(room->heap);
    room->heap = NULL;
}
