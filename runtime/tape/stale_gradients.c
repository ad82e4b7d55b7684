#include "runtime/tape/stale_gradients.h"

#include "runtime/graph/capture.h"
#include "runtime/op/elements.h"

static bool holds_seed(const use *member)
{
    return (member->written || member->group->lent) && member->own && member->own->layout.count;
}

static bool takes_only_given_seeds(const aj_tape *tape)
{
    return !tape->by_hand && (tape->backward_captured || capture_current());
}

/* Zeroes `gradient` but for `writes`. With a copy, it zeroes only what still equals that. */
static aj_status clear_except(const aj_array *gradient, const aj_array *copy,
                              const noted_write *writes)
{
    if (!writes)
        return copy ? elements_clear_where(gradient, gradient, copy, true)
                    : elements_fill(gradient, NULL);
    if (layout_covers(&writes->array->layout, &gradient->layout))
        return AJ_OK;
    aj_array *saved = NULL;
    TRY(elements_clone(writes->array, writes->array->device, &saved));
    aj_status status = clear_except(gradient, copy, writes->next);
    if (status == AJ_OK)
        status = elements_copy(writes->array, saved);
    aj_array_release(saved);
    return status;
}

/* ----------------------------------------------------------------------------------- in a graph */

static aj_status list_write(aj_array *written, void *context)
{
    noted_write **list = (noted_write **)context;
    noted_write *note = mem_alloc(sizeof *note);
    if (!note)
        return AJ_ERR_MEMORY;
    *note = (noted_write){*list, written};
    *list = note;
    return AJ_OK;
}

static aj_status clear_all_but_captured(const aj_array *gradient)
{
    noted_write *writes = NULL;
    aj_status status = capture_visit_seeds(gradient, list_write, (void *)&writes);
    if (status == AJ_OK)
        status = clear_except(gradient, NULL, writes);
    while (writes) {
        noted_write *note = writes;
        writes = note->next;
        mem_free(note);
    }
    return status;
}

static aj_status count_write(aj_array *written, void *count)
{
    (void)written;
    ++*(size_t *)count;
    return AJ_OK;
}

static aj_status check_captured_seeds(const gradient_plan *plan)
{
    size_t seeds = 0;
    for (size_t i = 0; i < plan->count && !seeds; i++) {
        if (plan->members[i]->own)
            TRY(capture_visit_seeds(plan->members[i]->own, count_write, &seeds));
    }
    if (seeds)
        return AJ_OK;
    return fail(AJ_ERR_GRADIENT,
                "a tape whose backward is captured cannot tell a seed from what the graph's last "
                "launch left; give backward the loss or the outputs' gradients");
}

/* What the tape only added to may be a seed for another tape in the same graph. */
static aj_status note_in_capture(const gradient_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->members[i]->own && !holds_seed(plan->members[i]))
            TRY(capture_note_write(plan->members[i]->own, true));
    }
    for (size_t i = 0; i < plan->count; i++) {
        if (holds_seed(plan->members[i]))
            capture_forget_seeds(plan->members[i]->own);
    }
    return AJ_OK;
}

/* ----------------------------------------------------------------------------------- either way */

static watch *stale_gradient_of(const use *member)
{
    watch *left = member->stale_gradient;
    return left && !left->lost && member->own && arrays_equal(left->array, member->own) ? left
                                                                                        : NULL;
}

/* Whether a scalar that is not zero is as backward left it. */
static aj_status find_unchanged(const watch *left, bool *found)
{
    aj_array *cleared = NULL;
    bool same = true;
    TRY(elements_clone(left->array, left->array->device, &cleared));
    aj_status status = elements_clear_where(cleared, left->array, left->copy, true);
    if (status == AJ_OK)
        status = elements_equal(cleared, left->array, &same);
    aj_array_release(cleared);
    *found = !same;
    return status;
}

/* A map may have written the very value that was left, such as a loss's 1. */
static aj_status check_mapped_seeds(const gradient_plan *plan)
{
    bool unclear = false;
    for (size_t i = 0; i < plan->count && !unclear; i++) {
        const watch *left = stale_gradient_of(plan->members[i]);
        if (left && left->copy)
            TRY(find_unchanged(left, &unclear));
    }
    if (!unclear)
        return AJ_OK;
    return fail(AJ_ERR_GRADIENT,
                "an output's gradient was mapped (as by numpy()) and holds a value that the last "
                "backward left there, which may or may not be a seed; give backward the loss or "
                "the outputs' gradients, or zero the tape before seeding");
}

aj_status stale_gradients_check_seeds(const gradient_plan *plan, const aj_tape *tape)
{
    if (plan->seed_count || !plan->count)
        return AJ_OK;
    return takes_only_given_seeds(tape) ? check_captured_seeds(plan) : check_mapped_seeds(plan);
}

static aj_status clear_watched(const use *member)
{
    watch *left = stale_gradient_of(member);
    if (!left)
        return AJ_OK;
    left->lost = true; /* members may share it */
    return clear_except(left->array, left->copy, left->writes);
}

aj_status stale_gradients_clear(gradient_plan *plan, aj_tape *tape)
{
    if (tape->by_hand)
        return AJ_OK;
    bool only_given = takes_only_given_seeds(tape);
    for (size_t i = 0; i < plan->count; i++) {
        const use *member = plan->members[i];
        if (holds_seed(member) && !member->seeded)
            TRY(only_given ? clear_all_but_captured(member->own) : clear_watched(member));
    }
    tape->backward_captured = only_given;
    stale_gradients_forget(tape);
    return AJ_OK;
}

aj_status stale_gradients_note(gradient_plan *plan, aj_tape *tape)
{
    if (capture_current())
        return note_in_capture(plan);
    for (size_t i = 0; i < plan->count && !tape->by_hand && !tape->backward_captured; i++) {
        use *member = plan->members[i];
        if (holds_seed(member))
            TRY(watch_add(&tape->stale_gradients, member->own, &member->own->layout, WATCH_WRITES,
                          &member->stale_gradient));
    }
    return AJ_OK;
}

void stale_gradients_forget(aj_tape *tape)
{
    if (!tape->stale_gradients.first)
        return;
    watches_clear(&tape->stale_gradients);
    for (use *seen = tape->work->uses; seen; seen = seen->next)
        seen->stale_gradient = NULL;
}
