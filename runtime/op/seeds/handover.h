/* Whether one tape ends where another began, as in checkpointing by hand.
 *
 * What backward leaves in the gradient of a state is the gradient of the values that its tape
 * found. After a checkpoint is restored, the next tape computes those values again, and that is its
 * seed. After a training loop resets the state, it is not. The two programs make the same calls, so
 * only the values tell them apart. Tapes keep a sample of those. */
#pragma once

#include "runtime/op/seeds/origin.h"

/* One array of a backward pass. It owns a reference to each array, and any may be NULL. */
typedef struct {
    sample goal;         /* what the other run found, whose backward left something in `gradient` */
    sample found;        /* with no goal, perhaps the start of the array that it swaps with */
    aj_array *end;       /* the array, if it is still as this tape left it */
    aj_array *gradient;  /* and what it held: */
    aj_array *leftover;  /* a seed if the tape ends at the goal */
    aj_array *seeds;     /* one in any case */
    bool can_restore;    /* a graph may add the leftover to the gradient */
    bool needs_seed;     /* the pass has no other than these */
    uint64_t pause;      /* of the graph's backward pass, */
    uint64_t next_pause; /* and of the one that stands in if that does not run */
    bool is_cleared_again; /* by a pass with neither */

    bool is_seed; /* the answer */
    bool is_done;
} handover;

typedef struct handover_list {
    handover *items;
    size_t count;
    struct handover_list *outer; /* while it is armed */
} handover_list;

/* Whether steps could keep one state in both. */
static inline bool may_take_turns(const aj_array *a, const aj_array *b)
{
    return a->type == b->type && layouts_same_shape(&a->layout, &b->layout);
}

/* Whether a run that found that could come just before the other. */
bool may_lead_to(const stale_origin *other, const sample *found);

/* Whether its tape, or one before it in the segment, read values there that no earlier step had
 * left. */
bool began_from_outside(const stale_origin *origin);

/* Sets the goal, and what this tape found in the array if that may be its start. */
void handover_aim(handover *item, const stale_origin *other, sample found);

/* Retains the item's arrays. */
aj_status handovers_add(handover_list *list, handover item);
void handovers_release(handover_list *list);

/* Whether each goal is a copy of the very values that this tape starts from, so that the samples
 * need no comparing. */
bool handovers_are_resets(const handover_list *list);

/* Sets each `is_seed`. Fails if a leftover is not zero and the values cannot tell, as when the
 * state is at rest or ends only near the goal. */
aj_status handovers_decide(handover_list *list);

/* A copy of the gradient as it is now. */
aj_status handover_save(const aj_array *gradient, aj_array **out);

/* For gradients that a capture has just cleared: a step that decides, and puts the seeds back. */
aj_status handovers_capture(const handover_list *list);

/* A *pause* is such a step for the handovers that are armed when it runs. Most launches have none,
 * so it is part of a backend's graph, where it does nothing, until graph/ takes it out. */
uint64_t pause_new(void);
aj_status pause_capture(uint64_t pause);
aj_status pause_run(void *payload);

/* Arms the list while `run` launches a graph, or makes it a step of the capture. */
aj_status handovers_arm(handover_list *list, aj_status (*run)(void *), void *context);

aj_status refuse_backward_without_seed(void);
