#include "codegen/autodiff/origins.h"

#include "codegen/autodiff/partials.h"
#include "codegen/ir/build.h"

enum {
    FURTHEST = UINT16_MAX,
    FURTHEST_DIVISOR = 16,
    FURTHEST_FROM_PARTIAL = 3 /* of a length, which meets its seed at once */
};

bool has_length(const length_set *set, ir_value length)
{
    for (int i = 0; i < MOST_LENGTHS; i++) {
        if (set->items[i] == length)
            return true;
    }
    return false;
}

static void add_length(length_set *set, ir_value length, unsigned steps)
{
    int place = 0;
    for (int i = 0; i < MOST_LENGTHS; i++) {
        if (set->items[i] == length) {
            set->steps[i] = (uint16_t)(steps < set->steps[i] ? steps : set->steps[i]);
            return;
        }
        if (set->items[place] && (!set->items[i] || set->steps[i] > set->steps[place]))
            place = i;
    }
    set->is_incomplete |= set->items[place] != 0;
    if (!set->items[place] || steps <= set->steps[place]) {
        set->items[place] = length;
        set->steps[place] = (uint16_t)steps;
    }
}

bool is_far(const length_set *poles, int place)
{
    return poles->steps[place] >= LONGEST_SERIES &&
           poles->steps[place] < FURTHEST - FURTHEST_FROM_PARTIAL;
}

static void sort_by_steps(length_set *set)
{
    length_set given = *set;
    for (int i = 0; i < MOST_LENGTHS; i++) {
        int place = 0;
        for (int k = 0; k < MOST_LENGTHS; k++)
            place += given.steps[k] < given.steps[i] || (given.steps[k] == given.steps[i] && k < i);
        set->items[place] = given.items[i];
        set->steps[place] = given.steps[i];
    }
}

static void inherit(length_set *to, const length_set *from, unsigned furthest)
{
    to->is_incomplete |= from->is_incomplete && furthest == FURTHEST;
    for (int i = 0; i < MOST_LENGTHS; i++) {
        if (from->items[i] && from->steps[i] < furthest)
            add_length(to, from->items[i], from->steps[i] + 1U);
    }
}

bool can_cancel(ir_op op)
{
    return is_product(op) || op == IR_DIV || op == IR_ADD || op == IR_SUB;
}

static bool keeps_poles(const ir_inst *inst, int operand)
{
    if (!ir_is_arithmetic(inst->op))
        return true;
    if (inst->op == IR_DIV || inst->op == IR_POW)
        return operand == 0;
    return can_cancel(inst->op) || inst->op == IR_NEG || inst->op == IR_SELECT;
}

static void pass_on(origins *to, const origins *from, bool with_poles)
{
    inherit(&to->lengths, &from->lengths, FURTHEST);
    if (!with_poles)
        return;
    inherit(&to->poles, &from->poles, FURTHEST);
    if (from->carry) {
        to->carry = from->carry;
        to->carried_length = from->carried_length;
    }
}

bool is_partial(const ir_func *fn, const ir_inst *unit)
{
    return ir_at(fn, unit->arg[0])->op == IR_MUL && !ir_is_constant(fn, unit->arg[2]);
}

static void note_carried_pole(const ir_func *fn, origins *made, const origins *next, ir_value carry)
{
    for (int i = 0; i < MOST_LENGTHS; i++) {
        ir_value length = next->poles.items[i];
        components vector = length_components(fn, unrounded(fn, length));
        for (uint32_t k = 0; k < vector.count; k++) {
            if (vector.items[k] > ir_at(fn, carry)->region) {
                made->carry = carry;
                made->carried_length = length;
            }
        }
    }
}

static ir_value sole_length(const length_set *set)
{
    return set->items[1] ? 0 : set->items[0];
}

