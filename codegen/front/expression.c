#include "codegen/front/expression.h"

#include <math.h>
#include <string.h>

#include "codegen/front/call.h"
#include "codegen/front/construct.h"
#include "codegen/front/operator.h"
#include "codegen/front/overflow.h"
#include "codegen/front/pattern.h"
#include "codegen/front/range.h"
#include "codegen/front/rule.h"
#include "codegen/front/scope.h"
#include "codegen/front/tile.h"

enum {
    DEEPEST_HARMLESS = 4 /* past this, skipping an expression is worth a branch */
};

value_list lower_items(lowering *l, const node_list *items)
{
    value_list values = {0};
    for (uint32_t i = 0; i < items->count; i++) {
        const node *item = items->items[i];
        const value *given = lower_expression(l, item->kind == NODE_SPREAD ? item->left : item);
        if (item->kind != NODE_SPREAD) {
            PUSH(l->memory, &values, given);
            continue;
        }
        value_list parts = value_spread(l, given);
        for (uint32_t k = 0; k < parts.count; k++)
            PUSH(l->memory, &values, parts.items[k]);
    }
    return values;
}

/* Values as a type: a tuple of types is a tuple type. NULL if it is none. */
static const type *denoted_type(lowering *l, const value *v)
{
    if (v->kind != VALUE_TUPLE)
        return v->kind == VALUE_TYPE ? v->type : NULL;
    type_field *fields = NEW_ARRAY(l->memory, type_field, v->count);
    for (uint32_t i = 0; i < v->count; i++) {
        fields[i].type = denoted_type(l, v->items[i]);
        if (!fields[i].type)
            return NULL;
    }
    return intern_record(l->fn->loc, NULL, fields, v->count);
}

const type *lower_type(lowering *l, const node *expression)
{
    lowering_at(l, &expression->loc);
    const value *given = expression->kind == NODE_NAME ? scope_resolve_callee(l, expression)
                                                       : lower_expression(l, expression);
    const type *denoted = denoted_type(l, given);
    return denoted ? denoted : value_expect_type(l, given, "this");
}

static const value *as_condition(lowering *l, const value *given)
{
    if (value_is_literal(given))
        return value_bool(l, given->kind == VALUE_REAL ? given->real != 0 : given->integer != 0);
    return value_scalar(l, value_truth(l, given));
}

const value *lower_condition(lowering *l, const node *expression)
{
    return as_condition(l, lower_expression(l, expression));
}

/* Whether it can be evaluated when it is not needed: it is short, and cannot fault or write. */
static bool is_harmless(const node *e, unsigned depth)
{
    if (!e || depth > DEEPEST_HARMLESS)
        return !e;
    switch (e->kind) {
    case NODE_INTEGER:
    case NODE_REAL:
    case NODE_BOOL:
    case NODE_NAME:
        return true;
    case NODE_COMPARISON:
        return e->items.count == 1 && is_harmless(e->left, depth + 1) &&
               is_harmless(e->items.items[0]->right, depth + 1);
    case NODE_OPERATOR:
        if (e->op != OPERATOR_ADD && e->op != OPERATOR_SUB && e->op != OPERATOR_NEG)
            return false;
        return is_harmless(e->left, depth + 1) && is_harmless(e->right, depth + 1);
    case NODE_FIELD:
    case NODE_NOT:
    case NODE_AND:
    case NODE_OR:
        return is_harmless(e->left, depth + 1) && is_harmless(e->right, depth + 1);
    default:
        return false;
    }
}

static const value *lower_logic(lowering *l, const node *e)
{
    ir_func *fn = l->fn;
    bool is_and = e->kind == NODE_AND;
    const value *left = lower_condition(l, e->left);
    if (left->kind == VALUE_BOOL)
        return (left->integer != 0) == is_and ? lower_condition(l, e->right) : left;

    ir_value first = left->scalars[0];
    if (is_harmless(e->right, 0)) {
        ir_value second = value_truth(l, lower_expression(l, e->right));
        return value_scalar(l, ir_binary(fn, is_and ? IR_AND : IR_OR, first, second));
    }
    ir_value result = ir_variable(fn, first);
    ir_if(fn, is_and ? first : ir_unary(fn, IR_NOT, first));
    ir_set(fn, result, value_truth(l, lower_expression(l, e->right)));
    ir_end(fn);
    return value_scalar(l, ir_get(fn, result));
}

