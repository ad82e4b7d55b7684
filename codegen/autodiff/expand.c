#include "codegen/autodiff/expand.h"

#include "codegen/autodiff/equal_values.h"
#include "codegen/autodiff/expand_arithmetic.h"
#include "codegen/autodiff/partials.h"
#include "codegen/ir/liveness.h"

enum {
    DEEPEST_EXPANSION = 250,
    LOWEST_POWER_OF_SUM = -3
};

/* What is assumed of a carry or a local array. It only grows, until the writes bear it out. */
typedef struct {
    series_store store;
    unsigned flags;
    uint32_t attempt; /* that last looked at its writes */
    bool is_settled;
} assumption;

/* What one expansion knows of a value. */
typedef struct finding {
    const expansion *e;
    series *x;
    assumption *stored;
    struct finding *next;
} finding;

struct expander {
    draft *d;
    const origins *origins;
    bool is_derivative;
    expansion *expansions;
    expansion **of_length;  /* for each of the function's values that one was asked for */
    LIST(ir_value) lengths; /* the function's, in order */
    LIST(finding *) of;
    const ir_value *equal; /* for a derivative: see find_equal_values() */
    ir_value *next_store;  /* see ir_chain_stores() */

    /* Of the present call of expand(). */
    uint32_t depth;
    uint32_t attempt;
    bool must_repeat;
    LIST(finding *) found;
    LIST(assumption *) assumed;
};

static finding *finding_for(const expansion *e, ir_value value)
{
    expander *all = e->owner;
    arena *memory = all->d->fn->memory;
    while (all->of.count <= value)
        PUSH(memory, &all->of, NULL);
    for (finding *each = all->of.items[value]; each; each = each->next) {
        if (each->e == e)
            return each;
    }
    finding *made = NEW(memory, finding);
    *made = (finding){.e = e, .next = all->of.items[value]};
    all->of.items[value] = made;
    return made;
}

static unsigned pole_flag(expansion *e, series *x)
{
    bool has_pole = x->low < 0 && lowest_power(&e->t, x) < 0;
    return has_pole ? SERIES_HIDES_POLE : x->flags & SERIES_HIDES_POLE;
}

/* ------------------------------------------------------------------------------------ lengths */

static components first_computed(const expansion *e, components vector)
{
    for (uint32_t i = 0; i < vector.count && e->owner->equal; i++) {
        if (vector.items[i] < e->t.d->count)
            vector.items[i] = e->owner->equal[vector.items[i]];
    }
    return vector;
}

static bool is_own_vector(const expansion *e, const components *vector)
{
    components theirs = first_computed(e, *vector);
    components ours = first_computed(e, e->vector);
    return is_same_vector(e->t.d->fn, &theirs, &ours);
}

/* A vector as another, times or over one number. */
typedef struct {
    components base;
    ir_op op; /* IR_NONE if it is just that */
    ir_value factor;
} multiple;

static bool divide_out(const ir_func *fn, const components *vector, multiple *made)
{
    for (uint32_t i = 0; i < vector->count; i++) {
        const ir_inst *part = ir_at(fn, unrounded(fn, vector->items[i]));
        int side = part->arg[1] != made->factor;
        if (part->op != made->op || part->arg[!side] != made->factor ||
            (side && part->op != IR_MUL))
            return false;
        made->base.items[i] = part->arg[side];
    }
    return true;
}

static multiple as_multiple(const ir_func *fn, const components *vector)
{
    const ir_inst *first = ir_at(fn, unrounded(fn, vector->items[0]));
    bool is_scaled = first->op == IR_MUL || first->op == IR_DIV || first->op == IR_NEG;
    for (int side = 1; side >= (first->op != IR_MUL) && is_scaled && vector->count > 1; side--) {
        multiple made = {*vector, first->op, first->arg[side]};
        if (divide_out(fn, vector, &made))
            return made;
    }
    return (multiple){.base = *vector};
}

static ir_value apply_factor(ir_func *fn, ir_value ratio, const multiple *m, bool inverts)
{
    if (!m->factor)
        return ratio;
    ir_op op = (m->op == IR_MUL) != inverts ? IR_MUL : IR_DIV;
    return ir_binary(fn, op, ratio, ir_unary(fn, IR_ABS, m->factor));
}

