/* Making a loop of a chain of calls, each of which takes what the one before gave.
 *
 * An adjoint of such calls passes every state to two more calls, and its first and last get code of
 * their own, since they have equal arguments or unused results. One call's arithmetic, with the
 * caller's up to the next, is the pattern. The others are matched with it as expressions, so those
 * two fit as well. What differs between them goes into tables.
 * Needs:     FMAs that are formed already.
 * Invariant: every result keeps its bits.
 * Leaves:    locals to promote. */
#include "codegen/ir/calls.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

enum {
    FEWEST_TRIPS = 6,
    MOST_TABLES = 16,
    MOST_VISITS_PER_VALUE = 32 /* trying both orders of operands could take very long */
};

typedef struct {
    arena *memory;
    const ir_func *fn;
    ir_value first; /* of the pattern */
    ir_value last;
    ir_value_list values;  /* its inputs and expressions, operands first */
    uint32_t *place;       /* each value: 1 + its place in that list, or 0 */
    ir_value_list carried; /* the inputs that come from the call before */
    ir_value_list results; /* what takes their places for the next */

    /* From the last to the first. Each says what stands for the pattern's values, by place. */
    LIST(ir_value *) trips;
    ir_value_list trail; /* the places that the trip being matched has filled */
    uint64_t visits_left;
} chain;

static bool is_expression(const ir_inst *inst)
{
    switch (inst->op) {
    case IR_CAST:
    case IR_BITCAST:
    case IR_DETACH:
    case IR_REJOIN:
    case IR_UNIT:
        return true;
    default:
        return ir_is_arithmetic(inst->op);
    }
}

static bool is_input(const chain *c, ir_value v)
{
    return v < c->first || !is_expression(ir_at(c->fn, v));
}

static ir_value *in_trip(const chain *c, ir_value *trip, ir_value v)
{
    return &trip[c->place[v] - 1];
}

/* -------------------------------------------------------------------------------- the pattern */

/* Lengths and directions stay out of carries, for the sake of second derivatives at zero. */
static bool can_be_carried(const ir_inst *inst)
{
    return inst->op != IR_UNIT && inst->op != IR_NORM && inst->op != IR_SQRT;
}

static bool find_pattern(chain *c, ir_value before, ir_value after)
{
    const ir_func *fn = c->fn;
    bool *is_used = NEW_ARRAY(c->memory, bool, fn->insts.count);
    for (ir_value v = c->last; v < after; v++) {
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            is_used[ir_at(fn, v)->arg[i]] |= !is_input(c, ir_at(fn, v)->arg[i]);
    }
    for (ir_value v = c->first; v < c->last; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->region != ir_at(fn, c->first)->region || (is_used[v] && !can_be_carried(inst)))
            return false;
        if (is_used[v])
            PUSH(c->memory, &c->results, v);
    }

    for (ir_value v = c->last - 1; v >= c->first; v--) {
        for (int i = 0; i < IR_MAX_OPERANDS && is_used[v] && !is_input(c, v); i++)
            is_used[ir_at(fn, v)->arg[i]] = true;
    }
    for (ir_value v = 1; v < c->last; v++) {
        if (!is_used[v])
            continue;
        PUSH(c->memory, &c->values, v);
        c->place[v] = c->values.count;
        if (v >= before && v < c->first && is_expression(ir_at(fn, v)))
            PUSH(c->memory, &c->carried, v);
    }
    return c->results.count && c->results.count == c->carried.count;
}

/* ----------------------------------------------------------------------------------- matching */

static void take_back(chain *c, ir_value *trip, uint32_t kept)
{
    while (c->trail.count > kept)
        trip[c->trail.items[--c->trail.count]] = 0;
}

static bool match(chain *c, ir_value *trip, ir_value pattern, ir_value v);

static bool match_operands(chain *c, ir_value *trip, const ir_inst *pattern, const ir_inst *inst,
                           bool swapped)
{
    uint32_t kept = c->trail.count;
    bool matches = true;
    for (int i = 0; i < IR_MAX_OPERANDS && pattern->arg[i] && matches; i++)
        matches = match(c, trip, pattern->arg[i], inst->arg[swapped && i < 2 ? 1 - i : i]);
    if (!matches)
        take_back(c, trip, kept);
    return matches;
}

