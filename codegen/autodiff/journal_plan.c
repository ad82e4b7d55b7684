/* Deciding what a journal holds, and whether it has room. */
#include "codegen/autodiff/journal.h"
#include "codegen/autodiff/overwrites.h"
#include "codegen/autodiff/trip_bound.h"

#include <math.h>

enum {
    GUESSED_TRIPS = 64,
    /* Checkpoints would take at least this many copies of the arrays that the nest changes. */
    ROOM_IN_COPIES = 6,
    MOST_CELLS = 1 << 24
};

typedef struct {
    reverser *rv;
    const ir_func *from;
    ir_func *fn;
    journal *j;
    double *trips;      /* each loop: a guess at those of all its runs together */
    double room;        /* in bytes */
    bool spares_copies; /* the nest reads an array that it changes */
} planner;

ir_value journal_loop_of(const ir_func *fn, ir_value v)
{
    do
        v = ir_at(fn, v)->region;
    while (v && ir_at(fn, v)->op != IR_LOOP);
    return v;
}

ir_type journal_type_of(const ir_func *fn, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    return inst->op == IR_END ? ir_type_of(fn, inst->link) : inst->type;
}

static double trips_around(const planner *p, ir_value v)
{
    return v == p->j->nest ? 1 : p->trips[journal_loop_of(p->from, v) - p->j->nest];
}

/* The last store to a local before `end`, or 0. */
static ir_value last_store(const planner *p, ir_value local, ir_value end)
{
    const ir_value *next_store = p->rv->live.next_store;
    ir_value store = next_store[local];
    while (store > end)
        store = next_store[store];
    return store;
}

/* A trip is replayed with the arrays as it left them. */
static bool is_hidden(const planner *p, ir_value load)
{
    ir_value trip_end = ir_at(p->from, journal_loop_of(p->from, load))->link;
    return last_store(p, ir_at(p->from, load)->arg[0], trip_end) > load;
}

/* Whether the nest leaves the cell as the load saw it, as a factorisation does. */
static bool is_final(const planner *p, ir_value load)
{
    const ir_value *earlier = p->rv->live.next_store;
    ir_value store = last_store(p, ir_at(p->from, load)->arg[0], p->j->end);
    for (int count = 0; store > p->j->nest; store = earlier[store], count++) {
        if (count == MOST_COMPARED_STORES || ir_at(p->from, store)->op != IR_LOCAL_STORE ||
            !never_overwrites(p->from, load, store, p->j->nest))
            return false;
    }
    return true;
}

static bool is_in_rule(const ir_func *fn, ir_value v)
{
    while (v && ir_at(fn, v)->op != IR_RULE)
        v = ir_at(fn, v)->region;
    return v != 0;
}

/* Of an array from before the nest, either the stores are undone or all the loads are saved whose
 * cells change later. */
static void choose_undo(planner *p, ir_value local)
{
    const ir_func *from = p->from;
    const liveness *live = &p->rv->journal_live;
    bool *changes = p->rv->journal_given; /* of a load; it stays set if the load is saved */
    double gain = 0;
    for (ir_value v = p->j->nest; v < p->j->end; v++) {
        const ir_inst *inst = ir_at(from, v);
        if (inst->arg[0] != local || !live->kept[v])
            continue;
        changes[v] = inst->op != IR_LOCAL_STORE && !is_final(p, v);
        if (inst->op == IR_LOCAL_STORE)
            gain -= trips_around(p, v);
        else if (changes[v] && !is_hidden(p, v))
            gain += trips_around(p, v);
    }

    for (ir_value v = p->j->nest; v < p->j->end; v++) {
        const ir_inst *inst = ir_at(from, v);
        if (inst->arg[0] != local || !live->kept[v])
            continue;
        bool is_store = inst->op == IR_LOCAL_STORE;
        journal_at(p->j, v)->has_undo = is_store && gain > 0;
        changes[v] = changes[v] && (gain <= 0 || is_hidden(p, v));
    }
    const ir_inst *declaration = ir_at(from, local);
    p->spares_copies = true;
    p->room += (double)(ROOM_IN_COPIES * declaration->bits * ir_type_size(declaration->type));
}

/* Marks what the backward sweep cannot compute again. False if a journal could not give it that. */
static bool find_given(planner *p)
{
    const ir_func *from = p->from;
    journal *j = p->j;
    liveness *live = &p->rv->journal_live;
    for (ir_value v = j->nest; v <= j->end; v++) {
        const ir_inst *inst = ir_at(from, v);
        bool is_load = inst->op == IR_LOCAL_LOAD;
        if (is_load && inst->arg[0] < j->nest && is_in_rule(from, v))
            return false;
        p->rv->journal_given[v] = inst->op == IR_CARRY || inst->op == IR_RESULT ||
                                  inst->op == IR_END || (is_load && inst->arg[0] > j->nest);
        if (is_load)
            p->rv->journal_given[inst->arg[0]] = true; /* which leaves out its stores */
        if (inst->op == IR_LOOP) {
            int64_t bound = constant_trip_bound(p->fn, from, v);
            p->trips[v - j->nest] = trips_around(p, v) * (double)(bound ? bound : GUESSED_TRIPS);
        }
    }

    live->given = NULL;
    keep_adjoint_needs(live, p->rv->activity, j->nest + 1, j->end);
    for (uint32_t i = 0; i < live->found_count; i++) {
        ir_value kept = live->found[i];
        if (kept < j->nest && last_store(p, kept, j->end) > j->nest)
            choose_undo(p, kept);
    }
    return true;
}

