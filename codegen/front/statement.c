#include "codegen/front/statement.h"

#include "codegen/front/expression.h"
#include "codegen/front/guards.h"
#include "codegen/front/operator.h"
#include "codegen/front/print.h"
#include "codegen/front/query_loop.h"
#include "codegen/front/range.h"
#include "codegen/front/scope.h"
#include "codegen/front/snippet/snippet.h"
#include "codegen/front/tile.h"

/* ---------------------------------------------------------------------------------------- exits */

static void raise_flag(lowering *l, exit_flag *flag)
{
    if (!flag->local) {
        flag->local = ir_local(l->fn, IR_BOOL, 1);
        hoist_local(l, flag->local, flag->cleared);
    }
    ir_set(l->fn, flag->local, ir_int(l->fn, IR_BOOL, true));
}

ir_value flag_is_clear(lowering *l, const exit_flag *flag)
{
    if (!flag->local)
        return ir_int(l->fn, IR_BOOL, true);
    return ir_unary(l->fn, IR_NOT, ir_get(l->fn, flag->local));
}

static flow lower_jump(lowering *l, const node *statement)
{
    loop_exits *loop = l->frame->loop;
    bool breaks = statement->kind == NODE_BREAK;
    if (!loop)
        lower_error(l, "'%s' must be inside a loop", breaks ? "break" : "continue");
    raise_flag(l, &loop->skip);
    if (breaks)
        raise_flag(l, &loop->stop);
    return breaks ? FLOW_BREAK : FLOW_CONTINUE;
}

static const value *lower_returned_value(lowering *l, const node *statement)
{
    const frame *f = l->frame;
    const value *given = statement->left ? lower_expression(l, statement->left) : &value_nothing;
    lowering_at(l, &statement->loc);
    bool is_empty = given->kind == VALUE_NOTHING;
    if (!is_empty && f->function->kind != DECLARATION_FUNC)
        lower_error(l, f->function->kind == DECLARATION_KERNEL
                           ? "a kernel returns nothing; write the result to an array"
                           : "a grad func returns nothing; add to adjoint[...] instead");
    if (is_empty ? f->result_type || (f->result && f->result->kind != VALUE_NOTHING)
                 : f->result && f->result->kind == VALUE_NOTHING)
        lower_error(l, "'%s' must return a value from every return, or from none",
                    f->function->name);
    return f->result_type ? value_convert(l, given, f->result_type, "this function's result")
                          : given;
}

static void defer_literal(lowering *l, const value *literal)
{
    literal_return deferred = {literal, {.cleared = l->frame->entry}};
    raise_flag(l, &deferred.taken);
    PUSH(l->memory, &l->frame->literal_returns, deferred);
}

/* `typed` is what the other returns gave, or NULL if there are none. */
static const value *merge_literal_returns(lowering *l, const value *typed)
{
    const frame *f = l->frame;
    value_list literals = {0};
    for (uint32_t i = 0; i < f->literal_returns.count; i++)
        PUSH(l->memory, &literals, f->literal_returns.items[i].literal);
    const type *common =
        typed ? value_data_type(l, typed) : operator_common_type(l, literals.items, literals.count);
    const value *result = typed;
    for (uint32_t i = 0; i < literals.count; i++) {
        const value *literal =
            value_convert(l, literals.items[i], common, "this function's result");
        if (!typed && value_can_be_float(literals.items[i]))
            literal = value_adaptable(l, literal, value_precise(l, literals.items[i]));
        ir_value taken = ir_get(l->fn, f->literal_returns.items[i].taken.local);
        result = result ? operator_select(l, taken, literal, result) : literal;
    }
    return result;
}

static flow leave_function(lowering *l, const value *given)
{
    frame *f = l->frame;
    bool always_runs = !f->result && l->fn->region == f->entry.region;
    if (f->results)
        slot_write(l, f->results, given, "this function's result");
    else if (!always_runs && value_is_literal(given))
        defer_literal(l, given);
    else if (!always_runs && given->kind != VALUE_NOTHING)
        f->results = slot_new(l, given, (slot_traits){.home = f->entry});
    if (!f->result)
        f->result = given;
    if (always_runs)
        return FLOW_RETURN;

    raise_flag(l, &f->returned);
    for (loop_exits *loop = f->loop; loop; loop = loop->outer) {
        raise_flag(l, &loop->skip);
        raise_flag(l, &loop->stop);
    }
    return FLOW_RETURN;
}

/* ---------------------------------------------------------------------------------------- loops */

void enter_loop(lowering *l, loop_exits *loop)
{
    anchor here = anchor_here(l);
    *loop = (loop_exits){{.cleared = here}, {.cleared = here}, l->frame->loop};
    l->frame->loop = loop;
}

