/* The tangent sweep over instructions, branches and loops. */
#include "codegen/autodiff/tangent.h"

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/companions.h"
#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/contests.h"
#include "codegen/autodiff/long_products.h"
#include "codegen/autodiff/refusals.h"
#include "codegen/autodiff/tangent_extrema.h"
#include "codegen/autodiff/tangent_sweep.h"
#include "codegen/block/block.h"

ir_value get_tangent(tangent_sweep *ts, ir_value value)
{
    ir_value tangent = ts->tangent[value];
    return tangent ? tangent : ir_real(ts->r.to, ir_type_of(ts->r.from, value), 0);
}

ir_value tangent_address(tangent_sweep *ts, ir_value address)
{
    return address_along(ts->r.to, IR_ROOT_TANGENT, ts->direction, address);
}

static void turn_to(tangent_sweep *ts, uint32_t direction)
{
    ts->direction = direction;
    ts->tangent = ts->tangents[direction];
}

/* ------------------------------------------------------------------------------------- values */

static split_tangent parts_of(const tangent_sweep *ts, ir_value value)
{
    const split_tangent *kept = ts->parts ? &ts->parts[ts->direction][value] : NULL;
    ir_value whole = ts->tangent[value];
    return kept && kept->relative ? *kept : (split_tangent){whole, whole, 0};
}

/* Gives the whole. */
static ir_value set_parts(tangent_sweep *ts, ir_value value, split_tangent parts)
{
    if (ts->parts)
        ts->parts[ts->direction][value] = parts;
    return parts.whole;
}

static ir_value push_arithmetic(tangent_sweep *ts, ir_value v, const ir_inst *mapped)
{
    ir_func *fn = ts->r.to;
    const ir_inst *inst = ir_at(ts->r.from, v);
    if (inst->op == IR_SELECT) {
        ir_value yes = get_tangent(ts, inst->arg[1]);
        return ir_ternary(fn, IR_SELECT, mapped->arg[0], yes, get_tangent(ts, inst->arg[2]));
    }

    const ir_value inputs[] = {mapped->arg[0], mapped->arg[1], mapped->arg[2], ts->r.map[v]};
    const split_tangent of[] = {parts_of(ts, inst->arg[0]), parts_of(ts, inst->arg[1]),
                                parts_of(ts, inst->arg[2])};
    return set_parts(ts, v, push_through(fn, differentiated_as(inst->op), inputs, of));
}

static ir_value push_cast(tangent_sweep *ts, ir_value v)
{
    ir_func *fn = ts->r.to;
    const ir_inst *inst = ir_at(ts->r.from, v);
    split_tangent of = parts_of(ts, inst->arg[0]);
    split_tangent made = {.whole = ir_cast(fn, inst->type, get_tangent(ts, inst->arg[0]))};
    if (of.relative && !ir_is_half(inst->type)) {
        made.plain = of.plain ? ir_cast(fn, inst->type, of.plain) : 0;
        made.relative = ir_cast(fn, inst->type, of.relative);
    }
    return set_parts(ts, v, made);
}

/* A mask says whether any of some seeds is not zero. This says so of their tangents. */
static ir_value seeds_change(tangent_sweep *ts, ir_value mask)
{
    ir_func *fn = ts->r.to;
    const ir_inst *test = ir_at(ts->r.from, mask);
    if (test->op == IR_OR) {
        ir_value first = seeds_change(ts, test->arg[0]);
        return ir_binary(fn, IR_OR, first, seeds_change(ts, test->arg[1]));
    }
    ir_value tangent = test->op == IR_NE ? ts->tangent[test->arg[0]] : 0;
    if (!tangent)
        return ir_int(fn, IR_BOOL, false);
    return ir_binary(fn, IR_NE, tangent, ir_real(fn, ir_type_of(fn, tangent), 0));
}

/* A zero seed hides an infinite or NaN partial, but only while it stays zero. */
static ir_value push_masked(tangent_sweep *ts, const ir_inst *inst)
{
    ir_func *fn = ts->r.to;
    ir_value mask = ir_binary(fn, IR_OR, ts->r.map[inst->arg[1]], seeds_change(ts, inst->arg[1]));
    return ir_binary(fn, IR_MASKED, get_tangent(ts, inst->arg[0]), mask);
}

static ir_value load_tangent(tangent_sweep *ts, const ir_inst *load)
{
    ir_value cell = tangent_address(ts, ts->r.map[load->arg[0]]);
    return ir_load(ts->r.to, load->type, cell, (uint32_t)load->bits);
}

