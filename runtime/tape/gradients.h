/* Where one backward pass keeps the gradient of each array.
 *
 * Arrays that share memory must share their gradient in the same way, or a value written through
 * one and read through another would lose its path. So overlapping uses form a group. A group works
 * in its members' own gradients when those line up, and otherwise in memory lent for the pass, with
 * the members' gradients copied in before and out after. Each of those then counts as a seed. */
#pragma once

#include "runtime/op/seeds/handover.h"
#include "runtime/tape/recording.h"

typedef struct gradient_group {
    bool recorded; /* some entry differentiates it */
    bool written;
    bool wanted; /* a gradient in it may be other than zero */
    bool lent;
    use *const *members;
    size_t count;
    uintptr_t high;

    /* With a budget, a group with no seed and no gradient of its own has one only while in use. */
    bool deferred;
    bool in_use;
    const entry *first; /* the earliest live entry that uses it */
} gradient_group;

typedef struct {
    use **members; /* the differentiated uses and the seeds, by device and address */
    size_t count;
    gradient_group *groups;

    bool has_seeds;        /* given, written into gradients by the caller, or handed over */
    bool has_passed_seeds; /* by the tapes of later segments */
    bool may_have_scratch; /* see stale_gradients.c */
    size_t seed_count;
    use **seeded;           /* one per seed */
    aj_array **seed_values; /* NULL for ones */
    use *strangers;         /* for seeds that the tape does not differentiate */

    handover_list handovers; /* for leftovers that a checkpoint may have made seeds */
    uint64_t pause;          /* in a capture, if it clears what comes before a launch */
} gradient_plan;

/* Checks the seeds, and sets `own`, `gradient` and `group` in each member. Changes no gradient.
 * Call plan_free() afterwards, whether it succeeds or not. */
aj_status plan_make(gradient_plan *plan, recording *work, const aj_seed *seeds, size_t count);
void plan_free(gradient_plan *plan);

/* Clears what earlier backward passes left, and sets the seeds. */
aj_status plan_start(gradient_plan *plan, aj_tape *tape);

/* Hands the results to the members' own gradients. */
aj_status plan_finish(gradient_plan *plan);

/* Sets or clears each member's `gradient`. */
aj_status group_lend(gradient_group *group);
void group_return(gradient_group *group);
uint64_t group_lent_bytes(const gradient_group *group);

/* Between a member's own gradient and the one lent to it, if it has both. */
aj_status gradient_import(const use *member);
aj_status gradient_export(const use *member);