flow leave_loop(lowering *l, ir_value go_on, flow body)
{
    const loop_exits *loop = l->frame->loop;
    ir_end_while(l->fn, ir_binary(l->fn, IR_AND, go_on, flag_is_clear(l, &loop->stop)));
    l->frame->loop = loop->outer;
    return FLOW_NEXT | (body & FLOW_RETURN);
}

static flow lower_while(lowering *l, const node *statement)
{
    if (is_while_over_runs(l, statement))
        return lower_while_over_runs(l, statement);
    loop_exits loop;
    ir_loop(l->fn, 0);
    enter_loop(l, &loop);
    const value *condition = lower_condition(l, statement->condition);
    ir_value go_on = value_truth(l, condition);
    bool is_endless = condition->kind == VALUE_BOOL && condition->integer;
    if (!is_endless)
        ir_if(l->fn, go_on);
    flow body = lower_block(l, statement->right);
    if (!is_endless)
        ir_end(l->fn);
    flow after = leave_loop(l, go_on, body);
    return is_endless && !(body & FLOW_BREAK) ? after & ~(flow)FLOW_NEXT : after;
}

flow lower_trip(lowering *l, const node *statement, const value *item, binding_mode mode)
{
    uint32_t opened = scope_open(l);
    lowering_at(l, &statement->left->loc);
    assign_targets(l, statement->left, item, mode);
    flow body = lower_block(l, statement->right);
    scope_close(l, opened);
    return body;
}

static flow lower_counted_loop(lowering *l, const node *statement, const value *range)
{
    loop_exits loop;
    ir_value trip = ir_loop(l->fn, range->items[RANGE_TRIPS]->scalars[0]);
    enter_loop(l, &loop);
    flow body = lower_trip(l, statement, range_at(l, range, trip), BIND_LOOP);
    return leave_loop(l, ir_int(l->fn, IR_BOOL, true), body);
}

static value_list unrolled_items(lowering *l, const value *over)
{
    if (over->kind != VALUE_RANGE)
        return value_spread(l, over);
    const char *subject = "the range of a static for";
    const value *trips = over->items[RANGE_TRIPS];
    int64_t count = value_expect_constant(l, trips, subject);
    lowering_spend(l, count > 0 ? (uint64_t)count : 0);
    wide_int first = value_expect_constant(l, over->items[RANGE_FIRST], subject);
    wide_int step = value_expect_constant(l, over->items[RANGE_STEP], subject);
    value_list items = {0};
    for (int64_t i = 0; i < count; i++)
        PUSH(l->memory, &items, value_integer(l, first + i * step));
    return items;
}

static flow lower_unrolled_loop(lowering *l, const node *statement, const value *over)
{
    value_list items = unrolled_items(l, over);
    loop_exits loop;
    enter_loop(l, &loop);
    flow seen = 0;
    bool reaches_end = true;
    for (uint32_t i = 0; i < items.count && reaches_end; i++) {
        bool is_guarded = loop.stop.local != 0;
        if (is_guarded)
            ir_if(l->fn, flag_is_clear(l, &loop.stop));
        loop.skip = (exit_flag){.cleared = anchor_here(l)};
        flow trip =
            lower_trip(l, statement, items.items[i], statement->is_static ? BIND_LET : BIND_VAR);
        if (is_guarded)
            ir_end(l->fn);
        seen |= trip;
        reaches_end = trip & (FLOW_NEXT | FLOW_CONTINUE);
    }
    l->frame->loop = loop.outer;
    return (reaches_end || (seen & FLOW_BREAK) ? FLOW_NEXT : 0) | (seen & FLOW_RETURN);
}

static flow lower_for(lowering *l, const node *statement)
{
    if (tile_is_parallel_for(l, statement)) {
        tile_lower_parallel_for(l, statement);
        return FLOW_NEXT;
    }
    const value *over = lower_expression(l, statement->condition);
    lowering_at(l, &statement->condition->loc);
    if (over->kind == VALUE_RANGE && !statement->is_static)
        return lower_counted_loop(l, statement, over);
    if (!statement->is_static && is_query(l, over))
        return lower_for_over_query(l, statement, over);
    if (over->kind != VALUE_RANGE && over->kind != VALUE_TUPLE &&
        (over->kind != VALUE_NUMERIC || value_is_scalar(over)))
        lower_error(l,
                    "a loop runs over a range, such as 0..n, a query, a tuple or a vector, not %s",
                    value_describe(l, over));
    return lower_unrolled_loop(l, statement, over);
}

/* ----------------------------------------------------------------------------------- the others */

static bool lower_static_condition(lowering *l, const node *condition)
{
    wide_int truth = 0;
    if (!value_is_constant(l, lower_condition(l, condition), &truth))
        lower_error(l, "a static condition must be known when the kernel is compiled");
    return truth != 0;
}

