#include "codegen/autodiff/length_tests.h"

#include <math.h>

#include "codegen/autodiff/partials.h"

enum {
    DEEPEST_TEST = 6
};

static bool find_length(const ir_func *fn, ir_value scaled, length_test *found)
{
    const ir_inst *inst = ir_at(fn, unrounded(fn, scaled));
    found->length = scaled;
    found->vector = length_components(fn, unrounded(fn, scaled));
    if (!found->vector.count && inst->op != IR_MUL)
        found->vector = squared_components(fn, scaled);
    if (inst->op == IR_SELECT && ir_equals(fn, inst->arg[1], INFINITY)) /* as in hypot */
        return find_length(fn, inst->arg[2], found);
    if (found->vector.count || (inst->op != IR_MUL && inst->op != IR_DIV))
        return found->vector.count > 0;

    uint32_t count = found->factor_count;
    for (int side = 0; side <= (inst->op == IR_MUL) && count < DEEPEST_FACTOR; side++) {
        found->factors[count] = is_square(inst) ? 0 : inst->arg[!side];
        found->factor_count = count + 1;
        if (find_length(fn, inst->arg[side], found))
            return true;
    }
    return false;
}

/* Of `x == 0 and y == 0` if `join` is IR_AND, or of its opposite. */
static bool collect_components(const ir_func *fn, const ir_inst *test, ir_op join,
                               components *found)
{
    if (test->op == join && test->type == IR_BOOL)
        return collect_components(fn, ir_at(fn, test->arg[0]), join, found) &&
               collect_components(fn, ir_at(fn, test->arg[1]), join, found);
    if (test->op != (join == IR_AND ? IR_EQ : IR_NE) || !ir_equals(fn, test->arg[1], 0) ||
        !ir_is_float(ir_type_of(fn, test->arg[0])) || found->count == MOST_COMPONENTS)
        return false;
    found->items[found->count++] = test->arg[0];
    return true;
}

/* Such a test counts if the function takes that vector's length. */
static bool is_vector_test(const ir_func *fn, const ir_inst *test, length_test *found)
{
    *found = (length_test){0};
    if (!collect_components(fn, test, test->op, &found->vector))
        return false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        components vector = length_components(fn, v);
        if (is_same_vector(fn, &vector, &found->vector))
            return true;
    }
    return false;
}

bool is_length_test(const ir_func *fn, const ir_inst *test, length_test *found)
{
    if (test->op == IR_AND || test->op == IR_OR)
        return is_vector_test(fn, test, found);
    if (test->op != IR_LT && test->op != IR_LE && test->op != IR_EQ && test->op != IR_NE)
        return false;
    found->factor_count = 0;
    return ir_is_float(ir_type_of(fn, test->arg[0])) &&
           ir_equals(fn, test->arg[test->op != IR_LT], 0) &&
           find_length(fn, test->arg[test->op == IR_LT], found);
}

bool holds_at_rest(const ir_inst *test)
{
    return test->op == IR_LE || test->op == IR_EQ || test->op == IR_AND;
}

/* What a test of a length in the condition makes of it at rest; -1 if it has none. */
static int result_at_rest(const ir_func *fn, ir_value condition, int depth, length_test *found)
{
    const ir_inst *inst = ir_at(fn, condition);
    if (is_length_test(fn, inst, found))
        return holds_at_rest(inst);
    bool is_logic = inst->op == IR_NOT || inst->op == IR_AND || inst->op == IR_OR;
    if (depth > DEEPEST_TEST || !(is_logic || inst->op == IR_PHI))
        return -1;
    for (int side = 0; side < 2 && inst->arg[side]; side++) {
        int result = result_at_rest(fn, inst->arg[side], depth + 1, found);
        if (result >= 0)
            return result != (inst->op == IR_NOT);
    }
    int taken = is_logic ? -1 : result_at_rest(fn, ir_at(fn, inst->link)->arg[0], depth + 1, found);
    const ir_inst *given = ir_at(fn, taken < 0 ? 0 : inst->arg[!taken]);
    return given->op == IR_CONSTANT ? (int)given->bits : -1;
}

bool find_guard(const ir_func *fn, ir_value choice, guard *g)
{
    const ir_inst *inst = ir_at(fn, choice);
    if (inst->op != IR_IF && (inst->op != IR_SELECT || !ir_is_float(inst->type)))
        return false;
    length_test test;
    int result = result_at_rest(fn, inst->arg[0], 0, &test);
    if (result >= 0)
        *g = (guard){choice, !result, test.length, test.vector};
    return result >= 0;
}
