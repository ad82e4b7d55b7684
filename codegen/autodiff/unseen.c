#include "codegen/autodiff/unseen.h"

#include "codegen/autodiff/partials.h"
#include "codegen/autodiff/vanishing.h"
#include "codegen/block/block.h"

enum {
    DEEPEST_CHOICE = 8
};

static const char hidden_at_rest[] =
    "the derivative is not known here, because a vector is zero, and its length or direction "
    "passes through a custom derivative, a tile, an earlier local array or hundreds of operations "
    "before they cancel; pass "
    "the vector itself, or multiply the two first";
static const char carried_at_rest[] =
    "the derivative is not known here, because a vector is zero, and a loop has kept its length or "
    "direction from one of its trips; keep the vector itself, and take those after the loop";
static const char too_long_at_rest[] =
    "the derivative is not known here, because a vector is zero, and the kernel has too many "
    "lengths to follow; split it";

void refuse_derivative(draft *d, ir_value v, ir_value condition, const char *why)
{
    ir_inst refused = *ir_at(d->fn, v);
    bool is_repeatable = ir_is_arithmetic(refused.op);
    refused = (ir_inst){.op = IR_REFUSED, .type = refused.type, .text = why, .loc = refused.loc};
    refused.arg[0] = is_repeatable ? draft_present(d, v) : v;
    refused.arg[1] = condition;
    draft_replace(d, v, ir_emit(d->fn, refused));
}

static ir_value is_zero(ir_func *fn, ir_value value)
{
    return vanishes(fn, (coefficient){.value = value});
}

static ir_value at_rest(const expansion *e, ir_value position, ir_value condition)
{
    ir_func *fn = e->t.d->fn;
    return both(fn, has_vector(e, position), both(fn, e->t.is_short, condition));
}

/* Emits whether a value has a pole that does not vanish. */
static ir_value has_pole(expansion *e, series *x)
{
    ir_value remains = ir_unary(e->t.d->fn, IR_NOT, poles_of(&e->t, x).vanishes);
    write_stored_parts(&e->t);
    return remains;
}

/* -------------------------------------------------------------------------------------- rules */

void refuse_if_hidden(expansion *e, ir_value product, series *x)
{
    ir_func *fn = e->t.d->fn;
    ir_inst inst = *ir_at(fn, product);
    for (int side = 0; side < 2; side++) {
        series *direction = expand(e, inst.arg[side]);
        series *other = expand(e, inst.arg[!side]);
        if (!(other->flags & SERIES_MOVES) || other->flags & SERIES_HIDES_POLE ||
            lowest_power(&e->t, other) < 0)
            continue;
        ir_value may_cancel = is_zero(fn, inst.arg[!side]);
        if (direction->flags & SERIES_HIDES_POLE)
            refuse_derivative(e->t.d, product, at_rest(e, product, may_cancel), hidden_at_rest);
        else if (lowest_power(&e->t, direction) < 0 && poles_of(&e->t, x).is_hidden)
            refuse_derivative(e->t.d, product,
                              at_rest(e, product, both(fn, may_cancel, has_pole(e, x))),
                              hidden_at_rest);
    }
}

void refuse_unexpanded(expansion *e, ir_value product)
{
    ir_func *fn = e->t.d->fn;
    ir_inst inst = *ir_at(fn, product);
    ir_value may_cancel = both(fn, is_zero(fn, inst.arg[0]), is_zero(fn, inst.arg[1]));
    refuse_derivative(e->t.d, product, at_rest(e, product, may_cancel), too_long_at_rest);
}

bool is_of_earlier_phase(const expansion *e, ir_value position)
{
    const ir_func *fn = e->t.d->fn;
    ir_value loop = block_loop_around(fn, ir_at(fn, e->latest)->region);
    return loop && ir_at(fn, loop)->link < position;
}

/* Emits whether any thread has had that vector at zero. All store the same, each in one of two
 * cells. */
static ir_value was_at_rest(expansion *e, ir_value position)
{
    draft *d = e->t.d;
    ir_value end = ir_at(d->fn, ir_at(d->fn, e->latest)->region)->link;
    ir_value flags = draft_local(d, 1, IR_BOOL, 2);
    ir_value cell = ir_cast(d->fn, IR_I32, e->t.is_short);
    draft_write(d, end, flags, cell, ir_int(d->fn, IR_BOOL, true));
    return draft_read(d, position, flags, ir_int(d->fn, IR_I32, 1));
}

void refuse_if_from_tile(expansion *e, const origins *of, ir_value length, ir_value product)
{
    ir_func *fn = e->t.d->fn;
    ir_inst inst = *ir_at(fn, product);
    for (int side = 0; side < 2 && !is_square(&inst); side++) {
        const origins *other = &of[inst.arg[!side]];
        if (has_length(&of[inst.arg[side]].poles, length) && other->lengths.items[0] &&
            !has_length(&other->poles, length))
            refuse_derivative(e->t.d, product,
                              both(fn, was_at_rest(e, product), is_zero(fn, inst.arg[!side])),
                              hidden_at_rest);
    }
}

static ir_value input_at(const ir_func *fn, ir_value v)
{
    return ir_at(fn, v)->op == IR_PROPAGATE ? ir_at(fn, v)->arg[0] : 0;
}