/* What happens after a statement. */
typedef struct {
    flow all;
    flow unguarded;   /* the part of it that the statements after it still have to allow for */
    bool leaves_open; /* they go into the `else` of an `if` whose first branch always exits */
} outcome;

static outcome plain_outcome(flow all)
{
    return (outcome){all, all, false};
}

static flow lower_optional_block(lowering *l, const node *block)
{
    return block ? lower_block(l, block) : FLOW_NEXT;
}

static outcome lower_if(lowering *l, const node *statement)
{
    const value *condition = statement->is_static
                                 ? value_bool(l, lower_static_condition(l, statement->condition))
                                 : lower_condition(l, statement->condition);
    if (condition->kind == VALUE_BOOL)
        return plain_outcome(
            lower_optional_block(l, condition->integer ? statement->left : statement->right));

    lowering_at(l, &statement->loc);
    ir_if(l->fn, condition->scalars[0]);
    flow taken = lower_block(l, statement->left);
    ir_else(l->fn);
    flow otherwise = lower_optional_block(l, statement->right);
    if (!(taken & FLOW_NEXT))
        return (outcome){taken | otherwise, otherwise, true};
    ir_end(l->fn);
    return plain_outcome(taken | otherwise);
}

static void lower_assert(lowering *l, const node *statement)
{
    ir_value holds = 0;
    if (!statement->is_static)
        holds = value_truth(l, lower_expression(l, statement->condition));
    else if (statement->condition && lower_static_condition(l, statement->condition))
        return;

    value_list parts = lower_items(l, &statement->items);
    lowering_at(l, &statement->loc);
    const char *message = parts.count ? print_constants(l, &parts) : "an assertion failed";
    if (statement->is_static)
        lower_error(l, "%s", message);
    ir_assert(l->fn, holds, message);
}

/* An operation whose result is dropped would silently do nothing, and is nearly always a slip. */
static void lower_for_effect(lowering *l, const node *expression)
{
    if (lower_expression(l, expression)->kind == VALUE_NOTHING)
        return;
    lowering_at(l, &expression->loc);
    if (expression->kind == NODE_OPERATOR)
        lower_error(
            l, "this result is not used; to continue the line above, end that with the operator");
    if (expression->kind == NODE_COMPARISON)
        lower_error(l, "this comparison is not used; to assign, write '='");
}

static outcome lower_statement(lowering *l, const node *statement)
{
    lowering_at(l, &statement->loc);
    switch (statement->kind) {
    case NODE_IF:
        return lower_if(l, statement);
    case NODE_BLOCK:
        return plain_outcome(lower_block(l, statement));
    case NODE_WHILE:
        return plain_outcome(lower_while(l, statement));
    case NODE_FOR:
        return plain_outcome(lower_for(l, statement));
    case NODE_BREAK:
    case NODE_CONTINUE:
        return plain_outcome(lower_jump(l, statement));
    case NODE_RETURN:
        return plain_outcome(leave_function(l, lower_returned_value(l, statement)));
    case NODE_NATIVE:
        return plain_outcome(leave_function(l, snippet_call(l, statement->text)));
    case NODE_ASSERT:
        lower_assert(l, statement);
        break;
    case NODE_EVALUATE:
        lower_for_effect(l, statement->left);
        break;
    default:
        lower_assignment(l, statement);
        break;
    }
    return plain_outcome(FLOW_NEXT);
}

flow lower_block(lowering *l, const node *block)
{
    lowering_descend(l);
    uint32_t opened = scope_open(l);
    guards run = guards_begin(l);
    flow total = FLOW_NEXT;
    for (uint32_t i = 0; i < block->items.count && (total & FLOW_NEXT); i++) {
        outcome after = lower_statement(l, block->items.items[i]);
        total = (total & ~(flow)FLOW_NEXT) | after.all;
        run.open += after.leaves_open;
        if ((total & FLOW_NEXT) && i + 1 < block->items.count)
            guards_continue(l, &run, after.unguarded != FLOW_NEXT);
    }
    guards_end(l, &run);
    scope_close(l, opened);
    lowering_ascend(l);
    return total;
}

const value *lower_body(lowering *l)
{
    frame *f = l->frame;
    flow body = lower_block(l, f->function->body);
    lowering_at(l, &f->function->loc);
    if ((body & FLOW_NEXT) && f->returned.local && f->result->kind != VALUE_NOTHING)
        ir_assert(l->fn, ir_get(l->fn, f->returned.local),
                  arena_printf(l->memory, "'%s' reached its end without returning a value",
                               f->function->name));
    if (f->result_type && !f->result)
        lower_error(l, "'%s' must return %s, but has no return", f->function->name,
                    f->result_type->name);
    if (f->literal_returns.count)
        return merge_literal_returns(l, f->results ? slot_read(l, f->results) : NULL);
    if (f->results)
        return slot_read(l, f->results);
    return f->result ? f->result : &value_nothing;
}