/* `lengths` are the instruction's own. A difference may vanish though its sides do not. */
static ir_value find_zero_with(const ir_func *fn, const ir_inst *inst, const length_set *lengths,
                               const origins *of)
{
    ir_value a = of[inst->arg[0]].zero_with;
    ir_value b = of[inst->arg[1]].zero_with;
    switch (inst->op) {
    case IR_MUL:
    case IR_MIN:
    case IR_PHI:
        return a ? a : b;
    case IR_ADD:
    case IR_SUB:
        if (a && a == b)
            return a;
        return inst->op == IR_SUB || is_negative_constant(fn, inst->arg[1]) ? sole_length(lengths)
                                                                            : 0;
    case IR_FMA:
        return of[inst->arg[2]].zero_with == (a ? a : b) ? of[inst->arg[2]].zero_with : 0;
    case IR_SELECT:
        return b ? b : of[inst->arg[2]].zero_with;
    case IR_REJOIN:
        return b;
    case IR_DIV:
        return b ? 0 : a;
    default: {
        bool is_odd = inst->op == IR_NEG || inst->op == IR_SIN || inst->op == IR_TAN ||
                      inst->op == IR_SINH || inst->op == IR_TANH || inst->op == IR_ATAN2;
        return is_odd || inst->op == IR_CAST || inst->op == IR_FORMAL ? a : 0;
    }
    }
}

static void add_divisor(origins *made, const origins *divisor)
{
    inherit(&made->poles, &divisor->lengths, FURTHEST_DIVISOR);
    if (divisor->zero_with && !has_length(&made->poles, divisor->zero_with))
        add_length(&made->poles, divisor->zero_with, 0);
}

/* Where a factor has more poles than its set holds, the other says which of them might cancel. */
static void recall_poles(origins *made, const ir_inst *product, const origins *of)
{
    for (int side = 0; side < 2; side++) {
        const origins *other = &of[product->arg[!side]];
        if (of[product->arg[side]].poles.is_incomplete && other->zero_with)
            add_length(&made->poles, other->zero_with, 0);
    }
}

void find_origins(ir_func *fn, origins *of, ir_value v, bool is_derivative)
{
    ir_value number = is_derivative ? 0 : signed_by(fn, ir_at(fn, v));
    ir_value size = number ? ir_unary(fn, IR_ABS, number) : 0;
    const ir_inst *inst = ir_at(fn, v);
    if (inst->op == IR_LOCAL_STORE)
        pass_on(&of[inst->arg[0]], &of[inst->arg[2]], true);
    if (!ir_is_float(inst->type) || inst->op == IR_LOCAL || inst->op == IR_LOCAL_STORE)
        return;

    origins made = {0};
    bool is_cut = inst->op == IR_DETACH || inst->op == IR_HELD || ir_is_access(inst->op);
    for (int i = inst->op == IR_UNIT; i < IR_MAX_OPERANDS && !is_cut; i++)
        pass_on(&made, &of[inst->arg[i]], keeps_poles(inst, i));
    if (inst->op == IR_CARRY || inst->op == IR_RESULT) {
        ir_value carry = inst->op == IR_CARRY ? v : inst->arg[0];
        const origins *next = &of[ir_at(fn, carry)->arg[1]];
        pass_on(&made, next, true);
        note_carried_pole(fn, &made, next, carry);
    }
    made.zero_with = find_zero_with(fn, inst, &made.lengths, of);
    if (length_components(fn, v).count || squared_components(fn, v).count > 1) {
        add_length(&made.lengths, v, 0);
        made.zero_with = v;
    }
    if (inst->op == IR_UNIT && !ir_is_constant(fn, inst->arg[2]))
        add_length(&made.poles, unrounded(fn, inst->arg[2]),
                   is_partial(fn, inst) ? FURTHEST - FURTHEST_FROM_PARTIAL : 0);
    if (inst->op == IR_DIV && (!is_derivative || inst->bits == LIMIT_QUOTIENT))
        add_divisor(&made, &of[inst->arg[1]]);
    if (inst->op == IR_POW && !is_derivative && is_negative_constant(fn, inst->arg[1]))
        add_divisor(&made, &of[inst->arg[0]]);
    if (is_product(inst->op) && !is_derivative)
        recall_poles(&made, inst, of);
    if (size)
        add_length(&made.poles, size, 0);
    sort_by_steps(&made.poles);
    of[v] = made;
}
