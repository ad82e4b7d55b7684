/* Which of the values in an output's gradient are seeds.
 *
 * The rule: what the caller wrote there is a seed, and so is what the backward pass of the next
 * segment of the work left. What any other backward pass left is *stale*, and is cleared.
 *
 * So writes to gradients are noted, each with its origin. A tape that only reads an array adds to
 * its gradient, as a kernel may. That *buries* what the array's writer had left there, which is
 * then subtracted if it is stale. tape/stale_gradients.c tells the next segment by the origins, and
 * handover.h by the values, where a checkpoint hides it.
 *
 * These functions are the same for work that runs at once, whose notes are on the buffer (parts.h),
 * and for work that is captured, whose notes are in the graph (captured.h). A capture knows nothing
 * of what comes before a launch; graph/seeds.h joins the two. */
#pragma once

#include "runtime/op/seeds/origin.h"

/* For the caller's work, which may be meant as a seed. */
aj_status stale_note_write(aj_array *array, write_kind kind);

/* The rest is for the one thread that runs a backward pass over the gradient. */

/* Completes an origin with what it takes over from those that the gradient has now. */
void origin_succeed(const aj_array *gradient, stale_origin *origin);

/* Calls that, and notes the origin. */
aj_status stale_note_left(aj_array *gradient, const stale_origin *origin);

typedef enum {
    EVER_LEFT,
    STILL_THERE, /* perhaps under partial writes */
    INTACT
} presence;

/* The origin of something that backward left in the gradient, or NULL. What is buried comes last.
 */
stale_origin *stale_find(const aj_array *gradient, presence wanted, stale_filter accept,
                         const void *context);

/* Comes before a sample is overwritten. The gradient's notes that have it get a copy. */
aj_status stale_keep_sample(const aj_array *gradient, const aj_array *values);

/* Which origins are stale for one output of one backward pass. */
typedef struct {
    stale_filter is_stale;
    stale_filter is_stale_if_buried;
    stale_filter is_unclear_if_buried;
    stale_filter is_unclear_if_mapped; /* as the caller may have written the same value again */
    const void *context;
} seed_rule;

typedef struct {
    bool has_seed;   /* the caller may have written some */
    bool is_unclear; /* it still has a value that may have been written again as a seed */
} gradient_contents;

/* Adds to `found`. */
aj_status stale_inspect(const aj_array *gradient, const seed_rule *rule, gradient_contents *found);
aj_status refuse_unclear_seed(void);

/* Refuses if what partial writes have covered cannot be cleared: now, or in a capture when the
 * graph runs. It comes before the pass announces its writes. */
aj_status stale_check(const aj_array *gradient, const seed_rule *rule);

/* Leaves only the seeds. */
aj_status stale_clear(const aj_array *gradient, const seed_rule *rule);

/* After a backward pass whose tape wrote the values, and left them at that version. */
void note_reversed_values(const aj_array *values, uint64_t recording, uint64_t version);

/* The arguments of stale_find(), for parts.h and captured.h. */
typedef struct {
    presence wanted;
    stale_filter accept;
    const void *context;
} origin_search;
