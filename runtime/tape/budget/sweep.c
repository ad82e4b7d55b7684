/* Backward within a budget.
 *
 * At worst no spare value is left, and each adjoint's needs are made again from the start. The
 * memory that this takes is set aside before a gradient is touched. So backward never runs out of
 * budget, and a budget that is too small can be told the least that is not. */
#include <inttypes.h>
#include <stdio.h>

#include "runtime/op/capture.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/budget/rerun.h"
#include "runtime/tape/budget/schedule.h"
#include "runtime/tape/reverse.h"
#include "support/number_text.h"

enum {
    HINT_BYTES = 256
};

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static bool has_live_adjoint(const trace *of)
{
    return of->step->live && of->need_count &&
           (entry_has_adjoint(of->step) || op_is_custom(&of->step->op));
}

/* ------------------------------------------------------------------------------------ gradients */

/* The gradient that is lent to an emptied buffer stands for memory that only the tape owned. */
static uint64_t charge_for(const gradient_group *group)
{
    return budget_has_emptied(group->members[0]->buffer) ? group_lent_bytes(group) : 0;
}

/* The group of the entry's operand, if it is lent only while it is in use. */
static gradient_group *deferred_group(const entry *step, uint32_t index)
{
    const operand *used = &step->operands[index];
    bool deferred = step->live && used->differentiated && used->use->group->deferred;
    return deferred ? used->use->group : NULL;
}

/* Also finds each group's first entry. Returns the most that is lent at once. */
static uint64_t plan_gradients(const recording *work)
{
    for (const entry *step = work->last; step; step = step->earlier) {
        for (uint32_t i = 0; i < step->op.count; i++) {
            gradient_group *group = deferred_group(step, i);
            if (group)
                group->first = step;
        }
    }
    uint64_t lent = 0;
    uint64_t most = 0;
    for (const entry *step = work->last; step; step = step->earlier) {
        for (uint32_t i = 0; i < step->op.count; i++) {
            gradient_group *group = deferred_group(step, i);
            if (group && !group->in_use) {
                group->in_use = true;
                lent += charge_for(group);
            }
        }
        most = larger(most, lent);
        for (uint32_t i = 0; i < step->op.count; i++) {
            gradient_group *group = deferred_group(step, i);
            if (group && group->in_use && group->first == step) {
                group->in_use = false;
                lent -= charge_for(group);
            }
        }
    }
    return most;
}

static aj_status lend_gradients(store *values, const entry *step)
{
    for (uint32_t i = 0; i < step->op.count; i++) {
        gradient_group *group = deferred_group(step, i);
        if (!group || group->in_use)
            continue;
        TRY(group_lend(group));
        group->in_use = true;
        store_add_held(values, charge_for(group));
    }
    return AJ_OK;
}

static void return_gradients(store *values, const entry *step, bool all)
{
    for (uint32_t i = 0; i < step->op.count; i++) {
        gradient_group *group = deferred_group(step, i);
        if (!group || !group->in_use || (group->first != step && !all))
            continue;
        group_return(group);
        group->in_use = false;
        values->held -= charge_for(group);
    }
}

/* ------------------------------------------------------------------------------- what is wanted */

typedef struct {
    bool without_spare;
    uint64_t live;  /* the missing values that live across the present point */
    uint64_t state; /* the most of that */
    uint64_t working;
    bool runs_any;
    const trace *stale;
} demand;

static bool counts_as_missing(const demand *sum, const value *of)
{
    return !value_is_at_hand(of) || (sum->without_spare && of->held == HOLD_SPARE);
}

static void want(demand *sum, value *wanted, const trace *user)
{
    if (!wanted->first_wanted) {
        wanted->last_wanted = user->number;
        sum->live += counts_as_missing(sum, wanted) ? value_bytes(wanted) : 0;
    }
    wanted->first_wanted = user->number;
    if (!wanted->producer && !value_is_at_hand(wanted))
        sum->stale = user;
}

