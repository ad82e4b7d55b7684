/* The forward sweep over instructions, branches and loops. */
#include "codegen/autodiff/forward.h"

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/forward_extrema.h"
#include "codegen/autodiff/forwarder.h"
#include "codegen/autodiff/partials.h"

ir_value get_tangent(forwarder *fw, ir_value value)
{
    ir_value tangent = fw->tangent[value];
    return tangent ? tangent : ir_real(fw->r.to, ir_type_of(fw->r.from, value), 0);
}

/* ------------------------------------------------------------------------------------- values */

static ir_value forward_arithmetic(forwarder *fw, ir_value v, const ir_inst *mapped)
{
    ir_func *fn = fw->r.to;
    const ir_inst *inst = ir_at(fw->r.from, v);
    if (inst->op == IR_SELECT) {
        ir_value yes = get_tangent(fw, inst->arg[1]);
        return ir_ternary(fn, IR_SELECT, mapped->arg[0], yes, get_tangent(fw, inst->arg[2]));
    }

    const ir_value inputs[] = {mapped->arg[0], mapped->arg[1], mapped->arg[2], fw->r.map[v]};
    ir_value sum = 0;
    for (unsigned i = 0; i < ir_operand_count(inst->op); i++) {
        ir_value seed = fw->tangent[inst->arg[i]];
        if (!seed || !partial_exists(inst->op, i))
            continue;
        ir_value term = partial_push(fn, inst->op, i, inputs, seed);
        sum = sum ? ir_binary(fn, IR_ADD, sum, term) : term;
    }
    return sum;
}

/* A mask says whether any of some seeds is not zero. This says so of their tangents. */
static ir_value seeds_change(forwarder *fw, ir_value mask)
{
    ir_func *fn = fw->r.to;
    const ir_inst *test = ir_at(fw->r.from, mask);
    if (test->op == IR_OR) {
        ir_value first = seeds_change(fw, test->arg[0]);
        return ir_binary(fn, IR_OR, first, seeds_change(fw, test->arg[1]));
    }
    ir_value tangent = test->op == IR_NE ? fw->tangent[test->arg[0]] : 0;
    if (!tangent)
        return ir_int(fn, IR_BOOL, false);
    return ir_binary(fn, IR_NE, tangent, ir_real(fn, ir_type_of(fn, tangent), 0));
}

/* A zero seed hides an infinite or NaN partial, but only while it stays zero. */
static ir_value forward_masked(forwarder *fw, const ir_inst *inst)
{
    ir_func *fn = fw->r.to;
    ir_value mask = ir_binary(fn, IR_OR, fw->r.map[inst->arg[1]], seeds_change(fw, inst->arg[1]));
    return ir_binary(fn, IR_MASKED, get_tangent(fw, inst->arg[0]), mask);
}

static ir_value load_tangent(forwarder *fw, const ir_inst *load)
{
    ir_value cell = address_in(fw->r.to, IR_ROOT_TANGENT, fw->r.map[load->arg[0]]);
    return ir_load(fw->r.to, load->type, cell, (uint32_t)load->bits);
}

/* A log holds floats as words. Its tangent holds theirs, taken apart and joined the same way. */
static ir_value forward_bits(forwarder *fw, ir_value v)
{
    ir_inst inst = *ir_at(fw->r.from, v);
    if (inst.op == IR_CONSTANT)
        return fw->r.map[v];
    if (inst.op == IR_LOAD)
        return ir_is_float(inst.type) ? get_tangent(fw, v) : load_tangent(fw, &inst);
    for (int i = 0; i < IR_MAX_OPERANDS && inst.arg[i]; i++)
        inst.arg[i] = forward_bits(fw, inst.arg[i]);
    return ir_emit(fw->r.to, inst);
}

static ir_value forward_value(forwarder *fw, ir_value v, const ir_inst *mapped)
{
    ir_func *fn = fw->r.to;
    const ir_inst *inst = ir_at(fw->r.from, v);
    switch (inst->op) {
    case IR_PARAM:
        return ir_param_value(fn, fw->r.from->params.count + (uint32_t)inst->bits);
    case IR_CAST:
        return ir_cast(fn, inst->type, get_tangent(fw, inst->arg[0]));
    case IR_LOAD:
        return load_tangent(fw, inst);
    case IR_ATOMIC_EXCHANGE: /* see forward_write() */
    case IR_RULE_OUTPUT:     /* see forward_rule() */
        return fw->tangent[v];
    case IR_LOCAL:
        return ir_emit(fn, *mapped);
    case IR_LOCAL_LOAD:
        return ir_local_load(fn, fw->tangent[inst->arg[0]], mapped->arg[1]);
    case IR_MASKED:
        return forward_masked(fw, inst);
    case IR_REPLAYED:
        return forward_bits(fw, inst->arg[1]);
    default:
        return forward_arithmetic(fw, v, mapped);
    }
}

/* ------------------------------------------------------------------------------------ effects */

static void forward_write(forwarder *fw, ir_value v, const ir_inst *mapped)
{
    ir_func *fn = fw->r.to;
    const ir_inst *inst = ir_at(fw->r.from, v);
    uint32_t offset = (uint32_t)inst->bits;
    bool is_logged = logged_float(fw->r.from, inst) != 0;
    bool adds = inst->op == IR_ACCUMULATE || inst->op == IR_ATOMIC_ADD;
    bool has_tangent = fw->tangent[inst->arg[1]] && !(inst->flags & IR_PASSIVE);
    if (!fw->activity->has_gradient[inst->root] || !(ir_is_float(inst->type) || is_logged) ||
        (adds && !has_tangent))
        return;

    ir_value cell = address_in(fn, IR_ROOT_TANGENT, mapped->arg[0]);
    ir_value tangent = has_tangent ? fw->tangent[inst->arg[1]] : ir_constant(fn, inst->type, 0);
    if (is_logged)
        tangent = forward_bits(fw, inst->arg[1]);
    if (adds)
        ir_write(fn, IR_ACCUMULATE, cell, offset, tangent);
    else if (inst->op == IR_STORE || inst->op == IR_ATOMIC_EXCHANGE)
        fw->tangent[v] = ir_write(fn, inst->op, cell, offset, tangent);
    else if (fw->activity->has_adjoint[v])
        offer_tangent(fn, fw->r.map[v], tangent);
}

