/* A region is a buffer as a tape with a budget follows it: the values that are now in it, which
 * never overlap. Bytes that the tape has not yet used are in none. */
#pragma once

#include "runtime/tape/budget/store.h"

typedef enum {
    GAPS_UNKNOWN,
    GAPS_ZERO,
    GAPS_PATTERN,
    GAPS_UNDEFINED
} gap_contents;

typedef struct region {
    struct buffer_use *use;
    buffer *memory;
    uintptr_t start; /* of its memory, while recording */
    interval_set values;
    size_t watches; /* each holds a reference to the buffer */

    gap_contents gaps; /* as long as the buffer's version is `version` */
    uint64_t version;

    /* See orphans.h. */
    notice released;
    const struct use *holder; /* the handle that the caller last proved to hold */
    bool orphaned;
    bool emptied;
} region;

/* The first value in the region that overlaps the span, or NULL. */
value *region_first(const region *in, span where);
value *region_next(const value *after, span where);

/* Forgets the values in the span that outside code has changed. `now` is the trace's number. */
aj_status region_check(store *all, region *in, span where, uint64_t now);

/* Makes values of the bytes in the span that are in none. */
aj_status region_fill_gaps(store *all, region *in, span where);
bool region_has_gaps(const region *in, span where);

/* The buffer now holds the value. */
aj_status region_add(store *all, value *made);

/* Removes the values in a checked span, and keeps those that are worth it. With `may_take`, one
 * that fills the buffer takes its memory instead of a copy. */
aj_status region_vacate(store *all, region *in, span where, bool may_take);

/* The value, which its buffer holds, will never be made again. */
aj_status value_pin(store *all, value *present);

/* Takes in what the value's watch has heard. */
aj_status value_sync(store *all, value *watched);

bool value_is_resident(const value *of);
void value_unwatch(value *watched);
void value_set_disposable(const store *all, value *watched);
