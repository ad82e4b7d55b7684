#include "runtime/op/seeds/handover.h"

#include <math.h>
#include <string.h>

#include "runtime/op/elements.h"
#include "runtime/op/seeds/starts.h"
#include "support/memory.h"

/* Sums whose order varies make a second run differ from the first. The first bound is relative to
 * the distance between the two tapes' starts, and the second to the size of the values. */
static const double NEAR = 1e-3;
static const double ROUNDING = 1e-4;
static const double ROUNDING_OF_ONE = 1e-6; /* a single scalar comes nearer by chance */

/* The same for a checkpoint that has lost digits. The second is twice the rounding of bfloat16. */
static const double MUCH_NEARER = 0.25;
static const double COARSE_ROUNDING = 0x1p-7;

/* How often a state that is drawn at random may be taken to end near the goal. */
static const double CHANCE = 1e-7;

bool may_lead_to(const stale_origin *other, const sample *found)
{
    const sample *goal = &other->found;
    bool goes_on = found->is_read && kind_of(found->known) == CONTENTS_REVERSED;
    return goal->values && !other->leaves_zeros && goal->values != found->values && !goes_on;
}

bool began_from_outside(const stale_origin *origin)
{
    return (origin->of_reader || origin->found.is_read) &&
           kind_of(origin->found.known) != CONTENTS_REVERSED;
}

/* If the two tapes swap a pair of arrays, this one stores over the very values of the goal. */
void handover_aim(handover *item, const stale_origin *other, sample found)
{
    item->goal = other->found;
    item->found = found.is_read || other->of_output ? found : (sample){.where = found.where};
}

enum {
    HANDOVER_ARRAYS = 6
};

static void list_arrays(const handover *item, aj_array **out)
{
    aj_array *arrays[HANDOVER_ARRAYS] = {item->goal.values, item->found.values, item->end,
                                         item->gradient,    item->leftover,     item->seeds};
    memcpy((void *)out, (void *)arrays, sizeof arrays);
}

aj_status handovers_add(handover_list *list, handover item)
{
    handover *longer = mem_resize(list->items, (list->count + 1) * sizeof *longer);
    if (!longer)
        return AJ_ERR_MEMORY;
    list->items = longer;
    longer[list->count++] = item;
    aj_array *arrays[HANDOVER_ARRAYS];
    list_arrays(&item, arrays);
    for (int i = 0; i < HANDOVER_ARRAYS; i++)
        aj_array_retain(arrays[i]);
    return AJ_OK;
}

void handovers_release(handover_list *list)
{
    while (list->count) {
        aj_array *arrays[HANDOVER_ARRAYS];
        list_arrays(&list->items[--list->count], arrays);
        for (int i = 0; i < HANDOVER_ARRAYS; i++)
            aj_array_release(arrays[i]);
    }
    mem_free(list->items);
    list->items = NULL;
}

aj_status handover_save(const aj_array *gradient, aj_array **out)
{
    tangent_mode *tangents = tangent_pause();
    aj_status status = elements_clone(gradient, gradient->device, out);
    tangent_resume(tangents);
    return status;
}

/* ------------------------------------------------------------------------------------- deciding */

/* Whether the tape may have started with the item's values in that one's array. */
static bool may_start_in(const handover *other, const handover *item)
{
    if (item->found.is_read || item->found.values)
        return other == item;
    return other->found.is_read && other->pause == item->pause;
}

bool handovers_are_resets(const handover_list *list)
{
    const handover *end = list->items + list->count;
    for (const handover *item = list->items; item != end; item++) {
        bool is_reset = !item->goal.values;
        for (const handover *other = list->items; other != end && !is_reset; other++)
            is_reset = may_start_in(other, item) &&
                       are_copies_of_one(other->found.known, item->goal.known);
        if (!is_reset)
            return false;
    }
    return true;
}

typedef enum {
    ENDS_THERE,
    MAY_END_THERE, /* but where it started is not known */
    ENDS_ELSEWHERE,
    AT_REST, /* or the end is gone: this array says nothing */
    UNCLEAR, /* it may end there, whatever the other arrays do */
    VERDICTS
} verdict;

/* The other tape may have had another view of the memory, or other memory with this gradient. */
static bool is_of_same_memory(const sample *goal, const aj_array *end)
{
    return end->buffer->low <= goal->where.low && goal->where.high <= end->buffer->high &&
           goal->where.element_size == end->layout.element_size;
}

static aj_status sample_end(const handover *item, sample *out)
{
    if (!is_of_same_memory(&item->goal, item->end))
        return sample_take(item->end, item->goal.is_thin, out);
    aj_array *theirs = NULL;
    TRY(array_in(item->end->buffer, item->end->type, &item->goal.where, &theirs));
    aj_status status = sample_take(theirs, false, out);
    out->is_thin = item->goal.is_thin;
    aj_array_release(theirs);
    return status;
}