/* A log holds floats as words. Its tangent holds theirs, taken apart and joined the same way. */
static ir_value push_bits(tangent_sweep *ts, ir_value v)
{
    ir_inst inst = *ir_at(ts->r.from, v);
    if (inst.op == IR_CONSTANT)
        return ts->r.map[v];
    if (inst.op == IR_LOAD)
        return ir_is_float(inst.type) ? get_tangent(ts, v) : load_tangent(ts, &inst);
    for (int i = 0; i < IR_MAX_OPERANDS && inst.arg[i]; i++)
        inst.arg[i] = push_bits(ts, inst.arg[i]);
    return ir_emit(ts->r.to, inst);
}

static block_matrix tangent_matrix(const tangent_sweep *ts, ir_value matrix)
{
    block_matrix found = block_matrix_of(ts->r.to, ts->r.map[matrix]);
    found.local = ts->tangent[ir_at(ts->r.from, matrix)->arg[0]];
    return found;
}

static ir_value push_value(tangent_sweep *ts, ir_value v, const ir_inst *mapped)
{
    ir_func *fn = ts->r.to;
    const ir_inst *inst = ir_at(ts->r.from, v);
    switch (inst->op) {
    case IR_PARAM:
        return ir_param_value(fn, ts->r.from->params.count + (uint32_t)inst->bits);
    case IR_REFUSED:
        refuse_if(fn, mapped->arg[1], inst->text);
        return get_tangent(ts, inst->arg[0]);
    case IR_MATRIX:
        return block_emit_matrix(fn, tangent_matrix(ts, v));
    case IR_CAST:
        return push_cast(ts, v);
    case IR_HELD:
    case IR_UNIT:
    case IR_NEARBY:
        return ir_cast(fn, inst->type, get_tangent(ts, inst->arg[0]));
    case IR_LOAD:
        return load_tangent(ts, inst);
    case IR_ATOMIC_EXCHANGE: /* see push_write() */
    case IR_RULE_OUTPUT:     /* see push_rule() */
        return ts->tangent[v];
    case IR_LOCAL:
        return ir_emit(fn, *mapped);
    case IR_LOCAL_LOAD:
        return ir_local_load(fn, ts->tangent[inst->arg[0]], mapped->arg[1]);
    case IR_MASKED:
        return push_masked(ts, inst);
    case IR_REPLAYED:
        if (ir_at(ts->r.from, inst->arg[1])->op == IR_LOAD)
            return load_tangent(ts, ir_at(ts->r.from, inst->arg[1]));
        return push_bits(ts, inst->arg[1]);
    default:
        return push_arithmetic(ts, v, mapped);
    }
}

/* ------------------------------------------------------------------------------------ effects */

static void push_write(tangent_sweep *ts, ir_value v, const ir_inst *mapped)
{
    ir_func *fn = ts->r.to;
    const ir_inst *inst = ir_at(ts->r.from, v);
    uint32_t offset = (uint32_t)inst->bits;
    bool is_logged = logged_float(ts->r.from, inst) != 0;
    bool adds = inst->op == IR_ACCUMULATE || inst->op == IR_ATOMIC_ADD;
    bool is_moving = ts->tangent[inst->arg[1]] && !(inst->flags & IR_PASSIVE);
    if (!ts->activity->has_gradient[inst->root] || !(ir_is_float(inst->type) || is_logged) ||
        (adds && !is_moving))
        return;

    ir_value cell = tangent_address(ts, mapped->arg[0]);
    ir_value tangent = is_moving ? ts->tangent[inst->arg[1]] : ir_constant(fn, inst->type, 0);
    if (is_logged)
        tangent = push_bits(ts, inst->arg[1]);
    if (adds)
        ir_write(fn, IR_ACCUMULATE, cell, offset, tangent);
    else if (inst->op == IR_STORE || inst->op == IR_ATOMIC_EXCHANGE)
        ts->tangent[v] = ir_write(fn, inst->op, cell, offset, tangent);
    else if (ts->activity->has_adjoint[v])
        offer_tangent(fn, ts->r.map[v], ts->direction, tangent);
}

