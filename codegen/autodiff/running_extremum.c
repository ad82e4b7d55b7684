#include "codegen/autodiff/running_extremum.h"

/* x, if the carry becomes min(carry, x), max(carry, x), or x when that compares better. */
static ir_value offer_to(const ir_func *fn, ir_value carry)
{
    const ir_inst *next = ir_at(fn, ir_at(fn, carry)->arg[1]);
    const ir_inst *choice = next->op == IR_SELECT ? ir_at(fn, next->arg[0]) : next;
    if (choice->arg[0] != carry && choice->arg[1] != carry)
        return 0;
    ir_value offer = choice->arg[choice->arg[0] == carry];
    if (next->op == IR_MIN || next->op == IR_MAX)
        return offer;
    bool compares = next->op == IR_SELECT && (choice->op == IR_LT || choice->op == IR_LE);
    return compares && next->arg[1] == offer && next->arg[2] == carry ? offer : 0;
}

/* Whether the offer depends on no earlier trip, and nothing else in the loop has an adjoint. */
static bool stands_alone(const activity *a, ir_value loop, ir_value offer)
{
    const ir_func *fn = a->fn;
    ir_value end = ir_at(fn, loop)->link;
    bool *is_carried = NEW_ARRAY(a->memory, bool, end - loop);
    for (ir_value v = loop + 1; v < end; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool *carried = &is_carried[v - loop];
        *carried = inst->op == IR_CARRY && inst->region == loop;
        bool has_carried_operand = false;
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            has_carried_operand |= inst->arg[i] > loop && is_carried[inst->arg[i] - loop];
        *carried |= has_carried_operand;

        bool writes = ir_usage_of(inst->op) & IR_WRITES;
        if ((writes && a->has_adjoint[v]) || inst->op == IR_RULE ||
            (ir_writes_local(inst->op) && inst->arg[0] < loop) ||
            (has_carried_operand && !ir_is_arithmetic(inst->op) && inst->op != IR_CAST))
            return false;
    }

    /* An inner loop's carry may take such a value from further on. */
    for (ir_value v = ir_loop_body(fn, loop); v < end; v++) {
        ir_value next = ir_at(fn, v)->arg[1];
        if (ir_at(fn, v)->op == IR_CARRY && next > loop && is_carried[next - loop])
            return false;
    }
    return offer < loop || !is_carried[offer - loop];
}

running_extremum find_running_extremum(const activity *a, ir_value loop)
{
    const ir_func *fn = a->fn;
    const ir_inst *inst = ir_at(fn, loop);
    const running_extremum none = {0};
    running_extremum found = none;
    if (!inst->arg[0] || ir_at(fn, inst->link)->arg[0] || fn->block.form != IR_ONE_THREAD)
        return none;
    for (ir_value carry = loop + 1; carry < ir_loop_body(fn, loop); carry++) {
        if (!is_active(a, carry))
            continue;
        if (found.carry)
            return none;
        found = (running_extremum){carry, offer_to(fn, carry)};
    }
    return found.offer && stands_alone(a, loop, found.offer) ? found : none;
}