/* From this tape's start to the goal; infinite if that is not known. */
static aj_status measure_way(const handover_list *list, const handover *item, distance *out)
{
    *out = (distance){.length = INFINITY};
    for (const handover *other = list->items; other != list->items + list->count; other++) {
        bool is_other_view = other == item && is_of_same_memory(&item->goal, item->end) &&
                             !layouts_equal(&item->goal.where, &item->found.where);
        distance way = *out;
        if (may_start_in(other, item) && !is_other_view &&
            samples_are_alike(&item->goal, &other->found))
            TRY(samples_distance(&item->goal, &other->found, &way));
        if (way.length < out->length)
            *out = way;
    }
    return AJ_OK;
}

/* A random start often ends near the last one if few of its scalars vary. It seldom has as few
 * digits as a 16-bit float. */
static bool ends_much_nearer(distance size, distance miss, distance way)
{
    double by_chance = way.count ? pow(CHANCE, 1.0 / (double)way.count) : 0;
    double share = size.is_coarse ? MUCH_NEARER : fmin(MUCH_NEARER, fmax(NEAR, by_chance));
    return miss.length < share * way.length;
}

/* A sketch hides the digits. But so many errors of rounding part the two starts as well. */
static bool ends_within_rounding(const sample *goal, distance size, distance miss, distance way)
{
    if (sample_is_sketch(goal))
        return miss.length <= COARSE_ROUNDING * size.length && miss.length <= 2 * way.length;
    return size.is_coarse && miss.largest <= COARSE_ROUNDING * size.largest;
}

static aj_status compare_with(const handover_list *list, const handover *item, const sample *end,
                              verdict *out)
{
    distance size;
    distance miss;
    distance way;
    TRY(samples_distance(&item->goal, NULL, &size));
    TRY(samples_distance(&item->goal, end, &miss));
    TRY(measure_way(list, item, &way));
    bool knows_start = isfinite(way.length);
    double scale = knows_start ? way.length : size.length;
    double rounding = (way.count == 1 ? ROUNDING_OF_ONE : ROUNDING) * size.length;
    if (scale > 0 && miss.length <= NEAR * scale && miss.length <= rounding)
        *out = knows_start ? ENDS_THERE : MAY_END_THERE;
    else if (knows_start ? ends_much_nearer(size, miss, way) : miss.length < NEAR * scale)
        *out = UNCLEAR;
    else if (miss.length == 0 || ends_within_rounding(&item->goal, size, miss, way))
        *out = item->goal.is_thin ? UNCLEAR : AT_REST;
    else
        *out = ENDS_ELSEWHERE;
    return AJ_OK;
}

static aj_status compare(const handover_list *list, const handover *item, verdict *out)
{
    sample end = {0};
    aj_status status = item->end ? sample_end(item, &end) : AJ_OK;
    *out = AT_REST;
    if (status == AJ_OK && samples_are_alike(&item->goal, &end))
        status = compare_with(list, item, &end, out);
    aj_array_release(end.values);
    return status;
}

/* For an item that can be neither taken nor dropped. */
static aj_status check_is_zero(const handover *item, const char *why)
{
    bool is_zero = true;
    if (item->goal.values)
        TRY(elements_are_zero(item->leftover ? item->leftover : item->gradient, &is_zero));
    return is_zero ? AJ_OK
                   : fail(AJ_ERR_GRADIENT,
                          "an output's gradient holds what an earlier backward left, and %s; give "
                          "backward that output's gradient in `grads`, or zero it",
                          why);
}

/* An array that cannot tell goes with those that can. One that ends elsewhere may be scratch. */
static aj_status decide(handover_list *list, uint64_t pause)
{
    handover *end = list->items + list->count;
    bool occurs[VERDICTS] = {0};
    bool needs_seed = true;
    for (handover *item = list->items; item != end; item++) {
        if (item->pause != pause || !item->gradient)
            continue;
        needs_seed &= item->needs_seed && !item->seeds;
        if (!item->goal.values)
            continue;
        verdict found = ENDS_ELSEWHERE;
        if (!item->goal.is_doubtful)
            TRY(compare(list, item, &found));
        else if (!are_copies_of_one(item->goal.known, item->found.known))
            TRY(check_is_zero(item, "that may be of any of several bodies of a graph"));
        occurs[found] = true;
        item->is_seed = found != ENDS_ELSEWHERE;
    }
    if (occurs[ENDS_THERE] || ((occurs[MAY_END_THERE] || needs_seed) && !occurs[ENDS_ELSEWHERE]))
        return AJ_OK;
    bool is_unclear = occurs[MAY_END_THERE] || occurs[UNCLEAR] || !occurs[ENDS_ELSEWHERE];
    for (handover *item = list->items; item != end; item++) {
        if (item->pause != pause)
            continue;
        if ((is_unclear || needs_seed) && item->is_seed)
            TRY(check_is_zero(item, "the values do not show whether that was of the next segment "
                                    "or an earlier step, as the state is at rest or its "
                                    "checkpoint has lost digits"));
        item->is_seed = false;
    }
    return AJ_OK;
}

aj_status handovers_decide(handover_list *list)
{
    return decide(list, 0);
}

/* ----------------------------------------------------------------------------------- in a graph */

