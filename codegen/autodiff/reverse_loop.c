/* The adjoint of a loop: its trips in reverse order, each starting from the state that it had.
 *
 * The state is what the body's adjoint needs of the carries and of the local arrays that the loop
 * changes. A loop that only sums has none. Otherwise states live in a fixed number of slots, used
 * as a stack. If the trips that remain after the top state fit in the free slots, each is stored
 * and they are reversed; if not, a later state is pushed. A slot per bit of the trip
 * count is always enough. A loop with few inputs needs no slots (loop_tangents.h), and
 * neither does one with a journal (journal.h) or a running extremum (running_extremum.h).
 *
 * Threads that run in lockstep follow the schedule of the longest, and skip the trips they lack. */
#include "codegen/autodiff/crossing.h"
#include "codegen/autodiff/journal.h"
#include "codegen/autodiff/loop_tangents.h"
#include "codegen/autodiff/running_extremum.h"
#include "codegen/autodiff/steady_loads.h"

enum {
    MOST_SLOTS = 4096,
    DEEPEST_TRIP_COUNT = 8
};

/* A carry or local array. `current` and `slots` are locals of the adjoint. */
typedef struct {
    ir_value value;
    uint32_t cells;
    ir_value current;
    ir_value slots;
} state_part;

typedef struct {
    reverser *rv;
    ir_func *fn;
    ir_value loop;
    ir_value body;
    ir_value end;
    ir_type type;     /* of the counter */
    ir_value trips;   /* this thread's */
    ir_value longest; /* of the threads in lockstep */
    LIST(state_part) state;
    uint32_t slot_count;
    loop_tangents *tangents; /* or NULL */
    ir_value *passed_back;   /* each active carry: a variable with its cotangent at the next trip */
    crossing *terms;
} loop_reverser;

static ir_value count(const loop_reverser *l, int64_t number)
{
    return ir_int(l->fn, l->type, number);
}

static ir_value plus(const loop_reverser *l, ir_value a, int64_t number)
{
    return ir_binary(l->fn, IR_ADD, a, count(l, number));
}

/* Position `step` of `total`, counted from the end. */
static ir_value backwards(const loop_reverser *l, ir_value total, ir_value step)
{
    return ir_binary(l->fn, IR_SUB, plus(l, total, -1), step);
}

static bool is_same_in_all_threads(const ir_func *fn, ir_value value, int depth)
{
    const ir_inst *inst = ir_at(fn, value);
    if (inst->op == IR_LOOP)
        return true; /* in lockstep, which is all that matters here */
    if (inst->op == IR_TID || !(ir_ops[inst->op].traits & IR_OP_PURE) || depth > DEEPEST_TRIP_COUNT)
        return false;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        if (inst->arg[i] && !is_same_in_all_threads(fn, inst->arg[i], depth + 1))
            return false;
    }
    return true;
}

/* -------------------------------------------------------------------------------------- state */

static bool is_stored_in_loop(const loop_reverser *l, ir_value local)
{
    const ir_value *next_store = l->rv->live.next_store;
    ir_value store = next_store[local];
    while (store > l->end)
        store = next_store[store];
    return store > l->loop;
}

static void find_state(loop_reverser *l)
{
    const liveness *live = &l->rv->live;
    for (uint32_t i = 0; i < live->found_count; i++) {
        state_part part = {.value = live->found[i], .cells = 1};
        const ir_inst *inst = ir_at(live->fn, part.value);
        if (inst->op == IR_CARRY && inst->region == l->loop) {
            part.current = ir_variable(l->fn, l->rv->r.map[inst->arg[0]]);
        } else if (part.value < l->loop && is_stored_in_loop(l, part.value)) {
            part.current = l->rv->r.map[part.value];
            part.cells = (uint32_t)inst->bits;
        } else {
            continue;
        }
        PUSH(l->fn->memory, &l->state, part);
    }
}

