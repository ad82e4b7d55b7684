/* How a captured backward pass clears what is stale, with steps that may go further back. */
#include "runtime/op/elements.h"
#include "runtime/op/seeds/captured.h"
#include "runtime/op/seeds/removal.h"

typedef struct {
    const aj_array *gradient;
    const seed_rule *rule;
    noted_write *seeds;
    aj_status status;
} write_visit;

static bool holds_seed(graph_write *write, void *context)
{
    const seed_rule *rule = context;
    const seed_notes *notes = &write->seed;
    return notes->latest == WRITE_BY_BACKWARD ? !rule->is_stale(&notes->origin, rule->context)
                                              : notes->is_seed;
}

bool captured_has_seed(const aj_array *gradient, stale_filter is_stale, const void *context)
{
    return capture_find_write(gradient, holds_seed,
                              &(seed_rule){.is_stale = is_stale, .context = context});
}

static bool list_seed(graph_write *write, void *context)
{
    write_visit *visit = context;
    if (holds_seed(write, (void *)visit->rule))
        visit->status = noted_write_add(&visit->seeds, write->link.item);
    return visit->status != AJ_OK;
}

aj_status captured_clear(const aj_array *gradient, const seed_rule *rule)
{
    write_visit visit = {gradient, rule, NULL, AJ_OK};
    const aj_graph *graph = thread_modes.graph;
    const graph_step *before = graph->last;
    capture_find_write(gradient, list_seed, &visit);
    if (visit.status == AJ_OK)
        visit.status = remove_except(clear_where_left, gradient, NULL, visit.seeds);
    noted_writes_free(visit.seeds);

    graph_gradient *own = (graph_gradient *)link_find(&graph->gradients, gradient);
    if (own && own->is_next_to_clear && (before ? before->next : graph->first) == graph->last)
        own->clearing = graph->last;
    if (own)
        own->is_next_to_clear = false;
    return visit.status;
}

/* ------------------------------------------------------------------------- under partial writes */

/* Moves the steps that follow `last` to after `before`, or with NULL to the start. */
static void move_steps(graph_step *last, graph_step *before)
{
    aj_graph *graph = thread_modes.graph;
    if (last == graph->last || last == before)
        return;
    graph_step **link = before ? &before->next : &graph->first;
    graph->last->next = *link;
    *link = last->next;
    last->next = NULL;
    graph->last = last;
}

static aj_status clear_after(graph_step *before, const aj_array *gradient)
{
    graph_step *last = thread_modes.graph->last;
    TRY(elements_fill(gradient, NULL));
    move_steps(last, before);
    return AJ_OK;
}

/* A step that refuses if the gradient had leftovers, or if it still has them. */
typedef struct {
    const aj_array *gradient; /* NULL for the first */
    const bool *is_needed;    /* NULL if it always is */
    const aj_array *copy;
} leftover_check;

static aj_status check_no_leftovers(void *payload)
{
    const leftover_check *check = payload;
    if (check->is_needed && !*check->is_needed)
        return AJ_OK;
    if (!check->gradient)
        return check_nothing_buried(check->copy);
    bool found = false;
    TRY(is_still_left(check->gradient, check->copy, &found));
    return found ? refuse_unclear_seed() : AJ_OK;
}

/* The check's copy is of the gradient as it is after the step `before`. */
static aj_status check_since(graph_step *before, const aj_array *gradient, leftover_check check)
{
    graph_step *last = thread_modes.graph->last;
    aj_array *copy = NULL;
    TRY(elements_clone(gradient, gradient->device, &copy));
    move_steps(last, before);
    check.copy = copy;
    aj_status status = capture_keep(copy);
    aj_array_release(copy);
    return status == AJ_OK ? step_submit(NULL, check_no_leftovers, &check, sizeof check) : status;
}

/* The one that the other covers, or NULL. */
static const aj_array *inner_of(const aj_array *a, const aj_array *b)
{
    if (layout_covers(&a->layout, &b->layout))
        return b;
    return layout_covers(&b->layout, &a->layout) ? a : NULL;
}

static bool clear_under_sums(graph_write *write, void *context)
{
    write_visit *visit = context;
    const covered_leftover *under = &write->seed.under_sums;
    const aj_array *common = inner_of(visit->gradient, write->link.item);
    if (!common || !under->origin.tape)
        return false;
    if (visit->rule->is_stale_if_buried(&under->origin, visit->rule->context))
        visit->status = clear_after(under->before, common);
    else if (visit->rule->is_unclear_if_buried(&under->origin, visit->rule->context))
        visit->status = check_since(under->before, common, (leftover_check){0});
    return visit->status != AJ_OK;
}

/* Leftovers that were only read are harmless once they are gone. */
static leftover_check check_for(unsigned kinds, const aj_array *gradient, const bool *is_needed)
{
    return (leftover_check){kinds & 1U << WRITE_OF_UPDATES ? NULL : gradient, is_needed, NULL};
}

static bool clear_under_seeds(graph_write *write, void *context)
{
    write_visit *visit = context;
    seed_notes *notes = &write->seed;
    const covered_leftover *under = &notes->under_seeds;
    const aj_array *common = inner_of(visit->gradient, write->link.item);
    if (!common)
        return false;
    if (notes->partial_kinds & KINDS_THAT_READ) {
        notes->is_checked = true;
        visit->status = check_since(NULL, common,
                                    check_for(notes->partial_kinds, common, &notes->starts_stale));
    } else if (under->origin.tape && visit->rule->is_stale(&under->origin, visit->rule->context)) {
        visit->status =
            under->kinds & KINDS_THAT_READ
                ? check_since(under->before, common, check_for(under->kinds, common, NULL))
                : clear_after(under->before, common);
    }
    return visit->status != AJ_OK;
}

aj_status captured_check(const aj_array *gradient, const seed_rule *rule)
{
    write_visit visit = {gradient, rule, NULL, AJ_OK};
    if (!capture_find_write(gradient, clear_under_sums, &visit))
        capture_find_write(gradient, clear_under_seeds, &visit);
    /* The pass may write only part of a leftover, and the next add to the rest. */
    captured_cover(gradient, WRITE_OF_SUMS);
    return visit.status;
}
