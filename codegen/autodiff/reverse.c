/* The backward sweep over instructions, branches and custom rules. */
#include "codegen/autodiff/reverse.h"

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/contests.h"
#include "codegen/autodiff/crossing.h"
#include "codegen/autodiff/extrema.h"
#include "codegen/autodiff/factored.h"
#include "codegen/autodiff/journal.h"
#include "codegen/autodiff/lengths.h"
#include "codegen/autodiff/long_products.h"
#include "codegen/autodiff/partials.h"
#include "codegen/autodiff/refusals.h"
#include "codegen/autodiff/rules.h"
#include "codegen/autodiff/steady_loads.h"
#include "codegen/block/block.h"

/* Adding it changes nothing, not even a zero's sign, so the builder folds the addition. */
static ir_value no_cotangent(ir_func *fn, ir_type type)
{
    return ir_real(fn, type, -0.0);
}

ir_value get_cotangent(reverser *rv, ir_value value)
{
    ir_value sum = is_active(rv->activity, value) ? rv->cotangent[value] : 0;
    if (!sum)
        return no_cotangent(rv->r.to, ir_type_of(rv->r.from, value));
    return rv->used_elsewhere[value] ? ir_get(rv->r.to, sum) : sum;
}

void add_cotangent(reverser *rv, ir_value value, ir_value amount)
{
    if (!is_active(rv->activity, value))
        return;
    ir_value sum = ir_binary(rv->r.to, IR_ADD, get_cotangent(rv, value), amount);
    if (rv->used_elsewhere[value])
        ir_set(rv->r.to, rv->cotangent[value], sum);
    else
        rv->cotangent[value] = sum;
}

void begin_cotangents(reverser *rv, ir_value first, ir_value last)
{
    ir_func *fn = rv->r.to;
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(rv->r.from, v);
        if (inst->op == IR_LOCAL && rv->factoring.keeps[v])
            rv->term_cells[v] = declare_term_cells(fn, inst->type, (uint32_t)inst->bits);
        if (ir_opens_region(inst->op))
            v = ir_end_of(rv->r.from, v);
        else if (!is_active(rv->activity, v))
            continue;
        else if (inst->op == IR_LOCAL)
            rv->cotangent[v] = ir_local(fn, inst->type, (uint32_t)inst->bits);
        else
            rv->cotangent[v] =
                rv->used_elsewhere[v] ? ir_variable(fn, no_cotangent(fn, inst->type)) : 0;
    }
}

/* ------------------------------------------------------------------------------- instructions */

void add_cotangents_at_rest(reverser *rv, ir_value v, ir_value seed)
{
    ir_func *fn = rv->r.to;
    const ir_inst *inst = ir_at(rv->r.from, v);
    components vector = undirected_components(rv->r.from, v);
    for (uint32_t i = 0; i < vector.count; i++) {
        ir_value component = vector.items[i];
        if (!is_active(rv->activity, component))
            continue;
        ir_value length =
            inst->op == IR_ABS ? ir_unary(fn, IR_ABS, rv->r.map[component]) : rv->r.map[v];
        add_cotangent(rv, component, cotangent_at_rest(fn, seed, rv->r.map[component], length));
    }
}

static void reverse_arithmetic(reverser *rv, factored_list *waiting, ir_value v,
                               const ir_inst *mapped)
{
    if (!rv->cotangent[v])
        return;
    const ir_inst *inst = ir_at(rv->r.from, v);
    ir_op op = differentiated_as(inst->op);
    ir_value inputs[] = {mapped->arg[0], mapped->arg[1], mapped->arg[2], rv->r.map[v]};

    bool squares = is_square(inst) && is_active(rv->activity, inst->arg[0]);
    if (squares)
        inputs[0] = ir_binary(rv->r.to, IR_ADD, inputs[0], inputs[0]);

    ir_value seed = get_cotangent(rv, v);
    add_cotangents_at_rest(rv, v, seed);
    for (unsigned i = squares ? 1 : 0; i < ir_operand_count(op); i++) {
        if (is_active(rv->activity, inst->arg[i]) && partial_exists(op, i) &&
            !defer_factored(rv, waiting, v, i, seed))
            add_cotangent(rv, inst->arg[i], partial_apply(rv->r.to, op, i, inputs, seed));
    }
}