/* The most trips that the loop can take. */
static uint64_t trip_limit(const loop_reverser *l)
{
    ir_value limit = l->rv->r.map[ir_at(l->rv->r.from, l->loop)->arg[0]];
    if (!ir_is_constant(l->fn, limit))
        return l->type == IR_I32 ? INT32_MAX : INT64_MAX;
    int64_t trips = (int64_t)ir_at(l->fn, limit)->bits;
    return trips > 1 ? (uint64_t)trips : 1;
}

static ir_value uninitialised_local(ir_func *fn, ir_type type, uint64_t cells)
{
    if (cells > INT32_MAX)
        raise_at(AJ_ERR_GRADIENT, fn->loc,
                 "kernel '%s' has no gradient: this loop changes local arrays that are too large "
                 "to keep copies of; use an array argument instead",
                 fn->name);
    return ir_emit(
        fn, (ir_inst){.op = IR_LOCAL, .type = type, .bits = cells, .flags = IR_UNINITIALIZED});
}

static void make_slots(loop_reverser *l)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < l->state.count; i++)
        bytes +=
            l->state.items[i].cells * ir_type_size(ir_type_of(l->fn, l->state.items[i].current));

    uint64_t limit = trip_limit(l);
    uint64_t fewest = 65 - (uint64_t)__builtin_clzll(limit);
    uint64_t slots = bytes ? l->rv->target->checkpoint_bytes / bytes : 0;
    slots = slots > MOST_SLOTS ? MOST_SLOTS : slots;
    slots = slots < fewest ? fewest : slots;
    l->slot_count = (uint32_t)(slots > limit ? limit : slots);

    for (uint32_t i = 0; i < l->state.count; i++) {
        state_part *part = &l->state.items[i];
        part->slots = uninitialised_local(l->fn, ir_type_of(l->fn, part->current),
                                          (uint64_t)part->cells * l->slot_count);
    }
}

static void move_state(const loop_reverser *l, ir_value slot, bool saving)
{
    ir_value zero = ir_int(l->fn, IR_I32, 0);
    for (uint32_t i = 0; i < l->state.count; i++) {
        const state_part *part = &l->state.items[i];
        ir_value cells = ir_int(l->fn, IR_I32, part->cells);
        ir_value offset = ir_binary(l->fn, IR_MUL, ir_cast(l->fn, IR_I32, slot), cells);
        if (saving)
            copy_cells(l->fn, part->slots, offset, part->current, zero, part->cells);
        else
            copy_cells(l->fn, part->current, zero, part->slots, offset, part->cells);
    }
}

static void save_state(const loop_reverser *l, ir_value slot)
{
    move_state(l, slot, true);
}

static void restore_state(const loop_reverser *l, ir_value slot)
{
    move_state(l, slot, false);
}

/* -------------------------------------------------------------------------------------- trips */

/* The trip is in range already. Saying so lets the test at launch prove bounds checks. */
static ir_value trip_in_range(const loop_reverser *l, ir_value trip)
{
    const rewriter *r = &l->rv->r;
    ir_value limit = r->map[ir_at(r->from, l->loop)->arg[0]];
    if (!limit || !is_same_in_all_threads(l->fn, limit, 0))
        return ir_binary(l->fn, IR_MAX, trip, count(l, 0));

    ir_inst proof = {.op = IR_INDEX, .type = l->type, .root = IR_NO_ROOT, .arg = {trip, limit}};
    proof.flags = IR_PROVEN | IR_UNCHECKED | IR_REMOVABLE;
    return ir_emit(l->fn, proof);
}

/* Replays one trip from the current state, and leaves a region open if threads may lack it. */
static void begin_trip(const loop_reverser *l, ir_value trip)
{
    rewriter *r = &l->rv->r;
    if (l->longest != l->trips)
        ir_if(l->fn, ir_binary(l->fn, IR_LT, trip, l->trips));

    r->map[l->loop] = trip_in_range(l, trip);

    for (uint32_t i = 0; i < l->state.count; i++) {
        if (l->state.items[i].value > l->loop)
            r->map[l->state.items[i].value] = ir_get(l->fn, l->state.items[i].current);
    }
    if (l->rv->reading)
        journal_begin_trip(l->rv, l->loop);
    replay_block(l->rv, l->body, l->end);
}