static void push_product(tangent_sweep *ts, const ir_inst *product, const ir_inst *mapped)
{
    ir_value out = block_emit_matrix(ts->r.to, tangent_matrix(ts, product->arg[IR_PRODUCT_OUT]));
    for (int factor = IR_PRODUCT_LEFT; factor <= IR_PRODUCT_RIGHT; factor++) {
        ir_inst term = *mapped;
        term.arg[0] = ts->tangent[product->arg[0]];
        term.arg[IR_PRODUCT_OUT] = out;
        term.arg[factor] = ts->tangent[product->arg[factor]];
        if (term.arg[factor])
            ir_emit(ts->r.to, term);
    }
}

static void push_direction(tangent_sweep *ts, ir_value v)
{
    const ir_inst *inst = ir_at(ts->r.from, v);
    ir_inst mapped = rewrite_operands(&ts->r, v);
    if (ir_usage_of(inst->op) & IR_WRITES)
        push_write(ts, v, &mapped);
    if (inst->op == IR_LOCAL_STORE && ts->tangent[inst->arg[0]])
        block_update(ts->r.to, (ir_op)inst->bits, ts->tangent[inst->arg[0]], mapped.arg[1],
                     get_tangent(ts, inst->arg[2]));
    if (inst->op == IR_PRODUCT && ts->tangent[inst->arg[0]])
        push_product(ts, inst, &mapped);
    ts->tangent[v] = is_active(ts->activity, v) ? push_value(ts, v, &mapped) : 0;
}

/* The directions share the value and its partials, since the builder merges equal values. */
static void push_instruction(tangent_sweep *ts, ir_value v)
{
    if (ir_at(ts->r.from, v)->op == IR_PRINT && ts->is_rehearsed)
        return;
    rewrite_copy(&ts->r, v);
    for (uint32_t direction = 0; direction < ts->directions; direction++) {
        turn_to(ts, direction);
        push_direction(ts, v);
    }
}

/* ---------------------------------------------------------------------------------- functions */

static bool has_tangent(const void *context, ir_value join)
{
    const tangent_sweep *ts = context;
    return is_active(ts->activity, join);
}

static ir_value tangent_or_zero(void *context, uint32_t direction, ir_value value)
{
    turn_to(context, direction);
    return get_tangent(context, value);
}

static void push(void *context, ir_value v)
{
    tangent_sweep *ts = context;
    if (ir_at(ts->r.from, v)->op == IR_RULE) {
        rewrite_rule(&ts->r, v);
        for (uint32_t direction = 0; direction < ts->directions; direction++) {
            turn_to(ts, direction);
            push_rule(ts, v);
        }
    } else if (is_contested(ts->activity, v)) {
        ir_inst store = rewrite_operands(&ts->r, v);
        ir_if(ts->r.to, store_stays(ts->r.to, &store, ACTIVITY_TANGENT));
        push_instruction(ts, v);
        ir_end(ts->r.to);
    } else {
        push_instruction(ts, v);
    }
}

void require_tangent_roots(ir_func *fn, const activity *a, uint32_t directions)
{
    uint32_t count = fn->roots.count;
    for (uint32_t root = 0; root < count; root++) {
        if (a->has_gradient[root])
            require_roots(fn, IR_ROOT_TANGENT, (int32_t)root, directions);
    }
    require_tie_roots(fn, a, directions);
    require_contest_roots(fn, a);
}

ir_func *tangent_function(arena *memory, const activity *given, uint32_t directions)
{
    bool is_first_order = !is_derivative(given->fn);
    activity widened = is_first_order ? widen_long_products(given) : *given;
    const activity *a = &widened;
    const ir_func *fn = a->fn;
    tangent_sweep ts = {.r = rewrite_begin(memory, fn), .activity = a, .directions = directions};
    ts.tangents = NEW_ARRAY(memory, ir_value *, directions);
    for (uint32_t direction = 0; direction < directions; direction++)
        ts.tangents[direction] = NEW_ARRAY(memory, ir_value, fn->insts.count);
    ts.parts = is_first_order ? NEW_ARRAY(memory, split_tangent *, directions) : NULL;
    for (uint32_t direction = 0; ts.parts && direction < directions; direction++)
        ts.parts[direction] = NEW_ARRAY(memory, split_tangent, fn->insts.count);
    ts.is_rehearsed = find_root(fn, IR_ROOT_REHEARSED, IR_NO_ROOT) != IR_NO_ROOT;
    for (uint32_t i = 0; a->differentiated_params && i < fn->params.count; i++)
        ir_add_param(ts.r.to, fn->params.items[i]);
    companions tangents = {&ts.r, directions, ts.tangents, &ts, has_tangent, tangent_or_zero, push};
    copy_with_companions(&tangents, 1, fn->insts.count);
    return ts.r.to;
}
