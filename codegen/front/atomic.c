#include "codegen/front/atomic.h"

#include "codegen/front/indexed.h"
#include "codegen/front/operator.h"
#include "codegen/front/tile.h"

static ir_op instruction_for(operator_id op)
{
    switch (op) {
    case OPERATOR_ADD:
        return IR_ATOMIC_ADD;
    case OPERATOR_SUB:
        return IR_SUB;
    case OPERATOR_BIT_AND:
        return IR_ATOMIC_AND;
    case OPERATOR_BIT_OR:
        return IR_ATOMIC_OR;
    case OPERATOR_BIT_XOR:
        return IR_ATOMIC_XOR;
    default:
        return IR_NONE;
    }
}

/* What the atomic computes from the old value and its operand; IR_NONE for the exchanges. */
static ir_op arithmetic_of(ir_op op)
{
    switch (op) {
    case IR_ATOMIC_ADD:
        return IR_ADD;
    case IR_SUB:
        return IR_SUB;
    case IR_ATOMIC_MIN:
        return IR_MIN;
    case IR_ATOMIC_MAX:
        return IR_MAX;
    case IR_ATOMIC_AND:
        return IR_AND;
    case IR_ATOMIC_OR:
        return IR_OR;
    case IR_ATOMIC_XOR:
        return IR_XOR;
    default:
        return IR_NONE;
    }
}

static void check_element_type(lowering *l, const char *name, ir_op op, const type *element)
{
    ir_op arithmetic = arithmetic_of(op);
    if (!type_is_numeric(element) ||
        (arithmetic != IR_NONE && !ir_op_accepts(arithmetic, element->scalar)))
        lower_error(l, "'%s' cannot work on elements of %s", name, element->name);
}

/* A fixed array has one thread, so plain operations serve. */
static const value *apply_alone(lowering *l, const place *target, ir_op op, const value *expected,
                                const value *operand)
{
    const value *before = place_read(l, target);
    const value *after = value_convert(l, operand, target->type, "this element");
    if (arithmetic_of(op) != IR_NONE)
        after = operator_map(l, arithmetic_of(op), "", (const value *[]){before, after});
    if (expected)
        after = operator_select(
            l, value_truth(l, operator_compare(l, OPERATOR_EQ, before, expected)), after, before);
    place_write(l, target, after);
    return before;
}

static const value *apply(lowering *l, const place *target, ir_op op, const value *expected,
                          const value *operand, bool needs_result)
{
    if (place_is_in_tile(target) && needs_result)
        lower_error(l, "atomics do not work on a tile; use +=, -=, &=, |= or ^= on its element");
    if (!place_is_shared(target) && !place_is_in_tile(target))
        return apply_alone(l, target, op, expected, operand);
    if (op == IR_SUB) {
        operand = value_convert(l, operand, target->type, "this element");
        operand = operator_native(l, OPERATOR_NEG, operand, NULL);
        op = IR_ATOMIC_ADD;
    }
    if (place_is_in_tile(target)) {
        tile_update_element(l, target, arithmetic_of(op), operand);
        return &value_nothing;
    }
    if (op == IR_ATOMIC_ADD && target->element->is_gradient && !needs_result)
        op = IR_ACCUMULATE;
    return place_atomic(l, target, op, expected, operand);
}

bool atomic_is_update(const place *target, operator_id op)
{
    return (place_is_shared(target) || place_is_in_tile(target)) && type_is_numeric(target->type) &&
           instruction_for(op) != IR_NONE;
}

void atomic_update(lowering *l, const place *target, operator_id op, const value *operand)
{
    check_element_type(l, syntax_operators[op].symbol, instruction_for(op), target->type);
    if (target->type->kind != TYPE_SCALAR && value_is_scalar(operand) && op != OPERATOR_ADD &&
        op != OPERATOR_SUB)
        operand = value_fill(l, target->type, operand);
    apply(l, target, instruction_for(op), NULL, operand, false);
}

const value *atomic_call(lowering *l, ir_op op, const call *made)
{
    static const char *const indices[] = {"i", "i j", "i j k", "i j k l"};
    uint32_t operands = op == IR_ATOMIC_CAS ? 2 : 1;
    uint32_t given = made->count > 1 + operands ? made->count - 1 - operands : 1;
    given = given < AJ_MAX_DIMS ? given : AJ_MAX_DIMS;
    const char *names = arena_printf(l->memory, "arr %s %s", indices[given - 1],
                                     op == IR_ATOMIC_CAS ? "compare value" : "value");
    const value *sorted[1 + AJ_MAX_DIMS + 2];
    call_sort_arguments(l, made, names, 1 + given + operands, sorted);

    const value *array = type_is_indexed(sorted[0]->type) && sorted[0]->kind == VALUE_STRUCT
                             ? sorted[0]->items[0]
                             : sorted[0];
    if (array->kind != VALUE_ARRAY)
        lower_error(l, "'%s' needs an array first, not %s", made->name, value_describe(l, array));
    if (array->type->ndim != given)
        lower_error(l, "'%s' needs an index for each of this array's %u dimensions, but gets %u",
                    made->name, array->type->ndim, given);
    for (uint32_t axis = 0; axis < given; axis++)
        value_expect_integer(l, sorted[1 + axis], "an index");
    check_element_type(l, made->name, op, array->type->element);

    place target = place_subscript(l, place_of_value(sorted[0], NULL), sorted + 1, given);
    const value *expected = op == IR_ATOMIC_CAS ? sorted[1 + given] : NULL;
    return apply(l, &target, op, expected, sorted[given + operands], true);
}