static void end_trip(const loop_reverser *l)
{
    if (l->longest != l->trips)
        ir_end(l->fn);
}

static void advance_trip(const loop_reverser *l, ir_value trip)
{
    const rewriter *r = &l->rv->r;
    begin_trip(l, trip);
    if (l->tangents)
        loop_tangents_step(l->tangents);
    for (uint32_t i = 0; i < l->state.count; i++) {
        const state_part *part = &l->state.items[i];
        if (part->value > l->loop)
            ir_set(l->fn, part->current, r->map[ir_at(r->from, part->value)->arg[1]]);
    }
    end_trip(l);
}

static void reverse_trip(const loop_reverser *l, ir_value trip)
{
    reverser *rv = l->rv;
    begin_trip(l, trip);
    begin_cotangents(rv, l->loop + 1, l->end);
    for (ir_value carry = l->loop + 1; carry < l->body; carry++) {
        ir_value passed = l->passed_back[carry - l->loop];
        if (passed)
            add_cotangent(rv, ir_at(rv->r.from, carry)->arg[1], ir_get(l->fn, passed));
    }
    factored_list waiting = enter_trip(l->terms);
    sweep_block(rv, &waiting, l->body, l->end);
    leave_trip(l->terms, &waiting);
    for (ir_value carry = l->loop + 1; carry < l->body; carry++) {
        ir_value passed = l->passed_back[carry - l->loop];
        if (passed)
            ir_set(l->fn, passed, get_cotangent(rv, carry));
    }
    end_trip(l);
}

/* ---------------------------------------------------------------------------------- schedules */

/* From the state in slot `top`, which is that of trip `start`, takes `steps` trips. Each state goes
 * to a slot of its own if `keep_all`, else over the one before. */
static void advance(const loop_reverser *l, ir_value top, ir_value start, ir_value steps,
                    ir_value keep_all)
{
    restore_state(l, top);
    ir_value step = ir_loop(l->fn, steps);
    advance_trip(l, ir_binary(l->fn, IR_ADD, start, step));
    ir_value above = ir_ternary(l->fn, IR_SELECT, keep_all, step, count(l, 0));
    save_state(l, ir_binary(l->fn, IR_ADD, plus(l, top, 1), above));
    ir_end(l->fn);
}

/* Reverses `steps` trips from trip `start` on, whose states are in the slots from `top` on. */
static void unwind(const loop_reverser *l, ir_value top, ir_value start, ir_value steps)
{
    ir_value step = backwards(l, steps, ir_loop(l->fn, steps));
    restore_state(l, ir_binary(l->fn, IR_ADD, top, step));
    reverse_trip(l, ir_binary(l->fn, IR_ADD, start, step));
    ir_end(l->fn);
}

/* How far the next checkpoint lies, if `span` trips do not fit in the `room` slots that are left.
 * Stretches of room, room - 1, ... trips each fit in their turn, so no trip runs a third time.
 * If those do not reach the end, it lies halfway. */
static ir_value distance_to_checkpoint(const loop_reverser *l, ir_value span, ir_value room)
{
    ir_func *fn = l->fn;
    ir_value one = count(l, 1);
    ir_value reach = ir_binary(fn, IR_SHR, ir_binary(fn, IR_MUL, room, plus(l, room, 1)), one);
    ir_value excess = plus(l, ir_binary(fn, IR_SUB, span, room), 1);
    return ir_ternary(fn, IR_SELECT, ir_binary(fn, IR_LE, span, reach),
                      ir_binary(fn, IR_MIN, room, excess), ir_binary(fn, IR_SHR, span, one));
}

