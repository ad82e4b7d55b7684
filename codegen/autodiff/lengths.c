#include "codegen/autodiff/lengths.h"

#include "codegen/autodiff/partials.h"
#include "codegen/ir/build.h"

enum {
    DEEPEST_MATCH = 8
};

ir_value unrounded(const ir_func *fn, ir_value value)
{
    const ir_inst *inst = ir_at(fn, value);
    const ir_inst *held = ir_at(fn, inst->arg[0]);
    if (inst->op != IR_REJOIN || held->op != IR_DETACH)
        return value;
    const ir_inst *widened = ir_at(fn, held->arg[0]);
    bool is_rounded = widened->op == IR_CAST && ir_is_half(ir_type_of(fn, widened->arg[0]));
    return is_rounded ? unrounded(fn, inst->arg[1]) : value;
}

static bool collect_squares(const ir_func *fn, ir_value sum, ir_value region, int depth,
                            components *found)
{
    const ir_inst *inst = ir_at(fn, unrounded(fn, sum));
    if (inst->region != region || depth > MOST_COMPONENTS || found->count == MOST_COMPONENTS)
        return false;
    if (inst->op == IR_ADD)
        return collect_squares(fn, inst->arg[0], region, depth + 1, found) &&
               collect_squares(fn, inst->arg[1], region, depth + 1, found);
    if (!is_square(inst) ||
        (inst->op == IR_FMA && !collect_squares(fn, inst->arg[2], region, depth + 1, found)) ||
        found->count == MOST_COMPONENTS)
        return false;
    found->items[found->count++] = inst->arg[0];
    return true;
}

components squared_components(const ir_func *fn, ir_value sum)
{
    components found = {0};
    if (!ir_is_float(ir_type_of(fn, sum)) ||
        !collect_squares(fn, sum, ir_at(fn, sum)->region, 0, &found))
        found.count = 0;
    return found;
}

components length_components(const ir_func *fn, ir_value length)
{
    const ir_inst *inst = ir_at(fn, length);
    if (inst->op == IR_SQRT || (inst->op == IR_POW && ir_equals(fn, inst->arg[1], 0.5)))
        return squared_components(fn, inst->arg[0]);
    components found = {0};
    if ((inst->op != IR_NORM && inst->op != IR_ABS) || !ir_is_float(inst->type))
        return found;
    for (unsigned i = 0; i < ir_operand_count(inst->op); i++) {
        if (!ir_is_constant(fn, inst->arg[i]))
            found.items[found.count++] = inst->arg[i];
        else if (!ir_equals(fn, inst->arg[i], 0))
            return (components){0};
    }
    return found;
}

ir_value signed_by(const ir_func *fn, const ir_inst *inst)
{
    const ir_inst *test = ir_at(fn, inst->arg[0]);
    bool is_sign = inst->op == IR_SELECT && ir_equals(fn, inst->arg[1], -1) &&
                   ir_equals(fn, inst->arg[2], 1) && test->op == IR_LT &&
                   ir_equals(fn, test->arg[1], 0);
    return is_sign && ir_type_of(fn, test->arg[0]) == inst->type ? test->arg[0] : 0;
}

components undirected_components(const ir_func *fn, ir_value length)
{
    const ir_inst *inst = ir_at(fn, length);
    if (inst->op == IR_ABS)
        return (components){{inst->arg[0]}, 1};
    bool is_root = inst->op == IR_SQRT && ir_at(fn, inst->arg[0])->region == inst->region;
    return is_root ? squared_components(fn, inst->arg[0]) : (components){0};
}

ir_value rule_after(const ir_func *fn, ir_value output)
{
    for (ir_value v = output; v < fn->insts.count; v++) {
        ir_op op = ir_at(fn, v)->op;
        if (op == IR_RULE || op == IR_END || op == IR_ELSE)
            return op == IR_RULE ? v : 0;
    }
    return 0;
}

static bool is_same_within(const ir_func *fn, ir_value a, ir_value b, int depth)
{
    if (a == b)
        return true;
    const ir_inst *x = ir_at(fn, a);
    const ir_inst *y = ir_at(fn, b);
    bool same = depth > 0 && x->op == y->op && x->type == y->type && x->bits == y->bits &&
                x->root == y->root && (is_pure(x->op) || x->op == IR_LOAD);
    for (int i = 0; same && i < IR_MAX_OPERANDS; i++)
        same = is_same_within(fn, x->arg[i], y->arg[i], depth - 1);
    return same && (x->op != IR_LOAD || !(ir_shared_usage(fn, x->root) & IR_WRITES));
}

bool is_same_value(const ir_func *fn, ir_value a, ir_value b)
{
    return is_same_within(fn, a, b, DEEPEST_MATCH);
}

bool is_same_vector(const ir_func *fn, const components *a, const components *b)
{
    uint32_t taken = 0;
    for (uint32_t i = 0; i < a->count && a->count == b->count; i++) {
        uint32_t k = 0;
        while (k < b->count && (taken >> k & 1 || !is_same_value(fn, a->items[i], b->items[k])))
            k++;
        if (k == b->count)
            return false;
        taken |= 1U << k;
    }
    return taken != 0;
}

ir_value rejoin_limit(ir_func *fn, ir_value a, ir_value b, ir_bits how)
{
    return ir_emit(
        fn, (ir_inst){.op = IR_REJOIN, .type = ir_type_of(fn, a), .arg = {a, b}, .bits = how});
}

ir_value emit_length(ir_func *fn, const components *vector)
{
    ir_value length = vector->items[0];
    if (vector->count == 1)
        return ir_unary(fn, IR_ABS, length);
    ir_value zero = ir_real(fn, ir_type_of(fn, length), 0);
    for (uint32_t i = 1; i < vector->count; i += 2)
        length = ir_ternary(fn, IR_NORM, length, vector->items[i],
                            i + 1 < vector->count ? vector->items[i + 1] : zero);
    return length;
}

ir_value emit_square(ir_func *fn, const components *vector)
{
    ir_value sum = ir_real(fn, ir_type_of(fn, vector->items[0]), -0.0);
    for (uint32_t i = 0; i < vector->count; i++)
        sum = ir_binary(fn, IR_ADD, sum, ir_binary(fn, IR_MUL, vector->items[i], vector->items[i]));
    return sum;
}

ir_value cotangent_at_rest(ir_func *fn, ir_value seed, ir_value component, ir_value length)
{
    ir_type type = ir_type_of(fn, seed);
    ir_value zero = ir_real(fn, type, 0);
    ir_value direction = ir_ternary(fn, IR_UNIT, zero, component, length);
    ir_value term = ir_binary(fn, IR_MUL, seed, direction);
    term = ir_ternary(fn, IR_SELECT, is_too_short(fn, length), term, zero);
    return ir_binary(fn, IR_REJOIN, ir_real(fn, type, -0.0), term);
}