/* Of the threads that stored one value in a cell, only the first to get here finds a gradient. */
static ir_value take_gradient(reverser *rv, ir_value store, const ir_inst *mapped, ir_value cell)
{
    ir_func *fn = rv->r.to;
    uint32_t offset = (uint32_t)mapped->bits;
    ir_value zero = ir_real(fn, mapped->type, 0);
    if (!is_contested(rv->activity, store))
        return ir_write(fn, IR_ATOMIC_EXCHANGE, cell, offset, zero);

    ir_inst compared = *mapped;
    compared.arg[1] = rv->r.map[compared_value(rv->r.from, store)];
    ir_value taken = ir_variable(fn, zero);
    ir_if(fn, store_stays(fn, &compared, ACTIVITY_REVERSE));
    ir_set(fn, taken, ir_write(fn, IR_ATOMIC_EXCHANGE, cell, offset, zero));
    ir_end(fn);
    return ir_get(fn, taken);
}

static void reverse_access(reverser *rv, ir_value v, const ir_inst *mapped)
{
    ir_func *fn = rv->r.to;
    ir_value written = ir_at(rv->r.from, v)->arg[1];
    ir_value cell = address_in(fn, IR_ROOT_GRADIENT, mapped->arg[0]);
    uint32_t offset = (uint32_t)mapped->bits;
    switch (mapped->op) {
    case IR_LOAD:
        ir_write(fn, IR_ACCUMULATE, cell, offset, get_cotangent(rv, v));
        break;
    case IR_ACCUMULATE:
    case IR_ATOMIC_ADD:
        add_cotangent(rv, written, ir_load(fn, mapped->type, cell, offset));
        break;
    case IR_ATOMIC_MIN:
    case IR_ATOMIC_MAX:
        add_cotangent(rv, written, winners_share(fn, mapped));
        break;
    default:
        add_cotangent(rv, written, take_gradient(rv, v, mapped, cell));
    }
}

static void reverse_local_access(reverser *rv, ir_value v, ir_value index)
{
    ir_func *fn = rv->r.to;
    const ir_inst *inst = ir_at(rv->r.from, v);
    ir_value cells = rv->cotangent[inst->arg[0]];
    if (inst->op == IR_LOCAL_LOAD && cells < block_loop_around(fn, fn->region)) {
        block_update(fn, IR_ADD, cells, index, get_cotangent(rv, v));
        return;
    }
    if (steady_load_reverse(rv, v, index))
        return;
    ir_value held = ir_local_load(fn, cells, index);
    if (inst->op == IR_LOCAL_LOAD) {
        ir_local_store(fn, cells, index, ir_binary(fn, IR_ADD, held, get_cotangent(rv, v)));
    } else {
        if (!inst->bits)
            ir_local_store(fn, cells, index, ir_real(fn, inst->type, 0));
        add_cotangent(rv, inst->arg[2], held);
    }
}

static void reverse_param(reverser *rv, ir_value v)
{
    ir_func *fn = rv->r.to;
    ir_value number = ir_int(fn, IR_I32, (int64_t)ir_at(rv->r.from, v)->bits);
    ir_value cell = ir_element(fn, find_root(fn, IR_ROOT_PARAM_GRADIENT, IR_NO_ROOT), &number, 0);
    ir_write(fn, IR_ACCUMULATE, cell, 0, ir_cast(fn, IR_F64, get_cotangent(rv, v)));
}

static void reverse_instruction(reverser *rv, factored_list *waiting, ir_value v)
{
    ir_func *fn = rv->r.to;
    ir_inst mapped = rewrite_operands(&rv->r, v);
    ir_value operand = ir_at(rv->r.from, v)->arg[0];
    if (mapped.op == IR_REFUSED) {
        ir_value seeded = ir_binary(fn, IR_NE, get_cotangent(rv, v), ir_real(fn, mapped.type, 0));
        refuse_if(fn, ir_binary(fn, IR_AND, mapped.arg[1], seeded), mapped.text);
    }

    if (ir_is_arithmetic(differentiated_as(mapped.op)))
        reverse_arithmetic(rv, waiting, v, &mapped);
    else if (ir_is_access(mapped.op))
        reverse_access(rv, v, &mapped);
    else if (mapped.op == IR_LOCAL_LOAD || mapped.op == IR_LOCAL_STORE)
        reverse_local_access(rv, v, mapped.arg[1]);
    else if (mapped.op == IR_PRODUCT)
        reverse_product(rv, v);
    else if (mapped.op == IR_PARAM)
        reverse_param(rv, v);
    else if (mapped.op != IR_PHI && mapped.op != IR_CARRY && flows_from(&mapped, 0))
        add_cotangent(rv, operand,
                      ir_cast(fn, ir_type_of(rv->r.from, operand), get_cotangent(rv, v)));
}

/* ------------------------------------------------------------------------------------ regions */