static void reverse_by_checkpoints(const loop_reverser *l)
{
    ir_func *fn = l->fn;
    ir_value trip_in_slot = uninitialised_local(fn, l->type, l->slot_count);
    ir_value top_slot = ir_local(fn, l->type, 1);
    ir_value unreversed = ir_variable(fn, l->longest);
    ir_set(fn, trip_in_slot, count(l, 0));

    ir_loop(fn, 0);
    ir_value top = ir_get(fn, top_slot);
    ir_value start = ir_local_load(fn, trip_in_slot, ir_cast(fn, IR_I32, top));
    ir_value span = ir_binary(fn, IR_SUB, ir_get(fn, unreversed), start);
    ir_value room = ir_binary(fn, IR_SUB, count(l, l->slot_count), top);
    ir_value fits = ir_binary(fn, IR_LE, span, room);
    ir_value distance = distance_to_checkpoint(l, span, room);
    advance(l, top, start, ir_ternary(fn, IR_SELECT, fits, plus(l, span, -1), distance), fits);

    ir_if(fn, fits);
    unwind(l, top, start, span);
    ir_set(fn, unreversed, start);
    ir_set(fn, top_slot, plus(l, top, -1));
    ir_else(fn);
    ir_value pushed = plus(l, top, 1);
    ir_local_store(fn, trip_in_slot, ir_cast(fn, IR_I32, pushed),
                   ir_binary(fn, IR_ADD, start, distance));
    ir_set(fn, top_slot, pushed);
    ir_end(fn);
    ir_end_while(fn, ir_binary(fn, IR_LT, count(l, 0), ir_get(fn, unreversed)));
}

static void carry_tangents(const loop_reverser *l, factored_list *waiting)
{
    advance_trip(l, ir_loop(l->fn, l->longest));
    ir_end(l->fn);
    loop_tangents_finish(l->tangents, l->passed_back);
    for (ir_value carry = l->loop + 1; carry < l->body; carry++) {
        factored_term term;
        if (take_result_term(l->terms, carry, &term))
            loop_tangents_pass_term(l->tangents, waiting, term);
    }
}

/* The replayed result of a carry, or 0 if nothing needed it. */
static ir_value replayed_result(const loop_reverser *l, ir_value carry)
{
    const rewriter *r = &l->rv->r;
    for (ir_value result = l->end + 1; result < ir_next(r->from, l->loop); result++) {
        if (ir_at(r->from, result)->arg[0] == carry)
            return r->map[result];
    }
    return 0;
}

/* Sets the variables to the first and last trips that offer the final value, and gives that. If it
 * is known, they are plain reductions. */
static ir_value find_winners(const loop_reverser *l, running_extremum best, ir_value first,
                             ir_value last)
{
    ir_func *fn = l->fn;
    const rewriter *r = &l->rv->r;
    ir_value final = replayed_result(l, best.carry);
    ir_value current = l->state.items[0].current;
    ir_value trip = ir_loop(fn, l->trips);
    ir_value before = ir_get(fn, current);
    advance_trip(l, trip);
    ir_value after = ir_get(fn, current);
    ir_value wins = ir_binary(fn, IR_EQ, r->map[best.offer], final ? final : after);
    ir_value latest = ir_ternary(fn, IR_SELECT, wins, trip, count(l, -1));
    ir_set(fn, last, ir_binary(fn, IR_MAX, ir_get(fn, last), latest));
    if (final) {
        ir_value earliest = ir_ternary(fn, IR_SELECT, wins, trip, l->trips);
        ir_set(fn, first, ir_binary(fn, IR_MIN, ir_get(fn, first), earliest));
    } else {
        ir_value is_first =
            ir_binary(fn, IR_AND, wins, ir_binary(fn, IR_EQ, ir_get(fn, first), l->trips));
        ir_value restarts = ir_binary(fn, IR_OR, is_first, ir_binary(fn, IR_NE, before, after));
        ir_set(fn, first, ir_ternary(fn, IR_SELECT, restarts, trip, ir_get(fn, first)));
    }
    ir_end(fn);
    return final ? final : ir_get(fn, current);
}