static const value *lower_not(lowering *l, const node *e)
{
    const value *operand = lower_condition(l, e->left);
    if (operand->kind == VALUE_BOOL)
        return value_bool(l, !operand->integer);
    return value_scalar(l, ir_unary(l->fn, IR_NOT, operand->scalars[0]));
}

/* The links of `a < b < c` from number `first` on, where `left` is the operand before it. */
static const value *lower_comparisons(lowering *l, const node *e, uint32_t first, const value *left)
{
    const node *link = e->items.items[first];
    const value *right = lower_expression(l, link->right);
    lowering_at(l, &link->loc);
    const value *holds = operator_compare(l, link->op, left, right);
    if (first + 1 == e->items.count || (holds->kind == VALUE_BOOL && !holds->integer))
        return holds;

    lowering_descend(l);
    if (holds->kind == VALUE_BOOL) {
        holds = lower_comparisons(l, e, first + 1, right);
    } else if (first + 2 == e->items.count && is_harmless(e->items.items[first + 1]->right, 0)) {
        holds =
            operator_native(l, OPERATOR_BIT_AND, holds, lower_comparisons(l, e, first + 1, right));
    } else {
        ir_value result = ir_variable(l->fn, holds->scalars[0]);
        ir_if(l->fn, holds->scalars[0]);
        ir_set(l->fn, result, value_truth(l, lower_comparisons(l, e, first + 1, right)));
        ir_end(l->fn);
        holds = value_scalar(l, ir_get(l->fn, result));
    }
    lowering_ascend(l);
    return holds;
}

/* One side of a conditional. */
typedef struct {
    place where;
    slot *precise; /* of an adaptable scalar that must leave its branch */
} side;

/* A literal needs no slot, and so waits for the other side's type. */
static side lower_side(lowering *l, const node *e, bool branches, anchor before)
{
    if (!branches)
        return (side){.where = lower_place(l, e)};
    const value *given = lower_expression(l, e);
    if (value_is_literal(given))
        return (side){.where = place_of_value(given, NULL)};
    slot_traits traits = {.home = before};
    side made = {.where = place_of_slot(slot_new(l, given, traits), NULL)};
    if (given->precise)
        made.precise = slot_new(l, value_precise(l, given), traits);
    return made;
}

static const value *read_side(lowering *l, const side *from)
{
    const value *given = place_read(l, &from->where);
    return from->precise ? value_adaptable(l, given, slot_read(l, from->precise)) : given;
}

static const value *lower_conditional(lowering *l, const node *e)
{
    const value *condition = lower_condition(l, e->condition);
    if (condition->kind == VALUE_BOOL)
        return lower_expression(l, condition->integer ? e->left : e->right);

    anchor before = anchor_here(l);
    bool branches = !is_harmless(e->left, 0) || !is_harmless(e->right, 0);
    if (branches)
        ir_if(l->fn, condition->scalars[0]);
    side chosen = lower_side(l, e->left, branches, before);
    if (branches)
        ir_else(l->fn);
    side other = lower_side(l, e->right, branches, before);
    if (branches)
        ir_end(l->fn);

    lowering_at(l, &e->loc);
    const value *if_true = read_side(l, &chosen);
    return operator_select(l, condition->scalars[0], if_true, read_side(l, &other));
}

static const value *lower_operator(lowering *l, const node *e)
{
    const value *left = lower_expression(l, e->left);
    const value *right = e->right ? lower_expression(l, e->right) : NULL;
    lowering_at(l, &e->loc);
    if (e->kind == NODE_RANGE)
        return range_new(l, left, right, value_integer(l, 1));
    return operator_apply(l, e->op, left, right);
}

static const value *lower_slice(lowering *l, const node *e)
{
    const node *bounds[SLICE_ITEMS] = {e->left, e->right, e->condition};
    const value **items = NEW_ARRAY(l->memory, const value *, SLICE_ITEMS);
    for (unsigned i = 0; i < SLICE_ITEMS; i++)
        items[i] = bounds[i] ? lower_expression(l, bounds[i]) : NULL;
    return value_new(l, (value){.kind = VALUE_SLICE, .items = items, .count = SLICE_ITEMS});
}

