#include "codegen/autodiff/crossing.h"

#include "codegen/ir/calls.h"

enum {
    /* In instructions. After a loop, repeating a factor saves a merge on each trip. */
    MOST_REPEATED_AFTER_BRANCH = 4,
    MOST_REPEATED_AFTER_LOOP = 64
};

/* Variables with the term for a carry, or for a value from outside the region. */
typedef struct {
    ir_value value;
    term_cells cells;
    bool is_filled;
    bool has_unscreened;

    /* What was put there, if only once. A half that is known outside needs no variable. */
    factored_term only;
} term_slot;

struct crossing {
    reverser *rv;
    ir_func *fn;
    ir_value opener;
    ir_value start; /* of the region's adjoint */
    factored_list *outside;
    factored_list entering;
    LIST(term_slot) slots;
};

static term_slot *slot_of(const crossing *c, ir_value value)
{
    for (uint32_t i = 0; i < c->slots.count; i++) {
        if (c->slots.items[i].value == value)
            return &c->slots.items[i];
    }
    return NULL;
}

static void require_slot(crossing *c, ir_value value)
{
    const ir_inst *inst = ir_at(c->rv->r.from, value);
    if (!c->rv->factoring.keeps[value] || inst->op == IR_LOCAL || slot_of(c, value))
        return;
    term_slot added = {.value = value, .cells = declare_term_cells(c->fn, inst->type, 1)};
    PUSH(c->fn->memory, &c->slots, added);
}

static factored_term get_term(const crossing *c, const term_slot *slot)
{
    factored_term term = load_term(c->fn, slot->cells, ir_int(c->fn, IR_I32, 0), slot->value);
    term.is_screened = !slot->has_unscreened;
    return term;
}

static void set_term(const crossing *c, term_slot *slot, factored_term term)
{
    store_term(c->fn, slot->cells, ir_int(c->fn, IR_I32, 0), term);
    slot->only = slot->is_filled ? (factored_term){0} : term;
    slot->is_filled = true;
    slot->has_unscreened |= !term.is_screened;
}

/* The length of the expression that makes a value of the adjoint from what was known before the
 * region. More than `most` if it is longer, or if there is none. */
static uint32_t length_from_outside(const crossing *c, ir_value v, uint32_t most)
{
    const ir_inst *inst = ir_at(c->fn, v);
    if (v < c->start || inst->op == IR_CONSTANT || inst->op == IR_PARAM)
        return 0;
    if (!ir_is_arithmetic(inst->op) && inst->op != IR_MASKED && inst->op != IR_CAST)
        return most + 1;
    uint32_t length = 1;
    for (int i = 0; i < IR_MAX_OPERANDS && length <= most; i++)
        length += length_from_outside(c, inst->arg[i], most - length);
    return length;
}

static bool is_known_outside(const crossing *c, ir_value v)
{
    bool is_loop = ir_at(c->rv->r.from, c->opener)->op == IR_LOOP;
    uint32_t most = is_loop ? MOST_REPEATED_AFTER_LOOP : MOST_REPEATED_AFTER_BRANCH;
    return length_from_outside(c, v, most) <= most;
}

static ir_value repeat_outside(const crossing *c, ir_value v)
{
    if (v < c->start)
        return v;
    ir_inst inst = *ir_at(c->fn, v);
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        inst.arg[i] = repeat_outside(c, inst.arg[i]);
    return ir_emit(c->fn, inst);
}

crossing *begin_crossing(reverser *rv, factored_list *waiting, ir_value opener)
{
    const ir_func *from = rv->r.from;
    crossing *c = NEW(rv->r.to->memory, crossing);
    *c = (crossing){.rv = rv, .fn = rv->r.to, .opener = opener, .outside = waiting};
    for (uint32_t i = waiting->count; i-- > 0;) {
        if (waiting->items[i].value < opener)
            continue;
        factored_term term = screen_term(rv, waiting->items[i]);
        PUSH(c->fn->memory, &c->entering, term);
        waiting->items[i] = waiting->items[--waiting->count];
    }

    ir_value after = ir_next(from, opener);
    for (ir_value v = opener + 1; v < after; v++) {
        const ir_inst *user = ir_at(from, v);
        for (int i = 0; i < IR_MAX_OPERANDS && rv->activity->has_adjoint[v]; i++) {
            if (user->arg[i] < opener)
                require_slot(c, user->arg[i]);
        }
    }
    c->start = c->fn->insts.count;
    return c;
}