static void reverse_winners(loop_reverser *l, running_extremum best)
{
    ir_func *fn = l->fn;
    ir_value current = l->state.items[0].current;
    ir_value initial = ir_get(fn, current);
    ir_value first = ir_variable(fn, l->trips);
    ir_value last = ir_variable(fn, count(l, -1));
    l->longest = l->trips;
    ir_value final = find_winners(l, best, first, last);

    first = ir_get(fn, first);
    last = ir_get(fn, last);
    ir_value winners =
        ir_binary(fn, IR_SUB, plus(l, last, 1), ir_binary(fn, IR_MAX, first, count(l, 0)));
    ir_value trip = ir_binary(fn, IR_SUB, last, ir_loop(fn, winners));
    ir_set(fn, current,
           ir_ternary(fn, IR_SELECT, ir_binary(fn, IR_LT, first, trip), final, initial));
    reverse_trip(l, trip);
    ir_end(fn);
}

static void reverse_trips(loop_reverser *l)
{
    ir_value zero = count(l, 0);
    if (!l->state.count) {
        unwind(l, zero, zero, l->longest);
        return;
    }

    running_extremum best = find_running_extremum(l->rv->activity, l->loop);
    if (l->state.count == 1 && l->state.items[0].value == best.carry) {
        reverse_winners(l, best);
        return;
    }

    make_slots(l);
    save_state(l, zero);
    ir_if(l->fn, ir_binary(l->fn, IR_LT, zero, l->longest));
    if (l->slot_count == trip_limit(l)) {
        advance(l, zero, zero, plus(l, l->longest, -1), ir_int(l->fn, IR_BOOL, true));
        unwind(l, zero, zero, l->longest);
    } else {
        reverse_by_checkpoints(l);
    }
    ir_end(l->fn);
}

void reverse_loop(reverser *rv, factored_list *waiting, ir_value loop)
{
    const ir_func *from = rv->r.from;
    ir_func *fn = rv->r.to;
    loop_reverser l = {.rv = rv, .fn = fn, .loop = loop, .trips = rv->trips[loop]};
    l.body = ir_loop_body(from, loop);
    l.end = ir_end_of(from, loop);
    l.type = rewrite_operands(&rv->r, loop).type;
    l.longest =
        is_same_in_all_threads(fn, l.trips, 0) ? l.trips : ir_unary(fn, IR_LANE_MAX, l.trips);

    l.terms = begin_loop_crossing(rv, waiting, loop);
    l.passed_back = NEW_ARRAY(fn->memory, ir_value, l.body - loop);
    for (ir_value carry = loop + 1; carry < l.body; carry++) {
        if (is_active(rv->activity, carry))
            l.passed_back[carry - loop] =
                ir_variable(fn, ir_real(fn, ir_type_of(from, carry), -0.0));
    }
    ir_value after = ir_next(from, loop);
    for (ir_value result = l.end + 1; result < after; result++) {
        ir_value passed = l.passed_back[ir_at(from, result)->arg[0] - loop];
        if (passed)
            ir_set(fn, passed,
                   ir_binary(fn, IR_ADD, ir_get(fn, passed), get_cotangent(rv, result)));
    }

    if (!rv->reading) {
        keep_adjoint_needs(&rv->live, rv->activity, loop + 1, l.end);
        find_state(&l);
    }
    l.tangents = l.state.count ? loop_tangents_begin(rv, loop) : NULL;
    if (l.tangents) {
        carry_tangents(&l, waiting);
        return;
    }

    steady_loads_begin(rv, loop);
    reverse_trips(&l);
    steady_loads_finish(rv, loop);
    end_crossing(l.terms);
    for (ir_value carry = loop + 1; carry < l.body; carry++) {
        if (l.passed_back[carry - loop])
            add_cotangent(rv, ir_at(from, carry)->arg[0], ir_get(fn, l.passed_back[carry - loop]));
    }
}
