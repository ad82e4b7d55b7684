#include "codegen/autodiff/origins.h"

#include "codegen/autodiff/partials.h"
#include "codegen/ir/build.h"

enum {
    FURTHEST = UINT8_MAX,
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
            set->steps[i] = (uint8_t)(steps < set->steps[i] ? steps : set->steps[i]);
            return;
        }
        if (set->items[place] && (!set->items[i] || set->steps[i] > set->steps[place]))
            place = i;
    }
    if (!set->items[place] || steps <= set->steps[place]) {
        set->items[place] = length;
        set->steps[place] = (uint8_t)steps;
    }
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
    if (length_components(fn, v).count || squared_components(fn, v).count > 1)
        add_length(&made.lengths, v, 0);
    if (inst->op == IR_UNIT && !ir_is_constant(fn, inst->arg[2]))
        add_length(&made.poles, unrounded(fn, inst->arg[2]),
                   is_partial(fn, inst) ? FURTHEST - FURTHEST_FROM_PARTIAL : 0);
    if (inst->op == IR_DIV && (!is_derivative || inst->bits == LIMIT_QUOTIENT))
        inherit(&made.poles, &of[inst->arg[1]].lengths, FURTHEST_DIVISOR);
    if (inst->op == IR_POW && !is_derivative && is_negative_constant(fn, inst->arg[1]))
        inherit(&made.poles, &of[inst->arg[0]].lengths, FURTHEST_DIVISOR);
    if (size)
        add_length(&made.poles, size, 0);
    sort_by_steps(&made.poles);
    of[v] = made;
}