/* The length of a vector that is a multiple of the expansion's, or NULL. */
static series *length_of_multiple(expansion *e, const components *vector, ir_type type)
{
    ir_func *fn = e->t.d->fn;
    if (vector->count != e->vector.count)
        return NULL;
    if (is_own_vector(e, vector))
        return series_length(&e->t, type);
    const multiple theirs[] = {{.base = *vector}, as_multiple(fn, vector)};
    const multiple ours[] = {{.base = e->vector}, as_multiple(fn, &e->vector)};
    for (int i = 1; i < 4; i++) {
        if (!is_same_vector(fn, &theirs[i % 2].base, &ours[i / 2].base))
            continue;
        ir_value ratio = apply_factor(fn, ir_real(fn, type, 1), &theirs[i % 2], false);
        ratio = apply_factor(fn, ratio, &ours[i / 2], true);
        return series_product(&e->t, series_value(&e->t, ratio), series_length(&e->t, type));
    }
    return NULL;
}

/* The condition of a phi or select, or 0. */
static ir_value condition_of(const ir_func *fn, const ir_inst *inst)
{
    if (inst->op == IR_PHI)
        return ir_at(fn, inst->link)->arg[0];
    return inst->op == IR_SELECT ? inst->arg[0] : 0;
}

/* The same, or of a vector that a branch chose from such a one and another. */
static series *length_of(expansion *e, const components *vector, ir_value value)
{
    const ir_func *fn = e->t.d->fn;
    series *whole = length_of_multiple(e, vector, ir_type_of(fn, value));
    ir_value condition = condition_of(fn, ir_at(fn, vector->items[0]));
    if (whole || !condition || vector->count != e->vector.count)
        return whole;

    series *sides[2];
    for (int side = 0; side < 2; side++) {
        components chosen = *vector;
        for (uint32_t i = 0; i < vector->count; i++) {
            const ir_inst *part = ir_at(fn, vector->items[i]);
            if (condition_of(fn, part) == condition)
                chosen.items[i] = part->arg[side + (part->op == IR_SELECT)];
        }
        sides[side] = length_of_multiple(e, &chosen, ir_type_of(fn, value));
    }
    if (!sides[0] && !sides[1])
        return NULL;
    series *other = series_value(&e->t, emit_length(e->t.d->fn, vector));
    return series_choice(&e->t, condition, sides[0] ? sides[0] : other,
                         sides[1] ? sides[1] : other);
}

static series *as_length(expansion *e, ir_value value)
{
    const ir_func *fn = e->t.d->fn;
    components vector = length_components(fn, value);
    if (vector.count)
        return length_of(e, &vector, value);
    vector = squared_components(fn, value);
    series *length = vector.count ? length_of(e, &vector, value) : NULL;
    return length ? series_product(&e->t, length, length) : NULL;
}

/* -------------------------------------------------------------------------------------- marks */

static series *rejoined_of(expansion *e, const ir_inst *inst, series *const *of)
{
    ir_func *fn = e->t.d->fn;
    if (ir_at(fn, inst->arg[0])->op == IR_DETACH)
        return same_as(e, of[1], 0);
    series *held = series_value(&e->t, ir_unary(fn, IR_DETACH, inst->arg[1]));
    series *change = series_sum(&e->t, of[1], negated(e, held));
    change->flags &= ~(unsigned)SERIES_IS_LIMIT;
    return series_sum(&e->t, of[0], change);
}

static series *unit_of(expansion *e, const ir_inst *inst)
{
    if (ir_equals(e->t.d->fn, inst->arg[2], 1)) {
        series *limit = series_of(e, inst->arg[1]);
        series *made = same_as(e, limit, SERIES_STANDS_IN | SERIES_UNSOUND);
        made->flags &= ~(unsigned)SERIES_IS_LIMIT;
        return moves(limit) ? made : NULL;
    }
    series *length = series_of(e, inst->arg[2]);
    series *part = series_of(e, inst->arg[1]);
    if (!moves(length))
        return NULL;
    if (!moves(part))
        part = flagged_value(e, inst->arg[1], SERIES_HAS_VECTOR);
    return series_quotient(&e->t, part, length);
}

static series *output_of(expansion *e, ir_value output)
{
    const ir_func *fn = e->t.d->fn;
    ir_value rule = rule_after(fn, output);
    unsigned flags = 0;
    for (ir_value v = rule + 1; v < ir_at(fn, rule)->link; v++) {
        if (ir_at(fn, v)->op != IR_PROPAGATE)
            continue;
        series *input = series_of(e, ir_at(fn, v)->arg[0]);
        flags |= (input->flags & SERIES_MOVES) | pole_flag(e, input);
    }
    return flags ? hidden(e, output, flags) : NULL;
}

