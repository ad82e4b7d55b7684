#include "runtime/tape/budget/schedule.h"

#include <math.h>

#include "runtime/tape/budget/rerun.h"

aj_status fail_stale(const trace *user)
{
    const entry *step = user->step;
    const kernel_info *info = step->op.kind == OP_LAUNCH ? step->as.launch.kernel->info : NULL;
    return fail_at(AJ_ERR_GRADIENT, info ? info->loc : NULL,
                   "the tape is stale: an array that %s%s%s used was overwritten after the last "
                   "backward; call tape.replay() (aj_tape_replay in C) to run the recorded work on "
                   "the present values",
                   info ? "kernel '" : "a copy or custom op", info ? info->name : "",
                   info ? "'" : "");
}

/* --------------------------------------------------------------------------- what has to be run */

typedef struct {
    store *values;
    uint64_t stamp;
    size_t pending; /* marked values whose producers are still to come */
} search;

static aj_status ask_for(search *find, value *asked, const trace *user, uint64_t until)
{
    TRY(value_sync(find->values, asked));
    if (value_is_at_hand(asked) || asked->mark == find->stamp)
        return AJ_OK;
    if (!asked->producer)
        return fail_stale(user);
    asked->mark = find->stamp;
    asked->last_in_run = until;
    find->pending++;
    return AJ_OK;
}

static aj_status visit(search *find, trace *each)
{
    for (uint32_t i = 0; i <= each->step->op.count; i++) {
        value *output = output_at(each, i);
        if (!output || (output->mark != find->stamp && output->to_keep != find->stamp))
            continue;
        find->pending -= output->mark == find->stamp;
        output->mark = find->stamp;
        each->chosen = find->stamp;
    }
    input_walk walk = inputs_of(each);
    for (value *input; each->chosen == find->stamp && (input = next_input(&walk));)
        TRY(ask_for(find, input, each, each->number));
    return AJ_OK;
}

/* Chooses the traces that lead to the target's needs, and to the values from `*first` on that are
 * to be kept. Sets `*first` to the earliest. */
static aj_status choose(store *values, trace *target, uint64_t stamp, trace **first)
{
    search find = {values, stamp, 0};
    input_walk walk = needs_of(target);
    for (value *need; (need = next_input(&walk));)
        TRY(ask_for(&find, need, target, UINT64_MAX));
    if (target->log)
        TRY(ask_for(&find, target->log, target, UINT64_MAX));

    uint64_t earliest = *first ? (*first)->number : UINT64_MAX;
    for (trace *each = target; each && (find.pending || each->number >= earliest);
         each = each->earlier) {
        TRY(visit(&find, each));
        *first = each;
    }
    return AJ_OK;
}

/* --------------------------------------------------------------------------------- what to keep */

typedef struct {
    uint64_t stamp;
    uint64_t end;      /* the target's number */
    uint64_t room;     /* for values to keep */
    uint64_t unplaced; /* bytes that earlier adjoints need, of the values still to come */
    double state;      /* the bytes that live across a point, on average */
    value *open;       /* values that may live across the present point, and are not yet kept */
} window;

static bool is_needed_later(const window *within, const value *made)
{
    return made->first_needed && made->first_needed < within->end;
}

static bool can_run(const window *within, const trace *each)
{
    input_walk walk = inputs_of(each);
    for (const value *input; (input = next_input(&walk));) {
        if (!value_is_at_hand(input) && input->offered != within->stamp)
            return false;
    }
    return true;
}

/* Finds all that the run could make, also where the target itself has no use for it. */
static void survey(window *within, trace *first)
{
    for (trace *each = first; each && each->number < within->end; each = each->later) {
        if (!each->wanted || !can_run(within, each))
            continue;
        each->offered = within->stamp;
        for (uint32_t i = 0; i <= each->step->op.count; i++) {
            value *made = output_at(each, i);
            if (!made || value_is_at_hand(made) || !made->first_wanted ||
                made->first_wanted > within->end)
                continue;
            uint64_t last = made->last_wanted < within->end ? made->last_wanted : within->end;
            made->offered = within->stamp;
            within->unplaced += is_needed_later(within, made) ? value_bytes(made) : 0;
            within->state += (double)value_bytes(made) * (double)(last - each->number) /
                             (double)(within->end - first->number);
        }
    }
}

/* How many states can be visited backwards with that many free slots, making none more than
 * `sweeps` times. */
static double reach(double slots, unsigned sweeps)
{
    double ways = 1;
    for (unsigned i = 1; i <= sweeps; i++)
        ways *= (slots + 1 + i) / i;
    return ways - 1;
}

/* The value of `unplaced` at which to keep the next point to start from. */
static uint64_t next_stop(const window *within)
{
    double state = within->state < 1 ? 1 : within->state;
    double slots = floor((double)within->room / state);
    double states = (double)within->unplaced / state + 1;
    if (slots < 1)
        return 0;
    unsigned sweeps = 2;
    double next = reach(slots, sweeps);
    while (next < states) {
        sweeps++;
        next = (next + 1) * (slots + 1 + sweeps) / sweeps - 1;
    }
    double before = reach(slots, sweeps - 1);
    double at_most = states - reach(slots - 1, sweeps - 1);
    double advance = (before < at_most ? before : at_most) * state;
    uint64_t bytes = advance < 1 ? 1 : (uint64_t)advance;
    return bytes < within->unplaced ? within->unplaced - bytes : 0;
}

/* Keeps the values that live past the trace, if they fit. */
static bool keep_point(window *within, const trace *after)
{
    uint64_t bytes = 0;
    for (value **link = &within->open; *link;) {
        if ((*link)->last_wanted <= after->number) {
            *link = (*link)->next_open;
        } else {
            bytes += value_bytes(*link);
            link = &(*link)->next_open;
        }
    }
    if (bytes > within->room)
        return false;
    within->room -= bytes;
    for (; within->open; within->open = within->open->next_open)
        within->open->to_keep = within->stamp;
    return true;
}

/* Once the rest of what the adjoints need fits, that is kept instead of any more points. */
static void place(window *within, const trace *first)
{
    uint64_t stop = next_stop(within);
    for (const trace *each = first; each && each->number < within->end; each = each->later) {
        if (each->offered != within->stamp)
            continue;
        bool rest_fits = within->unplaced <= within->room;
        for (uint32_t i = 0; i <= each->step->op.count; i++) {
            value *made = output_at(each, i);
            if (!made || made->offered != within->stamp)
                continue;
            uint64_t needed = is_needed_later(within, made) ? value_bytes(made) : 0;
            within->unplaced -= needed;
            if (rest_fits && needed) {
                made->to_keep = within->stamp;
                within->room -= needed;
            } else {
                made->next_open = within->open;
                within->open = made;
            }
        }
        if (!rest_fits && stop && within->unplaced <= stop && keep_point(within, each))
            stop = next_stop(within);
    }
}

aj_status restore_needs(history *past, trace *target)
{
    store *values = &past->values;
    trace *first = NULL;
    TRY(choose(values, target, ++past->clock, &first));
    if (!first)
        return AJ_OK;

    uint64_t taken = values->fixed + values->spare + past->reserve;
    uint64_t run = ++past->clock;
    window within = {.stamp = run, .end = target->number};
    within.room = taken < values->budget ? values->budget - taken : 0;
    if (within.room) {
        survey(&within, first);
        place(&within, first);
    }
    TRY(choose(values, target, run, &first));
    for (trace *each = first; each != target->later; each = each->later) {
        if (each->chosen == run)
            TRY(rerun(past, each, run));
    }
    return AJ_OK;
}