aj_status refuse_backward_without_seed(void)
{
    return fail(AJ_ERR_GRADIENT,
                "a graph's backward pass has no seed, and cannot tell one from what an earlier "
                "backward left; give backward the loss or the outputs' gradients");
}

static aj_status restore_leftover(const handover *item)
{
    return item->can_restore ? elements_add(item->gradient, item->leftover)
                             : check_is_zero(item, "a graph has cleared that, though the tape "
                                                   "after a checkpoint passed it back");
}

/* For the items of one pause, at that or the next. */
static aj_status restore(handover_list *list, uint64_t pause, uint64_t now)
{
    TRY(decide(list, pause));
    bool needs_seed = false;
    bool has_seed = false;
    for (const handover *item = list->items; item != list->items + list->count; item++) {
        if (item->pause != pause || (now != pause && item->next_pause != now))
            continue;
        needs_seed |= item->needs_seed;
        has_seed |= item->is_seed || item->seeds;
        if (item->seeds)
            TRY(elements_add(item->gradient, item->seeds));
        if (item->is_seed)
            TRY(restore_leftover(item));
    }
    return needs_seed && !has_seed ? refuse_backward_without_seed() : AJ_OK;
}

/* The step's payload is a copy of the list. */
static aj_status capture_with_list(step_task task, const handover_list *list)
{
    for (const handover *item = list->items; item != list->items + list->count; item++) {
        aj_array *arrays[HANDOVER_ARRAYS];
        list_arrays(item, arrays);
        for (int i = 0; i < HANDOVER_ARRAYS; i++)
            TRY(capture_keep(arrays[i]));
        TRY(sample_keep(&item->goal, true));
        TRY(sample_keep(&item->found, true));
    }
    size_t bytes = list->count * sizeof *list->items;
    handover_list *copy = capture_step(NULL, task, sizeof *copy + bytes);
    if (!copy)
        return AJ_ERR_MEMORY;
    *copy = (handover_list){memcpy(copy + 1, list->items, bytes), list->count, NULL};
    return AJ_OK;
}

static aj_status restore_all(void *list)
{
    return restore(list, 0, 0);
}

aj_status handovers_capture(const handover_list *list)
{
    return list->count ? capture_with_list(restore_all, list) : AJ_OK;
}

static _Thread_local handover_list *armed;

uint64_t pause_new(void)
{
    static _Atomic uint64_t last;
    return ++last;
}

aj_status pause_capture(uint64_t pause)
{
    const graph_step *last = thread_modes.graph->last;
    return step_submit(last ? last->queued_on : NULL, pause_run, &pause, sizeof pause);
}

static bool is_due(const handover *item, uint64_t pause)
{
    return !item->is_done && (item->pause == pause || item->next_pause == pause);
}

static aj_status check_skipped(const handover *item)
{
    return check_is_zero(item, "the pass that could take that was in a body that did not run");
}

/* In a loop it runs again, and only the innermost list is of the latest trip. */
aj_status pause_run(void *payload)
{
    uint64_t pause = *(uint64_t *)payload;
    const handover_list *restored = NULL;
    for (handover_list *list = armed; list; list = list->outer) {
        for (handover *item = list->items; item != list->items + list->count; item++) {
            if (!is_due(item, pause))
                continue;
            item->is_done = true;
            if (!restored)
                TRY(restore(list, item->pause, pause));
            restored = restored ? restored : list;
            if (restored != list)
                TRY(check_skipped(item));
        }
    }
    return AJ_OK;
}

/* For items whose backward pass did not run. Only the outermost launch can put its notes right. */
static aj_status check_none_is_lost(const handover_list *list, bool is_nested)
{
    for (const handover *item = list->items; item != list->items + list->count; item++) {
        if (item->is_done)
            continue;
        if (item->seeds && item->is_cleared_again)
            return fail(AJ_ERR_GRADIENT,
                        "a seed was written for a backward pass in a body that did not run, and "
                        "a later pass of the graph may have cleared it; pass that seed in `grads`");
        if (is_nested || item->seeds || item->is_cleared_again)
            TRY(check_skipped(item));
    }
    return AJ_OK;
}

static aj_status arm(void *payload)
{
    handover_list *list = payload;
    for (size_t i = 0; i < list->count; i++)
        list->items[i].is_done = false;
    list->outer = armed;
    armed = list;
    return AJ_OK;
}

static aj_status disarm(void *unused)
{
    (void)unused;
    const handover_list *list = armed;
    armed = list->outer;
    return check_none_is_lost(list, true);
}

aj_status handovers_arm(handover_list *list, aj_status (*run)(void *), void *context)
{
    if (!capture_current()) { /* a launch that fails may leave its children's armed */
        (void)arm(list);
        aj_status status = run(context);
        armed = list->outer;
        return status == AJ_OK ? check_none_is_lost(list, false) : status;
    }
    if (!list->count)
        return run(context);
    TRY(capture_with_list(arm, list));
    aj_status status = run(context);
    return capture_step(NULL, disarm, 0) ? status : AJ_ERR_MEMORY;
}