/* ------------------------------------------------------------------------------------- stores */

static void add_write(expansion *e, assumption *a, ir_value position, ir_value index,
                      ir_value value)
{
    series *x = series_of(e, value);
    PUSH(e->t.d->fn->memory, &a->store.writes, ((series_write){position, index, x}));
    int low = x->low < a->store.low ? lowest_power(&e->t, x) : x->low;
    unsigned flags = a->flags | (x->flags & SERIES_INHERITED);
    if (flags & SERIES_MOVES && (e->latest > a->store.position || low < LOWEST_POWER))
        flags |= SERIES_HIDDEN;
    if (flags & SERIES_HIDDEN)
        flags |= low < 0 ? SERIES_HIDES_POLE : 0;
    else if (low < a->store.low)
        e->owner->must_repeat = true;
    e->owner->must_repeat |= flags != a->flags;
    a->flags = flags;
    a->store.low = low < a->store.low ? low : a->store.low;
}

static void find_writes(expansion *e, assumption *a, ir_value place)
{
    ir_func *fn = e->t.d->fn;
    ir_inst inst = *ir_at(fn, place);
    if (inst.op == IR_CARRY) {
        ir_value cell = ir_int(fn, IR_I32, 0);
        add_write(e, a, inst.region, cell, inst.arg[0]);
        add_write(e, a, ir_end_of(fn, inst.region), cell, inst.arg[1]);
        return;
    }
    for (ir_value v = e->owner->next_store[place]; v; v = e->owner->next_store[v]) {
        if (ir_at(fn, v)->op == IR_LOCAL_STORE)
            add_write(e, a, v, ir_at(fn, v)->arg[1], ir_at(fn, v)->arg[2]);
    }
    if (a->flags & SERIES_MOVES && !(a->flags & SERIES_HIDDEN) && fn->block.form != IR_ONE_THREAD) {
        a->flags |= SERIES_HIDDEN;
        e->owner->must_repeat = true;
    }
}

/* `place` is a carry or a local, and the value is read from it before `position`. */
static series *stored_of(expansion *e, ir_value value, ir_value place, ir_value position,
                         ir_value index)
{
    expander *all = e->owner;
    ir_func *fn = all->d->fn;
    ir_inst inst = *ir_at(fn, place);
    bool is_carry = inst.op == IR_CARRY;
    if (is_carry && e->latest > inst.region)
        return NULL; /* each trip has a vector of its own */

    finding *known = finding_for(e, place);
    if (!known->stored) {
        known->stored = NEW(fn->memory, assumption);
        known->stored->store = (series_store){.position = is_carry ? inst.region : place,
                                              .type = inst.type,
                                              .cells = is_carry ? 1 : (uint32_t)inst.bits};
    }
    assumption *a = known->stored;
    if (!a->is_settled && a->attempt != all->attempt) {
        a->attempt = all->attempt;
        a->store.writes.count = 0;
        a->store.parts = NULL;
        PUSH(fn->memory, &all->assumed, a);
        find_writes(e, a, place);
    }
    if (!(a->flags & SERIES_MOVES))
        return NULL;
    if (a->flags & SERIES_HIDDEN)
        return hidden(e, value, a->flags);
    return series_new(&e->t,
                      (series){SERIES_STORED, inst.type, a->flags | SERIES_HAS_SUM, a->store.low,
                               .condition = index, .store = &a->store, .position = position});
}

/* ------------------------------------------------------------------------------------- values */

static bool is_factor_of(const ir_inst *inst, int operand)
{
    return operand < (is_product(inst->op) ? 2 : inst->op == IR_DIV || inst->op == IR_NEG);
}

static series *from_operands(expansion *e, ir_value value, const ir_inst *inst)
{
    ir_func *fn = e->t.d->fn;
    series *of[3] = {0};
    unsigned flags = 0;
    int count = ir_is_mark(inst->op) && inst->op != IR_REJOIN ? 1 : 3;
    for (int i = 0; i < count; i++) {
        of[i] = ir_is_float(ir_type_of(fn, inst->arg[i])) ? series_of(e, inst->arg[i]) : NULL;
        if (of[i] && of[i]->steep && is_factor_of(inst, i))
            of[i] = of[i]->steep;
        flags |= of[i] ? of[i]->flags : 0;
    }
    if (!(flags & SERIES_MOVES))
        return flagged_value(e, value, flags & SERIES_HAS_VECTOR);

    switch (inst->op) {
    case IR_PHI:
        return series_choice(&e->t, condition_of(fn, inst), of[0], of[1]);
    case IR_CAST:
        return series_new(&e->t, (series){SERIES_CAST, inst->type, .low = of[0]->low, .a = of[0]});
    case IR_MASKED:
        return series_new(&e->t, (series){SERIES_MASKED, .low = of[0]->low, .a = of[0],
                                          .condition = inst->arg[1]});
    case IR_REJOIN:
        return rejoined_of(e, inst, of);
    case IR_REFUSED:
        return same_as(e, of[0], 0);
    default:
        return ir_is_arithmetic(inst->op) ? arithmetic_of(e, value, inst, of) : hidden(e, value, 0);
    }
}