static const value *lower_tuple(lowering *l, const node *e)
{
    value_list items = lower_items(l, &e->items);
    return value_tuple(l, items.items, items.count);
}

static const value *lower_unplaced(lowering *l, const node *e)
{
    switch (e->kind) {
    case NODE_INTEGER:
        return value_integer(l, e->integer);
    case NODE_REAL:
        if (isinf(e->real))
            overflow_note(l, IR_F64);
        return value_real(l, e->real);
    case NODE_BOOL:
        return value_bool(l, e->integer);
    case NODE_STRING:
        return value_new(l, (value){.kind = VALUE_STRING, .string = e->text});
    case NODE_TUPLE:
        return lower_tuple(l, e);
    case NODE_OPERATOR:
    case NODE_RANGE:
        return lower_operator(l, e);
    case NODE_COMPARISON:
        return lower_comparisons(l, e, 0, lower_expression(l, e->left));
    case NODE_IS:
        return value_bool(l, pattern_test(l, e->right, lower_expression(l, e->left)));
    case NODE_NOT:
        return lower_not(l, e);
    case NODE_AND:
    case NODE_OR:
        return lower_logic(l, e);
    case NODE_CONDITIONAL:
        return lower_conditional(l, e);
    case NODE_CALL:
        return lower_call(l, e, 0);
    case NODE_SLICE:
        return lower_slice(l, e);
    default:
        return value_type(l, construct_written_type(l, e));
    }
}

/* `a.shape[k]` is 0 on the axes that an array lacks, so that one function can serve every rank. */
static bool is_absent_extent(lowering *l, const node *e, const place *base,
                             const value_list *subscripts)
{
    wide_int axis = 0;
    return e->left->kind == NODE_FIELD && strcmp(e->left->text, "shape") == 0 &&
           base->kind == PLACE_VALUE && base->value->kind == VALUE_TUPLE && base->value->count &&
           base->value->items[0]->kind == VALUE_NUMERIC && subscripts->count == 1 &&
           value_is_constant(l, subscripts->items[0], &axis) && axis >= base->value->count &&
           axis < AJ_MAX_DIMS;
}

static place lower_index(lowering *l, const node *e)
{
    if (rule_is_adjoint(l, e))
        return rule_adjoint_place(l, e);
    place base = lower_place(l, e->left);
    value_list subscripts = lower_items(l, &e->items);
    if (subscripts.count == 1 && subscripts.items[0]->kind == VALUE_TUPLE)
        subscripts = value_spread(l, subscripts.items[0]);
    lowering_at(l, &e->loc);
    if (is_absent_extent(l, e, &base, &subscripts))
        return place_of_value(value_zero(l, intern_scalar(IR_I32)), NULL);
    return place_subscript(l, base, subscripts.items, subscripts.count);
}

static place lower_field(lowering *l, const node *e)
{
    place base = lower_place(l, e->left);
    lowering_at(l, &e->loc);
    return place_field(l, base, e->text);
}

static bool names_a_place(const node *e)
{
    return e->kind == NODE_NAME || e->kind == NODE_INDEX || e->kind == NODE_FIELD;
}

place lower_place(lowering *l, const node *expression)
{
    if (!names_a_place(expression))
        return place_of_value(lower_expression(l, expression), NULL);
    lowering_at(l, &expression->loc);
    if (expression->kind == NODE_NAME)
        return scope_resolve(l, expression);
    lowering_descend(l);
    place result =
        expression->kind == NODE_INDEX ? lower_index(l, expression) : lower_field(l, expression);
    lowering_ascend(l);
    return result;
}

const value *lower_expression(lowering *l, const node *expression)
{
    const value *result = NULL;
    lowering_at(l, &expression->loc);
    lowering_descend(l);
    if (names_a_place(expression)) {
        place where = lower_place(l, expression);
        result = place_read(l, &where);
        if (value_is_tile(result))
            tile_check_view(l, result->view);
    } else {
        result = lower_unplaced(l, expression);
    }
    lowering_ascend(l);
    return result;
}