static void need(demand *sum, value *needed, const trace *user)
{
    want(sum, needed, user);
    needed->first_needed = user->number;
}

static uint64_t cost_of_frames(const frame *frames, uint32_t count)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += frame_cost(&frames[i]);
    return bytes;
}

static void add_adjoint(demand *sum, const trace *each)
{
    input_walk walk = needs_of(each);
    for (value *input; (input = next_input(&walk));)
        need(sum, input, each);
    if (each->log)
        need(sum, each->log, each);
    sum->working = larger(sum->working, sum->live + cost_of_frames(each->needs, each->need_count));
}

static void add_forward(demand *sum, trace *each)
{
    uint32_t count = each->step->op.count;
    uint64_t made = 0;
    uint64_t in_frames = 0;
    each->wanted = false;
    for (uint32_t i = 0; i <= count; i++) {
        const value *output = output_at(each, i);
        if (!output || !output->first_wanted || !output->producer ||
            !counts_as_missing(sum, output))
            continue;
        each->wanted = true;
        made += value_bytes(output);
        in_frames += i < count && fills_frame(output, &each->frames[i]) ? value_bytes(output) : 0;
    }
    if (!each->wanted)
        return;
    input_walk walk = inputs_of(each);
    for (value *input; (input = next_input(&walk));)
        want(sum, input, each);
    sum->working =
        larger(sum->working, sum->live + cost_of_frames(each->frames, count) - in_frames);
    sum->live -= made;
    sum->state = larger(sum->state, sum->live);
    sum->runs_any = true;
}

static demand find_demand(history *past, bool without_spare)
{
    demand sum = {.without_spare = without_spare};
    for (value *each = past->values.values; each; each = each->next)
        each->first_wanted = each->first_needed = 0;
    for (trace *each = past->last; each; each = each->earlier) {
        if (has_live_adjoint(each))
            add_adjoint(&sum, each);
        add_forward(&sum, each);
    }
    return sum;
}

static void drop_unwanted(store *values)
{
    for (value *each = values->values; each; each = each->next) {
        if (each->held == HOLD_SPARE && !each->first_wanted)
            value_drop(values, each);
    }
}

/* ------------------------------------------------------------------------------------ the check */

/* Each slot more than halves the length that a run has to cover. */
static uint64_t comfortable_budget(const history *past, uint64_t least, uint64_t state)
{
    for (uint64_t length = past->last ? past->last->number : 0; length > 1; length /= 2)
        least += state;
    return least;
}

static aj_status refuse_budget(const history *past, uint64_t least, uint64_t state)
{
    char faster[HINT_BYTES] = "";
    char cause[HINT_BYTES] = "";
    uint64_t comfortable = comfortable_budget(past, least, state);
    if (comfortable > least)
        (void)snprintf(faster, sizeof faster, ", and recomputes far less with %s",
                       spell_bytes(comfortable).text);
    if (past->unrepeatable_why)
        (void)snprintf(cause, sizeof cause, " (kernel '%.99s' %s, so its outputs are kept)",
                       past->unrepeatable_kernel, past->unrepeatable_why);
    return fail(AJ_ERR_GRADIENT,
                "the tape's memory budget is too small: it needs at least %s%s; "
                "record again with such a budget%s",
                spell_bytes(least).text, faster, cause);
}

/* A value that was only looked at through a map is resident again. */
static aj_status check_regions(const recording *work)
{
    history *past = work->history;
    past->clock++;
    for (const buffer_use *seen = work->buffer_list; seen; seen = seen->next) {
        if (seen->region)
            TRY(region_check(&past->values, seen->region, (span){0, UINTPTR_MAX}, past->clock));
    }
    return AJ_OK;
}