static void forward_instruction(forwarder *fw, ir_value v)
{
    const ir_inst *inst = ir_at(fw->r.from, v);
    if (inst->op == IR_PRINT && fw->is_rehearsed)
        return;
    rewrite_copy(&fw->r, v);
    ir_inst mapped = rewrite_operands(&fw->r, v);
    if (ir_usage_of(inst->op) & IR_WRITES)
        forward_write(fw, v, &mapped);
    if (inst->op == IR_LOCAL_STORE && fw->tangent[inst->arg[0]])
        ir_local_store(fw->r.to, fw->tangent[inst->arg[0]], mapped.arg[1],
                       get_tangent(fw, inst->arg[2]));
    fw->tangent[v] = is_active(fw->activity, v) ? forward_value(fw, v, &mapped) : 0;
}

/* ------------------------------------------------------------------------------------ regions */

/* The tangents of a region's phis or carries, as variables. */
typedef struct {
    ir_value first;
    ir_value last;
    ir_value *variables; /* 0 for those that are not active */
} joins;

static joins declare_joins(forwarder *fw, ir_value first, ir_value last)
{
    joins made = {first, last, NEW_ARRAY(fw->r.to->memory, ir_value, last - first)};
    for (ir_value v = first; v < last; v++) {
        if (is_active(fw->activity, v))
            made.variables[v - first] = ir_local(fw->r.to, ir_type_of(fw->r.from, v), 1);
    }
    return made;
}

static void set_joins(forwarder *fw, const joins *of, int operand)
{
    for (ir_value v = of->first; v < of->last; v++) {
        ir_value variable = of->variables[v - of->first];
        if (variable)
            ir_set(fw->r.to, variable, get_tangent(fw, ir_at(fw->r.from, v)->arg[operand]));
    }
}

static void get_joins(forwarder *fw, const joins *of)
{
    for (ir_value v = of->first; v < of->last; v++) {
        ir_value variable = of->variables[v - of->first];
        fw->tangent[v] = variable ? ir_get(fw->r.to, variable) : 0;
    }
}

static void forward_block(forwarder *fw, ir_value first, ir_value last);

static void forward_if(forwarder *fw, ir_value branch)
{
    ir_value otherwise = ir_at(fw->r.from, branch)->link;
    ir_value end = ir_end_of(fw->r.from, branch);
    joins phis = declare_joins(fw, end + 1, ir_next(fw->r.from, branch));

    rewrite_copy(&fw->r, branch);
    forward_block(fw, branch + 1, otherwise);
    set_joins(fw, &phis, 0);
    rewrite_copy(&fw->r, otherwise);
    forward_block(fw, otherwise + 1, end);
    set_joins(fw, &phis, 1);
    rewrite_range(&fw->r, end, phis.last);
    get_joins(fw, &phis);
}

static void forward_loop(forwarder *fw, ir_value loop)
{
    ir_value end = ir_end_of(fw->r.from, loop);
    ir_value after = ir_next(fw->r.from, loop);
    joins carries = declare_joins(fw, loop + 1, ir_loop_body(fw->r.from, loop));

    set_joins(fw, &carries, 0);
    rewrite_range(&fw->r, loop, carries.last);
    get_joins(fw, &carries);
    forward_block(fw, carries.last, end);
    set_joins(fw, &carries, 1);
    rewrite_range(&fw->r, end, after);
    get_joins(fw, &carries);
    for (ir_value result = end + 1; result < after; result++)
        fw->tangent[result] = fw->tangent[ir_at(fw->r.from, result)->arg[0]];
}

static void forward_block(forwarder *fw, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v = ir_next(fw->r.from, v)) {
        ir_op op = ir_at(fw->r.from, v)->op;
        if (op == IR_IF) {
            forward_if(fw, v);
        } else if (op == IR_LOOP) {
            forward_loop(fw, v);
        } else if (op == IR_RULE) {
            rewrite_range(&fw->r, v, ir_next(fw->r.from, v));
            forward_rule(fw, v);
        } else {
            forward_instruction(fw, v);
        }
    }
}

void require_tangent_roots(ir_func *fn, const activity *a)
{
    uint32_t count = fn->roots.count;
    for (uint32_t root = 0; root < count; root++) {
        if (a->has_gradient[root])
            require_root(fn, IR_ROOT_TANGENT, (int32_t)root);
    }
    require_tie_roots(fn, a);
}

ir_func *forward_function(arena *memory, const activity *a)
{
    const ir_func *fn = a->fn;
    forwarder fw = {.r = rewrite_begin(memory, fn), .activity = a};
    fw.tangent = NEW_ARRAY(memory, ir_value, fn->insts.count);
    fw.is_rehearsed = find_root(fn, IR_ROOT_REHEARSED, IR_NO_ROOT) != IR_NO_ROOT;
    for (uint32_t i = 0; a->differentiated_params && i < fn->params.count; i++)
        ir_add_param(fw.r.to, fn->params.items[i]);
    forward_block(&fw, 1, fn->insts.count);
    return fw.r.to;
}
