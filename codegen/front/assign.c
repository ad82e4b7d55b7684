/* Declarations and assignments. */
#include <string.h>

#include "codegen/front/atomic.h"
#include "codegen/front/call.h"
#include "codegen/front/expression.h"
#include "codegen/front/habits.h"
#include "codegen/front/operator.h"
#include "codegen/front/scope.h"
#include "codegen/front/statement.h"
#include "codegen/front/tile.h"

static void bind_name(lowering *l, const node *name, const value *given, binding_mode mode)
{
    const binding *visible = scope_find(l, name->text);
    if (mode == BIND_LOOP && visible && visible->is_block_scoped)
        mode = BIND_VAR;
    if (mode == BIND_LOOP && visible && visible->place.type != given->type) {
        scope_make_variable(l, name->text, given);
    } else if (mode == BIND_LOOP || mode == BIND_ASSIGN) {
        scope_assign(l, name->text, given);
    } else if (mode == BIND_VAR || given->kind == VALUE_NOTHING) {
        scope_declare_variable(l, name->text, given);
    } else {
        value_name(l, given, name->text);
        scope_declare(l, name->text, place_of_value(given, name->text));
    }
}

static void unpack(lowering *l, const node *targets, const value *given, binding_mode mode)
{
    value_list parts = value_spread(l, given);
    if (parts.count != targets->items.count)
        lower_error(l, "%s has %u parts, but is unpacked into %u", value_describe(l, given),
                    parts.count, targets->items.count);
    for (uint32_t i = 0; i < parts.count; i++)
        assign_targets(l, targets->items.items[i], parts.items[i], mode);
}

void assign_targets(lowering *l, const node *target, const value *given, binding_mode mode)
{
    const source_loc *statement = l->fn->loc;
    if (target->kind == NODE_TUPLE) {
        unpack(l, target, given, mode);
    } else if (target->kind != NODE_NAME || target->is_builtin) {
        place where = lower_place(l, target);
        l->fn->loc = statement;
        if (where.kind == PLACE_VALUE && value_is_tile(where.value) && target->kind == NODE_INDEX)
            tile_fill(l, where.value, given);
        else
            place_write(l, &where, given);
    } else if (target->is_quoted || strcmp(target->text, "_") != 0) {
        bind_name(l, target, given, mode);
    }
}

static const value *lower_right_side(lowering *l, const node *statement)
{
    const node *targets = statement->left;
    ir_value start = l->fn->insts.count;
    if (statement->right->kind == NODE_CALL && targets->kind == NODE_TUPLE)
        return tile_take(l, lower_call(l, statement->right, targets->items.count), start);
    return tile_take(l, lower_expression(l, statement->right), start);
}

static void lower_declaration(lowering *l, const node *statement)
{
    const type *declared = statement->condition ? lower_type(l, statement->condition) : NULL;
    const value *given = statement->right ? lower_right_side(l, statement) : NULL;
    lowering_at(l, &statement->left->loc);
    if (!given)
        given = value_zero(l, declared);
    else if (declared)
        given = value_convert(l, given, declared, "this variable");
    assign_targets(l, statement->left, given, statement->kind == NODE_LET ? BIND_LET : BIND_VAR);
}

static void lower_update(lowering *l, const node *statement)
{
    place target = lower_place(l, statement->left);
    bool is_atomic = atomic_is_update(&target, statement->op);
    const value *before = is_atomic ? NULL : place_read(l, &target);
    const value *operand = lower_expression(l, statement->right);
    lowering_at(l, &statement->loc);

    /* A scalar applies to each component of a slice. */
    if (target.part.picks && target.type->kind != TYPE_SCALAR && value_is_scalar(operand) &&
        (statement->op == OPERATOR_ADD || statement->op == OPERATOR_SUB))
        operand = value_fill(l, target.type, operand);
    if (value_is_tile(before))
        tile_update(l, before, statement->op, operand);
    else if (is_atomic)
        atomic_update(l, &target, statement->op, operand);
    else
        place_write(l, &target, operator_apply(l, statement->op, before, operand));
}

void lower_assignment(lowering *l, const node *statement)
{
    if (statement->kind == NODE_UPDATE) {
        lower_update(l, statement);
    } else if (statement->kind == NODE_ASSIGN) {
        const value *given = lower_right_side(l, statement);
        refuse_misspelt_target(l, statement->left, given);
        lowering_at(l, &statement->loc);
        assign_targets(l, statement->left, given, BIND_ASSIGN);
    } else {
        lower_declaration(l, statement);
    }
}