/* Whether every value is at hand and there is room for the rest. */
static bool try_without_running(history *past, uint64_t gradients)
{
    store *values = &past->values;
    demand present = find_demand(past, false);
    if (values->given_up || present.runs_any || present.stale)
        return false;
    uint64_t wanted = 0;
    for (const value *each = values->values; each; each = each->next)
        wanted += each->held == HOLD_SPARE && each->first_wanted ? value_bytes(each) : 0;
    past->reserve = gradients + present.working;
    if (values->fixed + wanted + past->reserve > values->budget)
        return false;
    if (values->fixed + values->spare + past->reserve > values->budget)
        drop_unwanted(values);
    return true;
}

aj_status budget_check(recording *work)
{
    history *past = work->history;
    store *values = &past->values;
    if (capture_current())
        return fail(AJ_ERR_GRADIENT,
                    "the backward pass of a tape with a memory budget cannot be captured, since a "
                    "graph keeps all the memory that it uses; run it outside the capture");
    TRY(check_regions(work));
    uint64_t gradients = plan_gradients(work);
    past->is_complete = try_without_running(past, gradients);
    if (past->is_complete)
        return AJ_OK;

    demand worst = find_demand(past, true);
    if (worst.stale)
        return fail_stale(worst.stale);
    past->reserve = gradients + worst.working;
    uint64_t least = larger(values->least, values->fixed + past->reserve);
    if (values->given_up || values->fixed + past->reserve > values->budget)
        return refuse_budget(past, least, worst.state);

    /* The stretches between the points that recording kept need room of their own. */
    drop_unwanted(values);
    store_trim(values, (values->budget - values->fixed - past->reserve) / 2);
    return AJ_OK;
}

/* ------------------------------------------------------------------------------------ the sweep */

/* A log goes with the bits that its launch read, which a second making may not give. */
static void drop_outdated_log(store *values, const trace *of)
{
    if (!of->log || !of->log->producer)
        return;
    input_walk walk = needs_of(of);
    for (const value *input; (input = next_input(&walk));) {
        if (input->inexact && (!value_is_at_hand(input) || input->made_at > of->log->made_at))
            value_drop(values, of->log);
    }
}

static void drop_if_done(history *past, value *used, const trace *user)
{
    bool is_done = used->held == HOLD_SPARE && used->first_wanted >= user->number;
    if (used->held == HOLD_WORKING || (is_done && !past->is_complete))
        value_drop(&past->values, used);
}

static void drop_used_up(history *past, const trace *of)
{
    input_walk walks[] = {needs_of(of), inputs_of(of)};
    for (size_t i = 0; i < COUNT_OF(walks); i++) {
        for (value *input; (input = next_input(&walks[i]));)
            drop_if_done(past, input, of);
    }
    if (of->log)
        drop_if_done(past, of->log, of);
}

static aj_status reverse_entry(history *past, const entry *step)
{
    trace *of = step->trace;
    TRY(lend_gradients(&past->values, step));
    if (of && has_live_adjoint(of)) {
        if (!past->is_complete)
            drop_outdated_log(&past->values, of);
        TRY(restore_needs(past, of));
        TRY(reverse_on_values(past, of));
    } else if (step->live) {
        TRY(entry_reverse(step));
    }
    if (of)
        drop_used_up(past, of);
    return_gradients(&past->values, step, false);
    return AJ_OK;
}

static void clean_up(const recording *work)
{
    store *values = &work->history->values;
    for (const entry *step = work->last; step; step = step->earlier)
        return_gradients(values, step, true);
    for (value *each = values->values; each; each = each->next) {
        if (each->held == HOLD_WORKING || each->held == HOLD_SPARE)
            value_drop(values, each);
    }
}

aj_status budget_reverse(recording *work)
{
    aj_status status = AJ_OK;
    store_note_peak(&work->history->values);
    store_set_recycling(&work->history->values, true);
    for (const entry *step = work->last; step && status == AJ_OK; step = step->earlier)
        status = reverse_entry(work->history, step);
    if (status != AJ_OK)
        clean_up(work);
    store_set_recycling(&work->history->values, false);
    return status;
}