void end_crossing(crossing *c)
{
    bool is_call = ir_is_call(ir_at(c->rv->r.from, c->opener));
    for (uint32_t i = 0; i < c->slots.count; i++) {
        const term_slot *slot = &c->slots.items[i];
        if (!slot->is_filled)
            continue;
        factored_term term = get_term(c, slot);
        if (slot->value > c->opener) {
            term.value = ir_at(c->rv->r.from, slot->value)->arg[0];
        } else if (slot->only.value && is_known_outside(c, slot->only.factor)) {
            term.factor = repeat_outside(c, slot->only.factor);
            term.may_vanish = slot->only.may_vanish;
            term.may_hide_infinity = slot->only.may_hide_infinity;
        } else if (is_call && slot->only.value && slot->only.weight < c->start) {
            term.weight = slot->only.weight;
        }
        add_term(c->rv, c->outside, term);
    }
}

/* ----------------------------------------------------------------------------------- branches */

factored_list enter_side(crossing *c, int side)
{
    factored_list waiting = {0};
    for (uint32_t i = 0; i < c->entering.count; i++) {
        factored_term term = c->entering.items[i];
        const ir_inst *join = ir_at(c->rv->r.from, term.value);
        if (join->op == IR_PHI)
            term.value = join->arg[side];
        add_term(c->rv, &waiting, term);
    }
    return waiting;
}

void leave_side(crossing *c, factored_list *left)
{
    for (uint32_t i = 0; i < c->slots.count; i++) {
        factored_term term;
        if (take_merged(c->rv, left, c->slots.items[i].value, &term))
            set_term(c, &c->slots.items[i], term);
    }
}

/* -------------------------------------------------------------------------------------- loops */

crossing *begin_loop_crossing(reverser *rv, factored_list *waiting, ir_value loop)
{
    const ir_func *from = rv->r.from;
    crossing *c = begin_crossing(rv, waiting, loop);
    for (uint32_t i = 0; i < c->entering.count; i++)
        c->entering.items[i].value = ir_at(from, c->entering.items[i].value)->arg[0];

    ir_value body = ir_loop_body(from, loop);
    for (ir_value carry = loop + 1; carry < body; carry++) {
        factored_term term;
        require_slot(c, carry);
        if (take_merged(c->rv, &c->entering, carry, &term))
            set_term(c, slot_of(c, carry), term);
    }
    c->start = c->fn->insts.count;
    return c;
}

bool take_result_term(crossing *c, ir_value carry, factored_term *term)
{
    term_slot *slot = slot_of(c, carry);
    if (!slot || !slot->is_filled)
        return false;
    slot->is_filled = false;
    *term = slot->only;
    return true;
}

factored_list enter_trip(crossing *c)
{
    factored_list waiting = {0};
    for (uint32_t i = 0; i < c->slots.count; i++) {
        if (c->slots.items[i].value < c->opener)
            continue;
        factored_term term = get_term(c, &c->slots.items[i]);
        term.value = ir_at(c->rv->r.from, term.value)->arg[1];
        add_term(c->rv, &waiting, term);
    }
    return waiting;
}

/* If the factor is the same on each trip, as in dividing a row by its sum, the weights add up. */
static factored_term sum_over_trips(const crossing *c, factored_term sum, factored_term term)
{
    if (is_known_outside(c, term.factor))
        term.weight = ir_binary(c->fn, IR_ADD, sum.weight, term.weight);
    else
        term = merge_terms(c->rv, sum, term);
    return term;
}

void leave_trip(crossing *c, factored_list *left)
{
    for (uint32_t i = 0; i < c->slots.count; i++) {
        term_slot *slot = &c->slots.items[i];
        ir_value zero = ir_real(c->fn, ir_type_of(c->rv->r.from, slot->value), 0);
        factored_term term = {.weight = zero, .factor = zero, .is_screened = true};
        bool has_term = take_merged(c->rv, left, slot->value, &term);
        if (slot->value > c->opener)
            set_term(c, slot, screen_term(c->rv, term));
        else if (has_term)
            set_term(c, slot, sum_over_trips(c, get_term(c, slot), term));
    }
}