/* Emits whether it is given that at rest, beside `direction`; or gives 0. */
static ir_value is_given_length(expansion *e, ir_value rule, ir_value direction)
{
    const ir_func *fn = e->t.d->fn;
    series *x = expand(e, direction);
    for (ir_value v = rule + 1; v < ir_at(fn, rule)->link && lowest_power(&e->t, x) < 0; v++) {
        series *other = input_at(fn, v) ? expand(e, input_at(fn, v)) : x;
        if (other->flags & SERIES_MOVES && lowest_power(&e->t, other) >= 0)
            return at_rest(e, rule, has_pole(e, x));
    }
    return 0;
}

void refuse_if_given_both(expander *all, draft *d, const origins *of, ir_value rule)
{
    ir_value end = ir_at(d->fn, rule)->link;
    ir_value condition = 0;
    for (ir_value v = rule + 1; v < end && !condition; v++) {
        ir_value input = input_at(d->fn, v);
        for (int i = 0; i < MOST_LENGTHS && !condition; i++) {
            ir_value length = of[input].poles.items[i];
            expansion *e = length ? expansion_in(all, length) : NULL;
            condition = e && is_at_hand(e, rule) ? is_given_length(e, rule, input) : 0;
        }
    }
    for (ir_value v = rule + 1; v < end && condition; v++) {
        const ir_inst *inst = ir_at(d->fn, v);
        if (inst->op == IR_COTANGENT && inst->region == rule)
            refuse_derivative(d, inst->arg[0], condition, hidden_at_rest);
    }
}

/* -------------------------------------------------------------------------------------- loops */

/* A carry that is either kept or set anew, and whether it was last set to a direction at rest. */
typedef struct {
    expansion *e;
    const origins *of;
    ir_value carry;
    ir_value was_at_rest;
} latch;

/* Emits that for the carry's next value. 0 if it may be computed from the carry. */
static ir_value is_set_at_rest(const latch *l, ir_value value, int depth)
{
    ir_func *fn = l->e->t.d->fn;
    ir_inst inst = as_select(fn, ir_at(fn, value));
    if (value == l->carry)
        return l->was_at_rest;
    if (l->of[value].carry != l->carry)
        return at_rest(l->e, ir_end_of(fn, ir_at(fn, l->carry)->region),
                       has_pole(l->e, expand(l->e, value)));
    if (inst.op != IR_SELECT || depth > DEEPEST_CHOICE)
        return 0;
    ir_value yes = is_set_at_rest(l, inst.arg[1], depth + 1);
    ir_value no = is_set_at_rest(l, inst.arg[2], depth + 1);
    return yes && no ? ir_ternary(fn, IR_SELECT, inst.arg[0], yes, no) : 0;
}

static void refuse_if_latched(expansion *e, const origins *of, ir_value product, int side)
{
    draft *d = e->t.d;
    ir_inst inst = *ir_at(d->fn, product);
    latch l = {e, of, of[inst.arg[side]].carry, 0};
    ir_value loop = ir_at(d->fn, l.carry)->region;
    ir_value end = ir_end_of(d->fn, loop);
    if (!is_at_hand(e, end))
        return;
    ir_value cell = ir_int(d->fn, IR_I32, 0);
    ir_value flag = draft_local(d, loop, IR_BOOL, 1);
    l.was_at_rest = draft_read(d, ir_loop_body(d->fn, loop), flag, cell);
    ir_value next = is_set_at_rest(&l, ir_at(d->fn, l.carry)->arg[1], 0);
    if (!next || product < loop)
        return;
    draft_write(d, end, flag, cell, next);
    ir_value was_at_rest =
        product < end ? l.was_at_rest : draft_read(d, ir_next(d->fn, loop), flag, cell);
    refuse_derivative(d, product, both(d->fn, was_at_rest, is_zero(d->fn, inst.arg[!side])),
                      carried_at_rest);
}

void refuse_if_carried(expander *all, draft *d, const origins *of, ir_value product)
{
    ir_inst inst = *ir_at(d->fn, product);
    for (int side = 0; side < 2; side++) {
        const origins *direction = &of[inst.arg[side]];
        const origins *other = &of[inst.arg[!side]];
        if (direction->carry && !other->carry &&
            has_length(&other->lengths, direction->carried_length))
            refuse_if_latched(expansion_in(all, direction->carried_length), of, product, side);
    }
}

static bool may_be_length(const ir_func *fn, ir_value value, ir_value loop, int depth)
{
    ir_inst inst = as_select(fn, ir_at(fn, value));
    if (value < loop || depth > DEEPEST_CHOICE)
        return false;
    if (inst.op != IR_SELECT && inst.op != IR_MIN)
        return inst.op != IR_ABS && length_components(fn, value).count;
    int first = inst.op == IR_SELECT;
    return may_be_length(fn, inst.arg[first], loop, depth + 1) ||
           may_be_length(fn, inst.arg[first + 1], loop, depth + 1);
}

void refuse_carried_length(draft *d, ir_value result)
{
    ir_func *fn = d->fn;
    ir_inst carry = *ir_at(fn, ir_at(fn, result)->arg[0]);
    if (!may_be_length(fn, carry.arg[1], carry.region, 0))
        return;
    ir_value was_set = ir_binary(fn, IR_NE, result, carry.arg[0]);
    refuse_derivative(d, result, both(fn, was_set, is_zero(fn, result)), carried_at_rest);
}