static bool is_component(const expansion *e, ir_value value)
{
    for (uint32_t i = 0; i < e->vector.count; i++) {
        if (e->vector.items[i] == value)
            return true;
    }
    return false;
}

static series *find_series(expansion *e, ir_value value)
{
    const draft *d = e->t.d;
    ir_func *fn = d->fn;
    ir_inst inst = *ir_at(fn, value);
    bool is_own = value < d->count;
    if (is_component(e, value))
        return flagged_value(e, value, e->is_derivative ? 0 : SERIES_HAS_VECTOR);
    if (inst.op == IR_RULE_OUTPUT)
        return output_of(e, value);
    if (is_own && inst.op != IR_RESULT && d->replacement[value]) {
        series *x = series_of(e, d->replacement[value]);
        return moves(x) ? same_as(e, x, 0) : NULL;
    }
    if (e->vector.count == 1 && is_component(e, signed_by(fn, &inst)) && !e->is_derivative) {
        series *number = flagged_value(e, e->vector.items[0], SERIES_HAS_VECTOR);
        return same_as(e, series_quotient(&e->t, number, series_length(&e->t, inst.type)),
                       SERIES_STANDS_IN);
    }
    series *length = as_length(e, value);
    if (length)
        return length;

    switch (inst.op) {
    case IR_UNIT:
        return unit_of(e, &inst);
    case IR_CARRY:
        return stored_of(e, value, value, ir_loop_body(fn, inst.region), ir_int(fn, IR_I32, 0));
    case IR_RESULT:
        return stored_of(e, value, inst.arg[0], ir_next(fn, inst.link), ir_int(fn, IR_I32, 0));
    case IR_LOCAL_LOAD:
        return is_own ? stored_of(e, value, inst.arg[0], value, inst.arg[1]) : NULL;
    case IR_DETACH:
    case IR_HELD:
        return NULL;
    default: {
        bool is_open = is_pure(inst.op) || inst.op == IR_PHI || inst.op == IR_OPAQUE;
        return is_open ? from_operands(e, value, &inst) : NULL;
    }
    }
}

/* Such a pole is followed only through products, until one of them lowers it. */
static bool is_beyond_cancelling(expansion *e, series *x)
{
    int lowest = x->high < 0 ? LOWEST_POWER : LOWEST_POWER_OF_SUM;
    return x->low < lowest && lowest_power(&e->t, x) < lowest;
}

static bool comes_from_length(const expansion *e, ir_value value)
{
    for (int i = 0; i < MOST_LENGTHS && value < e->t.d->count; i++) {
        ir_value length = e->owner->origins[value].lengths.items[i];
        if (length && expansion_in(e->owner, length) == e)
            return true;
    }
    return false;
}

series *series_of(expansion *e, ir_value value)
{
    expander *all = e->owner;
    if (value < e->earliest)
        return series_value(&e->t, value);
    finding *known = finding_for(e, value);
    if (known->x)
        return known->x;
    if (all->depth > DEEPEST_EXPANSION)
        return comes_from_length(e, value) ? hidden(e, value, 0) : series_value(&e->t, value);

    all->depth++;
    series *x = find_series(e, value);
    all->depth--;
    if (!x || is_beyond_cancelling(e, x)) {
        series *steep = x;
        x = series_value(&e->t, value);
        x->steep = steep;
    }
    x->value = value;
    known->x = x;
    PUSH(all->d->fn->memory, &all->found, known);
    return x;
}

series *expand(expansion *e, ir_value value)
{
    expander *all = e->owner;
    for (;;) {
        all->attempt++;
        all->must_repeat = false;
        all->found.count = 0;
        all->assumed.count = 0;
        series *x = series_of(e, value);
        if (!all->must_repeat) {
            for (uint32_t i = 0; i < all->assumed.count; i++)
                all->assumed.items[i]->is_settled = true;
            return x;
        }
        for (uint32_t i = 0; i < all->found.count; i++)
            all->found.items[i]->x = NULL;
    }
}