/* Side 0 is the branch that is taken when the condition holds. */
static void reverse_branch(reverser *rv, crossing *terms, ir_value branch, int side)
{
    const ir_func *from = rv->r.from;
    ir_value opener = side == 0 ? branch : ir_at(from, branch)->link;
    ir_value last = ir_at(from, opener)->link;
    if (!rv->reading)
        keep_adjoint_needs(&rv->live, rv->activity, opener + 1, last);
    replay_block(rv, opener + 1, last);
    begin_cotangents(rv, opener + 1, last);

    ir_value after = ir_next(from, branch);
    for (ir_value phi = ir_end_of(from, branch) + 1; phi < after; phi++) {
        if (is_active(rv->activity, phi))
            add_cotangent(rv, ir_at(from, phi)->arg[side], get_cotangent(rv, phi));
    }
    factored_list waiting = enter_side(terms, side);
    sweep_block(rv, &waiting, opener + 1, last);
    leave_side(terms, &waiting);
}

static void reverse_if(reverser *rv, factored_list *waiting, ir_value branch)
{
    crossing *terms = begin_crossing(rv, waiting, branch);
    ir_emit(rv->r.to, rewrite_operands(&rv->r, branch)); /* a call stays one */
    reverse_branch(rv, terms, branch, 0);
    ir_else(rv->r.to);
    reverse_branch(rv, terms, branch, 1);
    ir_end(rv->r.to);
    end_crossing(terms);
}

/* Whether any cotangent that the rule reads is not zero; 0 if it must run regardless. */
static ir_value rule_is_seeded(reverser *rv, ir_value rule)
{
    ir_func *fn = rv->r.to;
    ir_value any = 0;
    for (ir_value v = rule + 1; v < ir_at(rv->r.from, rule)->link; v++) {
        const ir_inst *inst = ir_at(rv->r.from, v);
        if (inst->op != IR_COTANGENT)
            continue;
        ir_value zero = ir_real(fn, inst->type, 0);
        ir_value seeded = ir_binary(fn, IR_NE, get_cotangent(rv, inst->arg[0]), zero);
        any = any ? ir_binary(fn, IR_OR, any, seeded) : seeded;
    }
    return rule_has_effects(rv->r.from, rule) ? 0 : any;
}

static void run_rule(reverser *rv, ir_value rule)
{
    ir_func *fn = rv->r.to;
    ir_value seeded = rule_is_seeded(rv, rule);
    const char *name = ir_at(rv->r.from, rule)->text;
    bool is_opaque = rule_tests_cotangents(fn->memory, rv->r.from, rule);
    for (ir_value v = rule + 1; v < ir_at(rv->r.from, rule)->link; v++) {
        const ir_inst *inst = ir_at(rv->r.from, v);
        ir_inst mapped = rewrite_operands(&rv->r, v);
        bool in_gradient = is_in_gradient(rv->r.from, inst);
        if (is_opaque && mapped.arg[1] && (in_gradient || inst->op == IR_PROPAGATE))
            mapped.arg[1] = mark_opaque(fn, mapped.arg[1], 0, name, OPAQUE_NONLINEAR);
        if (inst->op == IR_RULE)
            v = inst->link;
        else if (inst->op == IR_COTANGENT)
            rv->r.map[v] = get_cotangent(rv, inst->arg[0]);
        else if (inst->op == IR_PROPAGATE)
            add_cotangent(rv, inst->arg[0],
                          seeded ? ir_binary(fn, IR_MASKED, mapped.arg[1], seeded) : mapped.arg[1]);
        else if (inst->op == IR_GRADIENT)
            rv->r.map[v] = address_in(fn, IR_ROOT_GRADIENT, mapped.arg[0]);
        else if (in_gradient && !rv->activity->has_gradient[inst->root])
            rv->r.map[v] = ir_constant(fn, inst->type, 0);
        else if (in_gradient)
            rv->r.map[v] = ir_emit(fn, mapped);
        else
            rewrite_copy(&rv->r, v);
    }
}

static void reverse_loop_in_side(reverser *rv, crossing *terms, ir_value loop)
{
    factored_list waiting = enter_side(terms, 0);
    reverse_loop(rv, &waiting, loop);
    leave_side(terms, &waiting);
}

