/* Values, and the memory that holds them.
 *
 * A value is what some bytes of a buffer held between two writes, or a launch's log. While the
 * buffer still holds it, it is resident and costs nothing. After that it is in a block of the
 * store's, or it is missing and its producer must run again. */
#pragma once

#include "runtime/op/barrier.h"

/* Addresses as they were while recording. Empty if `low` >= `high`. */
typedef struct {
    uintptr_t low;
    uintptr_t high;
} span;

typedef enum {
    HOLD_NONE,
    HOLD_FIXED,  /* nothing could make it again */
    HOLD_SPARE,  /* it only saves time */
    HOLD_WORKING /* for the entries that are being run again */
} hold;

typedef struct value {
    interval range; /* first, so that an interval is its value */
    struct value *next;
    struct region *region;  /* NULL for a log */
    struct trace *producer; /* NULL if it cannot be made again */
    uint64_t born;          /* these two are numbers of traces */
    uint64_t last_use;      /* 0 if nothing uses it */
    bool blank;             /* zeros, so it never needs a block */
    bool is_pattern;        /* instead of those zeros: see tape/pattern.h */
    bool inexact;           /* making it again may round differently */
    bool for_adjoint;

    hold held;
    aj_array *block;
    struct value *older; /* among the spare values of its rank */
    struct value *newer;
    unsigned rank;

    /* A resident value is watched. Outside code may write a mapped buffer unseen, so there a
     * checksum tells whether the value is still in place. */
    watch_set watching;
    notice copied;
    bool has_checksum;
    uint64_t checksum[2];
    uint64_t checked_at;

    /* During backward: see schedule.h. */
    uint64_t made_at;
    uint64_t first_wanted;
    uint64_t last_wanted;
    uint64_t first_needed;
    uint64_t mark;
    uint64_t offered;
    uint64_t to_keep;
    uint64_t last_in_run;
    struct value *next_open;
} value;

enum {
    RANKS = 65
};

typedef struct {
    uint64_t budget;
    uint64_t held; /* every block, and all that is charged */
    uint64_t peak;
    uint64_t fixed;
    uint64_t spare;
    uint64_t logs;
    uint64_t charged;
    uint64_t least; /* the smallest budget that would have done so far */
    bool given_up;  /* the budget is too small, so it keeps no blocks and only counts */
    bool disposable;

    value *values;
    value *oldest[RANKS];
    value *newest[RANKS];
    notice_box copies;

    /* During backward, freed blocks wait to be used again, in the room that the budget has left. */
    bool recycles;
    struct idle_block *idle;
    uint64_t idle_bytes;
} store;

static inline size_t value_bytes(const value *of)
{
    return of->range.high - of->range.low;
}

void store_free(store *all);

void store_add_held(store *all, uint64_t bytes);
void store_note_peak(store *all);

/* Counts memory that the tape cannot do without, and that is in no block. It adds to the peak only
 * once the tape works again, since a caller who is done may drop the arrays before the tape. */
void store_charge(store *all, uint64_t bytes);

/* Makes room for bytes that the tape must have for a while. Gives up if there is none. */
void store_require(store *all, uint64_t bytes);

/* Drops spare values, the least useful first, until at most `bytes` of them are left. */
void store_trim(store *all, uint64_t bytes);

void store_set_recycling(store *all, bool recycles);

/* Blocks are arrays of bytes. The caller has made room. */
aj_status block_new(store *all, aj_device *device, size_t bytes, aj_array **out);
void block_free(store *all, aj_array *block);
void block_adopt(store *all, const aj_array *block);

/* NULL with the error set. */
value *store_add_value(store *all, struct region *in, span where, uint64_t born);

/* While recording: whether to keep a value that is about to go, for which it then makes room. */
bool value_admit(store *all, value *going);

/* The value takes over the block, which is NULL once the store has given up. */
void value_hold(store *all, value *kept, hold how, aj_array *block);

/* Gives the block to the caller. */
aj_array *value_take(store *all, value *kept);
void value_drop(store *all, value *kept);