void hide_pole(expansion *e, ir_value value)
{
    series *x = expand(e, value);
    if (x->low < 0 || x->flags & SERIES_HIDES_POLE)
        set_series(e, value, hidden(e, value, pole_flag(e, x)));
}

void set_series(expansion *e, ir_value value, series *x)
{
    finding_for(e, value)->x = x;
}

/* --------------------------------------------------------------------------------- expansions */

expander *expander_begin(draft *d, const origins *of, bool is_derivative)
{
    expander *all = NEW(d->fn->memory, expander);
    *all = (expander){.d = d, .origins = of, .is_derivative = is_derivative};
    all->equal = is_derivative ? find_equal_values(d->fn->memory, d->fn) : NULL;
    all->of_length = NEW_ARRAY(d->fn->memory, expansion *, d->count);
    for (ir_value v = 1; v < d->count; v++) {
        if (length_components(d->fn, v).count)
            PUSH(d->fn->memory, &all->lengths, v);
    }
    all->next_store = ir_chain_stores(d->fn->memory, d->fn);
    return all;
}

static void find_extent(expansion *e)
{
    const draft *d = e->t.d;
    multiple scaled = as_multiple(d->fn, &e->vector);
    e->earliest = d->count;
    for (uint32_t i = 0; i < e->vector.count; i++) {
        e->latest = e->vector.items[i] > e->latest ? e->vector.items[i] : e->latest;
        e->earliest = scaled.base.items[i] < e->earliest ? scaled.base.items[i] : e->earliest;
    }
    const expander *all = e->owner;
    for (uint32_t i = 0; i < all->lengths.count && all->lengths.items[i] < e->earliest; i++) {
        components other = length_components(d->fn, all->lengths.items[i]);
        if (other.count == e->vector.count && is_own_vector(e, &other))
            e->earliest = all->lengths.items[i];
    }
}

static expansion *find_expansion(expander *all, ir_value length)
{
    ir_func *fn = all->d->fn;
    length = unrounded(fn, length);
    components vector = length_components(fn, length);
    bool is_summed =
        !vector.count || ir_at(fn, length)->op == IR_SQRT || ir_at(fn, length)->op == IR_POW;
    if (!vector.count)
        vector = squared_components(fn, length);
    if (!vector.count)
        return NULL;
    for (expansion *e = all->expansions; e; e = e->next) {
        bool is_known = e->is_summed == is_summed && e->vector.count == vector.count;
        for (uint32_t i = 0; is_known && i < vector.count; i++)
            is_known = is_component(e, vector.items[i]);
        if (is_known)
            return e;
    }

    expansion *e = NEW(fn->memory, expansion);
    *e = (expansion){
        .owner = all, .vector = vector, .is_summed = is_summed, .next = all->expansions};
    e->is_derivative = all->is_derivative;
    e->t = (series_variable){all->d, emit_length(fn, &vector), emit_square(fn, &vector), 0, {0}};
    e->t.is_short = is_too_short(fn, is_summed ? e->t.square : e->t.length);
    find_extent(e);
    all->expansions = e;
    return e;
}

expansion *expansion_in(expander *all, ir_value length)
{
    if (length >= all->d->count)
        return find_expansion(all, length);
    if (!all->of_length[length])
        all->of_length[length] = find_expansion(all, length);
    return all->of_length[length];
}

ir_value has_vector(const expansion *e, ir_value position)
{
    ir_func *fn = e->t.d->fn;
    ir_value all = 0;
    for (ir_value region = ir_at(fn, e->latest)->region;
         region && ir_at(fn, region)->link < position; region = ir_at(fn, region)->region) {
        ir_value condition = ir_at(fn, ir_opener(fn, region))->arg[0];
        bool is_else = ir_at(fn, region)->op == IR_ELSE;
        all = both(fn, all, is_else ? ir_unary(fn, IR_NOT, condition) : condition);
    }
    return all;
}

bool is_at_hand(const expansion *e, ir_value position)
{
    const ir_func *fn = e->t.d->fn;
    for (ir_value region = ir_at(fn, e->latest)->region;
         region && ir_at(fn, region)->link < position; region = ir_at(fn, region)->region) {
        if (ir_at(fn, ir_opener(fn, region))->op != IR_IF)
            return false;
    }
    return e->latest < position;
}