/* Whether `v` is the pattern's value for some inputs, which agree with those that the trip has. */
static bool match(chain *c, ir_value *trip, ir_value pattern, ir_value v)
{
    const ir_inst *wanted = ir_at(c->fn, pattern);
    const ir_inst *inst = ir_at(c->fn, v);
    if (*in_trip(c, trip, pattern))
        return *in_trip(c, trip, pattern) == v;
    if (!c->visits_left || wanted->type != inst->type)
        return false;
    c->visits_left--;

    if (!is_input(c, pattern)) {
        bool commutes = ir_ops[inst->op].traits & IR_OP_COMMUTES;
        if (wanted->op != inst->op || wanted->flags != inst->flags || wanted->bits != inst->bits)
            return false;
        if (!match_operands(c, trip, wanted, inst, false) &&
            !(commutes && match_operands(c, trip, wanted, inst, true)))
            return false;
    }
    *in_trip(c, trip, pattern) = v;
    PUSH(c->memory, &c->trail, c->place[pattern] - 1);
    return true;
}

static ir_value *begin_trip(chain *c)
{
    c->trail.count = 0;
    c->visits_left = (uint64_t)MOST_VISITS_PER_VALUE * c->values.count;
    return NEW_ARRAY(c->memory, ir_value, c->values.count);
}

/* For each entry of `place`: whether a value is made of any carried input. */
static const bool *find_dependents(const chain *c)
{
    bool *depends = NEW_ARRAY(c->memory, bool, c->values.count + 1);
    for (uint32_t i = 0; i < c->carried.count; i++)
        depends[c->place[c->carried.items[i]]] = true;
    for (uint32_t i = 0; i < c->values.count; i++) {
        ir_value v = c->values.items[i];
        for (int k = 0; k < IR_MAX_OPERANDS && !is_input(c, v); k++)
            depends[c->place[v]] |= depends[c->place[ir_at(c->fn, v)->arg[k]]];
    }
    return depends;
}

/* The last call has only those results that are used, and the inputs of the others do not matter.
 * One that only prepares the next call's argument would match almost anything. */
static void match_last_call(chain *c, ir_value after)
{
    ir_value *trip = begin_trip(c);
    for (uint32_t i = 0; i < c->carried.count; i++)
        *in_trip(c, trip, c->carried.items[i]) = c->results.items[i];
    const bool *depends = find_dependents(c);
    bool has_result = false;
    for (uint32_t i = 0; i < c->results.count; i++) {
        if (!depends[c->place[c->results.items[i]]])
            continue;
        for (ir_value v = after - 1; v >= c->last; v--) {
            bool is_beside = ir_at(c->fn, v)->region == ir_at(c->fn, c->first)->region;
            if (is_beside && match(c, trip, c->results.items[i], v)) {
                has_result = true;
                break;
            }
        }
    }
    for (uint32_t i = 0; i < c->values.count; i++) {
        if (!trip[i] && is_input(c, c->values.items[i]))
            trip[i] = c->values.items[i];
    }
    if (has_result)
        PUSH(c->memory, &c->trips, trip);
}

static void match_earlier_calls(chain *c)
{
    ir_value *later = arena_copy(c->memory, c->values.items, c->values.count, sizeof(ir_value));
    for (bool matches = true; matches;) {
        PUSH(c->memory, &c->trips, later);
        ir_value *trip = begin_trip(c);
        for (uint32_t i = 0; i < c->results.count && matches; i++)
            matches = match(c, trip, c->results.items[i], *in_trip(c, later, c->carried.items[i]));
        later = trip;
    }
}

/* ----------------------------------------------------------------------------------- the loop */

static bool is_carried(const chain *c, ir_value input)
{
    for (uint32_t i = 0; i < c->carried.count; i++) {
        if (c->carried.items[i] == input)
            return true;
    }
    return false;
}

static bool needs_table(const chain *c, uint32_t place)
{
    bool varies = false;
    for (uint32_t trip = 0; trip < c->trips.count; trip++)
        varies |= c->trips.items[trip][place] != c->values.items[place];
    return varies && is_input(c, c->values.items[place]) && !is_carried(c, c->values.items[place]);
}

/* Where the loop can stand: before its first result, and after its inputs. Else 0. */
static ir_value place_of_loop(const chain *c)
{
    ir_value position = c->fn->insts.count;
    for (uint32_t i = 0; i < c->results.count; i++) {
        ir_value result = *in_trip(c, c->trips.items[0], c->results.items[i]);
        position = result && result < position ? result : position;
    }

    uint32_t tables = 0;
    for (uint32_t i = 0; i < c->values.count; i++) {
        tables += needs_table(c, i);
        bool is_given = is_input(c, c->values.items[i]) && !is_carried(c, c->values.items[i]);
        for (uint32_t trip = 0; trip < c->trips.count && is_given; trip++) {
            ir_value input = c->trips.items[trip][i];
            if (input >= position && !ir_is_constant(c->fn, input))
                return 0;
        }
    }
    return tables <= MOST_TABLES ? position : 0;
}

static ir_value copy_of_input(rewriter *r, ir_value input)
{
    return ir_is_constant(r->from, input) ? rewrite_copy(r, input) : r->map[input];
}