static void mark_saved(planner *p, ir_value v)
{
    journal_entry *entry = journal_at(p->j, v);
    entry->is_saved = true;
    for (v = ir_at(p->from, v)->region; v >= p->j->nest; v = ir_at(p->from, v)->region) {
        journal_at(p->j, v)->is_framed = ir_at(p->from, v)->op == IR_LOOP;
        journal_at(p->j, ir_opener(p->from, v))->has_undo |= entry->has_undo;
    }
}

static void find_saved(planner *p)
{
    const ir_func *from = p->from;
    journal *j = p->j;
    liveness *live = &p->rv->journal_live;
    live->given = p->rv->journal_given;
    keep_adjoint_needs(live, p->rv->activity, j->nest + 1, j->end);
    for (ir_value v = j->nest + 1; v < j->end; v++) {
        if (!journal_at(j, v)->has_undo)
            continue;
        liveness_keep(live, ir_at(from, v)->region);
        liveness_keep(live, ir_at(from, v)->arg[1]);
    }

    for (ir_value v = j->nest + 1; v < j->end; v++) {
        const ir_inst *inst = ir_at(from, v);
        bool is_saved = live->kept[v] && live->given[v] && inst->op != IR_LOCAL;
        if (inst->op == IR_END)
            is_saved = inst->arg[0] && (p->rv->activity->has_adjoint[inst->link] ||
                                        journal_at(j, inst->link)->has_undo);
        else if (inst->op == IR_LOCAL_STORE)
            is_saved = journal_at(j, v)->has_undo;
        else if (inst->op == IR_RULE)
            v = inst->link;

        journal_at(j, v)->is_kept = live->kept[v];
        if (is_saved)
            mark_saved(p, v);
    }
}

/* Each loop gets a cell for as many trips as it can ever take. */
static bool fit_constants(planner *p)
{
    journal *j = p->j;
    double bytes = 0;
    for (ir_value v = j->nest; v < j->end; v++) {
        journal_entry *entry = journal_at(j, v);
        if (entry->is_saved)
            bytes += trips_around(p, v) * (double)ir_type_size(journal_type_of(p->from, v));
        if (!entry->is_framed)
            continue;
        int64_t bound = constant_trip_bound(p->fn, p->from, v);
        if (!bound || p->trips[v - j->nest] > MOST_CELLS)
            return false;
        entry->stride = ir_int(p->fn, IR_I32, bound);
        entry->capacity = (int64_t)p->trips[v - j->nest];
    }
    j->fits = ir_int(p->fn, IR_BOOL, true);
    return bytes <= p->room;
}

/* The saved values share the room evenly, and each launch finds out whether that is enough. */
static bool fit_launch(planner *p)
{
    journal *j = p->j;
    ir_func *fn = p->fn;
    double bytes = 0;
    for (ir_value v = j->nest; v < j->end; v++) {
        if (journal_at(j, v)->is_saved)
            bytes += (double)ir_type_size(journal_type_of(p->from, v));
    }

    int64_t capacity = (int64_t)fmin(p->room / bytes, MOST_CELLS);
    ir_value *frames = NEW_ARRAY(fn->memory, ir_value, j->end - j->nest);
    j->fits = ir_int(fn, IR_BOOL, true);
    for (ir_value v = j->nest; v < j->end; v++) {
        journal_entry *entry = journal_at(j, v);
        if (!entry->is_framed)
            continue;
        ir_value count = launch_trip_bound(fn, p->from, v, &j->fits);
        if (!count)
            return false;
        entry->stride = ir_cast(fn, IR_I32, count);
        entry->capacity = capacity;
        if (v != j->nest)
            count = ir_binary(fn, IR_MUL, count, frames[journal_loop_of(p->from, v) - j->nest]);
        frames[v - j->nest] = count;
        j->fits = ir_binary(fn, IR_AND, j->fits, is_proven_below(fn, count, capacity + 1));
    }
    return !ir_is_constant(fn, j->fits) || ir_at(fn, j->fits)->bits;
}

journal *journal_plan(reverser *rv, ir_value nest)
{
    const ir_func *from = rv->r.from;
    ir_func *fn = rv->r.to;
    journal *j = NEW(fn->memory, journal);
    *j = (journal){.nest = nest, .end = ir_at(from, nest)->link};
    j->entries = NEW_ARRAY(fn->memory, journal_entry, j->end + 1 - nest);

    planner p = {.rv = rv, .from = from, .fn = fn, .j = j};
    p.trips = NEW_ARRAY(fn->memory, double, j->end - nest);
    if (!find_given(&p))
        return NULL;
    find_saved(&p);
    p.room = fmax(p.room, rv->target->journal_bytes);
    if (!journal_at(j, nest)->is_framed && !p.spares_copies)
        return NULL;
    if (!fit_constants(&p) && !(rv->target->journal_bytes && fit_launch(&p)))
        return NULL;

    for (ir_value v = nest + 1; v < j->end; v++) {
        if (!journal_at(j, v)->is_saved)
            continue;
        ir_inst cells = {
            .op = IR_LOCAL, .type = journal_type_of(from, v), .flags = IR_UNINITIALIZED};
        cells.bits = (ir_bits)journal_at(j, journal_loop_of(from, v))->capacity;
        journal_at(j, v)->cells = ir_emit(fn, cells);
    }
    return j;
}
