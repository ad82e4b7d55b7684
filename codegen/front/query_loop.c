/* Any query can be stepped by iter_next(), which makes its whole state a carry of the loop. One
 * whose items come in runs also has three private functions, and becomes two counted loops:
 *
 *     for run in _query_runs(query) {
 *         for slot in _query_slots(query, query as it was at the start, run) {
 *             index = _query_take(query, slot)
 *             ...
 *
 * No trip then waits for the one before, and the adjoint of a sum needs no checkpoints. The
 * functions keep the query up to date, in case it is used after a `break`. */
#include "codegen/front/query_loop.h"

#include <string.h>

#include "codegen/front/call.h"
#include "codegen/front/expression.h"
#include "codegen/front/range.h"
#include "codegen/front/scope.h"

#define ARGUMENTS(...) (const argument[]){__VA_ARGS__}, COUNT_OF(((const argument[]){__VA_ARGS__}))

static argument changed(lowering *l, const place *variable)
{
    return (argument){place_read(l, variable), NULL, variable};
}

static bool library_takes(lowering *l, const char *name, const argument *given, uint32_t count)
{
    candidate unused;
    return overload_choose(l, library_find(name), DECLARATION_FUNC, &(call){name, given, count, 0},
                           &unused);
}

static const value *call_library(lowering *l, const char *name, const argument *given,
                                 uint32_t count)
{
    overloads function = {.name = name, .library = library_find(name)};
    return call_function(l, &function, &(call){name, given, count, 0});
}

bool is_query(lowering *l, const value *over)
{
    const value *index = value_zero(l, intern_scalar(IR_I32));
    return library_takes(l, "iter_next", ARGUMENTS({.value = over}, {.value = index}));
}

static bool comes_in_runs(lowering *l, const value *query)
{
    return library_takes(l, "_query_runs", ARGUMENTS({.value = query}));
}

static flow lower_body_for(lowering *l, const node *statement, const value *index)
{
    if (statement->kind == NODE_FOR)
        return lower_trip(l, statement, index, BIND_LOOP);
    assign_targets(l, statement->condition->items.items[1], index, BIND_ASSIGN);
    return lower_block(l, statement->right);
}

static const value *begin_counted_loop(lowering *l, const value *range)
{
    return range_at(l, range, ir_loop(l->fn, range->items[RANGE_TRIPS]->scalars[0]));
}

static flow lower_runs(lowering *l, const node *statement, const place *query)
{
    argument at_start = {.value = place_read(l, query)};
    const value *run = begin_counted_loop(l, call_library(l, "_query_runs", &at_start, 1));
    anchor in_run = anchor_here(l);
    const value *slots =
        call_library(l, "_query_slots", ARGUMENTS(changed(l, query), at_start, {.value = run}));
    const value *slot_number = begin_counted_loop(l, slots);

    loop_exits loop;
    enter_loop(l, &loop);
    loop.stop.cleared = in_run;
    const value *index =
        call_library(l, "_query_take", ARGUMENTS(changed(l, query), {.value = slot_number}));
    flow after = leave_loop(l, ir_int(l->fn, IR_BOOL, true), lower_body_for(l, statement, index));
    ir_end_while(l->fn, flag_is_clear(l, &loop.stop));
    return after;
}

static place new_variable(lowering *l, const value *first, const char *name)
{
    return place_of_slot(slot_new(l, first, (slot_traits){.name = name, .home = anchor_here(l)}),
                         name);
}

flow lower_for_over_query(lowering *l, const node *statement, const value *query)
{
    place copy = new_variable(l, query, "query");
    if (comes_in_runs(l, query))
        return lower_runs(l, statement, &copy);

    place index = new_variable(l, value_integer(l, 0), "index");
    loop_exits loop;
    ir_loop(l->fn, 0);
    enter_loop(l, &loop);
    ir_value go_on = value_truth(
        l, call_library(l, "iter_next", ARGUMENTS(changed(l, &copy), changed(l, &index))));
    ir_if(l->fn, go_on);
    flow body = lower_body_for(l, statement, place_read(l, &index));
    ir_end(l->fn);
    return leave_loop(l, go_on, body);
}

/* ------------------------------------------------------------------------------------- while */

/* A tree too deep to walk is taken to mention it. */
static bool mentions(const node *tree, const char *name, unsigned depth)
{
    if (!tree)
        return false;
    if (depth > IR_MAX_DEPTH || (tree->kind == NODE_NAME && strcmp(tree->text, name) == 0))
        return true;
    for (uint32_t i = 0; i < tree->items.count; i++) {
        if (mentions(tree->items.items[i], name, depth + 1))
            return true;
    }
    return mentions(tree->condition, name, depth + 1) || mentions(tree->left, name, depth + 1) ||
           mentions(tree->right, name, depth + 1);
}

static const place *variable_named(const lowering *l, const node *name)
{
    const binding *found =
        name->kind == NODE_NAME && !name->is_builtin ? scope_find(l, name->text) : NULL;
    return found && found->place.kind == PLACE_SLOT ? &found->place : NULL;
}

/* Another parameter might stand for the same variable. */
static bool is_inout_parameter(const lowering *l, const char *name)
{
    const declaration *function = l->frame->function;
    for (uint32_t i = 0; i < function->params.count; i++) {
        if (function->params.items[i].is_inout && strcmp(function->params.items[i].name, name) == 0)
            return true;
    }
    return false;
}

static bool is_step_function(lowering *l, const node *callee)
{
    if (callee->kind != NODE_NAME ||
        (strcmp(callee->text, "iter_next") != 0 && !strstr(callee->text, "_query_next")))
        return false;
    return callee->is_builtin ||
           (!scope_find(l, callee->text) && !table_get(&l->declarations->by_name, callee->text));
}

bool is_while_over_runs(lowering *l, const node *statement)
{
    const node *step = statement->condition;
    if (step->kind != NODE_CALL || step->items.count != 2 || !is_step_function(l, step->left))
        return false;
    const node *name = step->items.items[0];
    const place *query = variable_named(l, name);
    const place *index = variable_named(l, step->items.items[1]);
    if (!query || !index || index->type != intern_scalar(IR_I32))
        return false;
    const argument given[] = {changed(l, query), changed(l, index)};
    return comes_in_runs(l, given[0].value) && library_takes(l, step->left->text, given, 2) &&
           !is_inout_parameter(l, name->text) && !mentions(statement->right, name->text, 0);
}

flow lower_while_over_runs(lowering *l, const node *statement)
{
    return lower_runs(l, statement, variable_named(l, statement->condition->items.items[0]));
}