/* For each input: its variable, its table, or else its value. */
static ir_value *declare_inputs(const chain *c, rewriter *r)
{
    uint32_t count = c->trips.count;
    ir_value *sources = NEW_ARRAY(c->memory, ir_value, c->values.count);
    for (uint32_t i = 0; i < c->values.count; i++) {
        ir_value input = c->values.items[i];
        if (is_carried(c, input)) {
            sources[i] = ir_variable(r->to, copy_of_input(r, c->trips.items[count - 1][i]));
        } else if (needs_table(c, i)) {
            sources[i] = ir_local(r->to, ir_type_of(c->fn, input), count);
            for (uint32_t trip = 0; trip < count; trip++) {
                ir_value entry = copy_of_input(r, c->trips.items[count - 1 - trip][i]);
                ir_local_store(r->to, sources[i], ir_int(r->to, IR_I32, trip), entry);
            }
        } else if (is_input(c, input)) {
            sources[i] = copy_of_input(r, input);
        }
    }
    return sources;
}

/* The loop's code belongs to no one call. */
static const source_loc *without_caller(arena *lasting, const source_loc *loc)
{
    if (!loc)
        return NULL;
    source_loc *copy = arena_copy(lasting, loc, 1, sizeof *loc);
    copy->call = NULL;
    return copy;
}

/* Maps the last call's results. */
static void emit_loop(const chain *c, rewriter *r, arena *lasting, bool *is_replaced)
{
    ir_func *fn = r->to;
    ir_value *sources = declare_inputs(c, r);
    rewriter body = {c->fn, fn, NEW_ARRAY(c->memory, ir_value, c->fn->insts.count)};
    ir_value trip = ir_loop(fn, ir_int(fn, IR_I32, c->trips.count));
    for (uint32_t i = 0; i < c->values.count; i++) {
        ir_value v = c->values.items[i];
        if (is_carried(c, v)) {
            body.map[v] = ir_get(fn, sources[i]);
        } else if (is_input(c, v)) {
            body.map[v] = needs_table(c, i) ? ir_local_load(fn, sources[i], trip) : sources[i];
        } else {
            ir_inst inst = rewrite_operands(&body, v);
            inst.loc = without_caller(lasting, inst.loc);
            body.map[v] = ir_emit(fn, inst);
        }
    }
    for (uint32_t i = 0; i < c->carried.count; i++)
        ir_set(fn, *in_trip(c, sources, c->carried.items[i]), body.map[c->results.items[i]]);
    ir_end(fn);

    for (uint32_t i = 0; i < c->results.count; i++) {
        ir_value result = *in_trip(c, c->trips.items[0], c->results.items[i]);
        is_replaced[result] = true;
        if (result)
            r->map[result] = ir_get(fn, *in_trip(c, sources, c->carried.items[i]));
    }
}

/* In instructions. If other code uses what lies between the calls, they stay beside the loop. */
static int64_t least_saved(const chain *c)
{
    int64_t each_trip = 0;
    for (uint32_t i = 0; i < c->values.count; i++) {
        if (needs_table(c, i))
            each_trip -= 2; /* a store and its index */
        else
            each_trip += !is_input(c, c->values.items[i]);
    }

    /* The loop's body is one call, and the first and last may have been short. */
    return each_trip * (c->trips.count - 3);
}

ir_func *pass_roll_calls(arena *memory, arena *lasting, const ir_func *fn)
{
    ir_value_list starts = find_repeated_calls(memory, fn);
    if (starts.count < FEWEST_TRIPS)
        return NULL;
    const ir_value *last_call = &starts.items[starts.count - 1];
    chain c = {memory, fn, .first = last_call[-1], .last = last_call[0]};
    c.place = NEW_ARRAY(memory, uint32_t, fn->insts.count);
    ir_value after = c.last + 2 * (c.last - c.first);
    after = after < fn->insts.count ? after : fn->insts.count;
    if (!find_pattern(&c, last_call[-2], after))
        return NULL;
    match_last_call(&c, after);
    match_earlier_calls(&c);
    ir_value position = c.trips.count < FEWEST_TRIPS ? 0 : place_of_loop(&c);
    if (!position)
        return NULL;

    rewriter r = rewrite_begin(memory, fn);
    bool *is_replaced = NEW_ARRAY(memory, bool, fn->insts.count);
    rewrite_range(&r, 1, position);
    emit_loop(&c, &r, lasting, is_replaced);
    for (ir_value v = position; v < fn->insts.count; v++) {
        if (!is_replaced[v])
            rewrite_copy(&r, v);
    }

    ir_func *rolled = pass_dce(memory, r.to);
    return rolled->insts.count + least_saved(&c) <= fn->insts.count ? rolled : NULL;
}