/* Whether a journal fits may be known only at the launch, which then keeps one of the sides. */
static void reverse_nest(reverser *rv, factored_list *waiting, const journal *j)
{
    ir_func *fn = rv->r.to;
    crossing *terms = begin_crossing(rv, waiting, j->nest);
    ir_if(fn, j->fits);
    restore_snapshots(rv, j->final_arrays);
    rv->reading = j;
    reverse_loop_in_side(rv, terms, j->nest);
    rv->reading = NULL;
    if (!ir_is_constant(fn, j->fits)) {
        ir_else(fn);
        restore_snapshots(rv, rv->snapshots[j->nest]);
        reverse_loop_in_side(rv, terms, j->nest);
    }
    ir_end(fn);
    end_crossing(terms);
}

static void reverse_region(reverser *rv, factored_list *waiting, ir_value opener)
{
    if (!rv->reading && rv->journals[opener]) {
        reverse_nest(rv, waiting, rv->journals[opener]);
        return;
    }
    if (!rv->reading)
        restore_snapshots(rv, rv->snapshots[opener]);

    ir_op op = ir_at(rv->r.from, opener)->op;
    if (op == IR_IF)
        reverse_if(rv, waiting, opener);
    else if (reverses_in_parallel(rv, opener))
        reverse_parallel_loop(rv, opener);
    else if (op == IR_LOOP)
        reverse_loop(rv, waiting, opener);
    else
        run_rule(rv, opener);
}

void sweep_block(reverser *rv, factored_list *waiting, ir_value first, ir_value last)
{
    for (ir_value v = last - 1; v >= first; v--) {
        const ir_inst *inst = ir_at(rv->r.from, v);
        bool ends_region = inst->op == IR_END || inst->op == IR_PHI || inst->op == IR_RESULT;
        if (ends_region)
            v = inst->link;
        bool has_adjoint = rv->activity->has_adjoint[v];
        bool has_undo = rv->reading && journal_at(rv->reading, v)->has_undo;
        if (ends_region && (has_adjoint || has_undo))
            reverse_region(rv, waiting, v);
        if (!ends_region && has_undo)
            journal_undo(rv, v);
        if (!ends_region && has_adjoint) {
            reverse_factored(rv, waiting, first, v);
            reverse_instruction(rv, waiting, v);
        }
    }
}

/* The region whose adjoint passes a cotangent to this operand. A carry's first value counts as
 * used in its loop, whose adjoint may stand in a branch. */
static ir_value region_of_use(const ir_func *fn, const ir_inst *user, int operand)
{
    if (user->op == IR_PHI)
        return operand == 0 ? user->link : ir_at(fn, user->link)->link;
    if (user->op == IR_RESULT)
        return user->link;
    return user->region;
}

/* The terms that a value has only rarely reach its operands from within a branch. */
static void find_uses_elsewhere(reverser *rv)
{
    const ir_func *fn = rv->r.from;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *user = ir_at(fn, v);
        bool is_rare = rv->factoring.is_rare[v];
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            rv->used_elsewhere[user->arg[i]] |=
                is_rare || region_of_use(fn, user, i) != ir_at(fn, user->arg[i])->region;
        components vector = is_rare ? undirected_components(fn, v) : (components){0};
        for (uint32_t i = 0; i < vector.count; i++)
            rv->used_elsewhere[vector.items[i]] = true;
    }
}

ir_func *reverse_function(arena *memory, const activity *given, const codegen_target *target)
{
    activity widened = widen_long_products(given);
    const activity *a = &widened;
    const ir_func *fn = a->fn;
    reverser rv = {.r = rewrite_begin(memory, fn), .activity = a};
    rv.r.to->flags = IR_REMOVABLE;
    rv.live = liveness_begin(memory, fn);
    rv.target = target;
    rv.steady_loads = NEW_ARRAY(memory, steady_load, fn->insts.count);
    rv.journals = NEW_ARRAY(memory, journal *, fn->insts.count);
    rv.journal_live = liveness_begin(memory, fn);
    rv.journal_given = NEW_ARRAY(memory, bool, fn->insts.count);
    rv.used_elsewhere = NEW_ARRAY(memory, bool, fn->insts.count);
    rv.cotangent = NEW_ARRAY(memory, ir_value, fn->insts.count);
    rv.trips = NEW_ARRAY(memory, ir_value, fn->insts.count);
    rv.snapshots = NEW_ARRAY(memory, snapshot *, fn->insts.count);
    rv.factoring = plan_factoring(memory, a);
    rv.term_cells = NEW_ARRAY(memory, term_cells, fn->insts.count);
    find_uses_elsewhere(&rv);

    keep_adjoint_needs(&rv.live, a, 1, fn->insts.count);
    replay_block(&rv, 1, fn->insts.count);
    begin_cotangents(&rv, 1, fn->insts.count);
    sweep_block(&rv, &(factored_list){0}, 1, fn->insts.count);
    return rv.r.to;
}
