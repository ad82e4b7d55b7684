/* Which values stay while the tape records, and does not know how long it will be.
 *
 * To start again from the point before some entry takes every value that lives across that point.
 * A point's rank is the number of times that 2 divides its number, and a value has the rank of the
 * best point that it lives across. Low ranks go first, so the points that are left are evenly
 * spread at any length. Within a rank the oldest go first, since backward has the most memory to
 * spare when it reaches the start. */
#include "runtime/tape/budget/store.h"

#include "runtime/op/elements.h"

#include "support/memory.h"

enum {
    /* A value that no adjoint reads is only a point to start from, and few of those will do. */
    LEAST_RANK_OF_START = 5,

    MOST_IDLE_TRIES = 16
};

typedef struct idle_block {
    struct idle_block *next;
    aj_array *block;
} idle_block;

void store_free(store *all)
{
    while (all->values) {
        value *each = all->values;
        all->values = each->next;
        aj_array_release(each->block);
        mem_free(each);
    }
}

/* `link` points to one. */
static aj_array *take_idle(store *all, idle_block **link)
{
    idle_block *found = *link;
    aj_array *block = found->block;
    *link = found->next;
    all->idle_bytes -= block->buffer->bytes;
    mem_free(found);
    return block;
}

static void release_idle_for(store *all, uint64_t bytes)
{
    while (all->idle && all->held + all->idle_bytes + bytes > all->budget)
        aj_array_release(take_idle(all, &all->idle));
}

void store_set_recycling(store *all, bool recycles)
{
    all->recycles = recycles;
    while (all->idle)
        aj_array_release(take_idle(all, &all->idle));
}

void store_note_peak(store *all)
{
    if (all->held > all->peak)
        all->peak = all->held;
}

void store_add_held(store *all, uint64_t bytes)
{
    release_idle_for(all, bytes);
    all->held += bytes;
    store_note_peak(all);
}

void block_adopt(store *all, const aj_array *block)
{
    store_add_held(all, block->buffer->bytes);
}

static aj_array *find_idle(store *all, const aj_device *device, size_t bytes)
{
    idle_block **link = &all->idle;
    for (int tries = 0; *link && tries < MOST_IDLE_TRIES; tries++, link = &(*link)->next) {
        if ((*link)->block->device == device && (*link)->block->buffer->bytes == bytes)
            return take_idle(all, link);
    }
    return NULL;
}

aj_status block_new(store *all, aj_device *device, size_t bytes, aj_array **out)
{
    int64_t count = (int64_t)bytes;
    *out = find_idle(all, device, bytes);
    release_idle_for(all, bytes);
    if (!*out)
        TRY(array_of_scalars(device, IR_U8, 1, &count, false, out));
    block_adopt(all, *out);
    return AJ_OK;
}

void block_free(store *all, aj_array *block)
{
    if (!block)
        return;
    all->held -= block->buffer->bytes;
    idle_block *waiting = all->recycles ? mem_alloc(sizeof *waiting) : NULL;
    if (!waiting) {
        aj_array_release(block);
        return;
    }
    *waiting = (idle_block){all->idle, block};
    all->idle = waiting;
    all->idle_bytes += block->buffer->bytes;
}

value *store_add_value(store *all, struct region *in, span where, uint64_t born)
{
    value *made = mem_alloc(sizeof *made);
    if (!made)
        return NULL;
    made->range = (interval){.low = where.low, .high = where.high};
    made->region = in;
    made->born = born;
    made->copied = (notice){.box = &all->copies, .subject = made};
    made->next = all->values;
    all->values = made;
    return made;
}

static unsigned rank_of(const value *of)
{
    unsigned rank = 0;
    for (uint64_t differing = of->born ^ of->last_use; differing; differing >>= 1)
        rank++;
    return rank;
}

static void link_spare(store *all, value *kept)
{
    unsigned rank = kept->rank = rank_of(kept);
    kept->older = all->newest[rank];
    kept->newer = NULL;
    *(kept->older ? &kept->older->newer : &all->oldest[rank]) = kept;
    all->newest[rank] = kept;
    all->spare += value_bytes(kept);
}

static void unlink_spare(store *all, const value *kept)
{
    *(kept->older ? &kept->older->newer : &all->oldest[kept->rank]) = kept->newer;
    *(kept->newer ? &kept->newer->older : &all->newest[kept->rank]) = kept->older;
    all->spare -= value_bytes(kept);
}

void value_hold(store *all, value *kept, hold how, aj_array *block)
{
    kept->held = how;
    kept->block = block;
    if (how == HOLD_FIXED)
        all->fixed += value_bytes(kept);
    if (how == HOLD_SPARE)
        link_spare(all, kept);
    if (block && !kept->region)
        all->logs += value_bytes(kept);
}

static aj_array *take_block(store *all, value *kept)
{
    aj_array *block = kept->block;
    kept->block = NULL;
    if (block && !kept->region)
        all->logs -= value_bytes(kept);
    return block;
}

aj_array *value_take(store *all, value *kept)
{
    if (kept->held == HOLD_FIXED)
        all->fixed -= value_bytes(kept);
    if (kept->held == HOLD_SPARE)
        unlink_spare(all, kept);
    kept->held = HOLD_NONE;
    return take_block(all, kept);
}

void value_drop(store *all, value *kept)
{
    block_free(all, value_take(all, kept));
}

/* Returns whether the ranks below `ranks` were enough. */
static bool trim_ranks(store *all, uint64_t bytes, unsigned ranks)
{
    for (unsigned rank = 0; rank < ranks && all->spare > bytes; rank++) {
        while (all->oldest[rank] && all->spare > bytes)
            value_drop(all, all->oldest[rank]);
    }
    return all->spare <= bytes;
}

void store_trim(store *all, uint64_t bytes)
{
    (void)trim_ranks(all, bytes, RANKS);
}

static void store_give_up(store *all)
{
    if (all->given_up)
        return;
    all->given_up = true;
    store_trim(all, 0);
    for (value *each = all->values; each; each = each->next)
        block_free(all, take_block(all, each));
}

void store_require(store *all, uint64_t bytes)
{
    uint64_t needed = all->fixed + bytes;
    if (needed > all->least)
        all->least = needed;
    if (needed > all->budget)
        store_give_up(all);
    else
        store_trim(all, all->budget - needed);
}

void store_charge(store *all, uint64_t bytes)
{
    store_require(all, bytes);
    all->fixed += bytes;
    all->charged += bytes;
    all->held += bytes;
}

bool value_admit(store *all, value *going)
{
    uint64_t bytes = value_bytes(going);
    if (!going->producer) {
        store_require(all, bytes);
        return true;
    }
    unsigned rank = rank_of(going);
    if (all->given_up || (!going->for_adjoint && rank < LEAST_RANK_OF_START) ||
        all->fixed + bytes > all->budget)
        return false;
    return trim_ranks(all, all->budget - all->fixed - bytes, rank + 1);
}
