/* Watches: how a tape hears that memory it depends on is about to change, on whichever thread and
 * through whichever array. They are found by address, so any two views of some bytes meet. */
#pragma once

#include "runtime/memory/array.h"
#include "support/intervals.h"

typedef enum {
    WATCH_KEEP,      /* a write or a map makes a copy first */
    WATCH_DISPOSABLE /* a write loses the values; a map makes a copy */
} watch_mode;

typedef struct watch {
    interval interval; /* first, so that an interval is its watch */
    struct watch *next;
    const void *owner;
    size_t references;
    size_t listeners; /* its set, and the graphs that rely on it; it listens only while there are
                         any */
    bool listening;
    uint64_t capture; /* the serial number of the graph that was being captured, or 0 */
    bool renewable;   /* each launch of that graph gives the array the values that it is for */
    watch_mode renewed_mode;
    watch_mode mode;
    aj_array *array;
    uintptr_t needed_low; /* changes outside these bytes of the array do not matter */
    uintptr_t needed_high;

    /* What has happened. Another thread may map the array at any time, and so set `copy`. */
    aj_array *_Atomic copy;
    _Atomic bool lost;
    notice_slot copied; /* posted when `copy` is set */
} watch;

/* Owns its watches. Start from {0}, and do not move it while it has any. */
typedef struct {
    watch *first;
} watch_set;

/* Watches the present values in `part` of the array, through the set's watch on the array if it has
 * one. A copy is always of the whole array, and that of a mapped array is made at once. */
aj_status watch_add(watch_set *set, aj_array *array, const layout *part, watch_mode mode,
                    watch **out);

/* The values as they were, or NULL if they are lost. For a graph that is being captured, those of a
 * renewable watch are the ones that its own graph will leave. */
aj_array *watch_values(const watch *on);

/* For graphs. A watch that still listens at the end of its capture is renewable, and renewing it
 * forgets all that has happened. */
void watch_retain(watch *on);
void watch_release(watch *on);
void watch_join(watch *on); /* retains it as a listener */
void watch_leave(watch *on);
void watch_mark_renewable(watch *on);
aj_status watch_renew(watch *on);
void watch_set_mode(watch *on, watch_mode mode);

void watches_set_mode(watch_set *set, watch_mode mode);

void watches_clear(watch_set *set);
uint64_t watches_copied_bytes(const watch_set *set);

/* For the barrier. A write that is captured reaches only the watches of its own capture. The others
 * hear of it at each launch of the graph, which spares its own. */
aj_status watches_before_write(aj_array *array, const layout *part, uint64_t spared);
aj_status watches_before_map(aj_array *array);
