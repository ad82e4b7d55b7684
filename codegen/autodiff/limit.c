#include "codegen/autodiff/limit.h"

#include <math.h>

#include "codegen/autodiff/partials.h"
#include "codegen/autodiff/series.h"

enum {
    DEEPEST_LIMIT = 200,
    DEEPEST_MATCH = 8
};

/* What is known of an old value, while `entry` is the limiter's. */
typedef struct {
    uint32_t entry;
    uint8_t is_known; /* a bit for each form, and one for `depends` */
    bool depends;
    ir_value as[LIMIT_FORMS];
} memo;

struct limiter {
    rewriter *r;
    const guard *g;
    memo *of;
    uint32_t entry;
    uint32_t depth;
};

limiter *limiter_begin(rewriter *r)
{
    limiter *l = NEW(r->to->memory, limiter);
    *l = (limiter){.r = r, .of = NEW_ARRAY(r->to->memory, memo, r->from->insts.count)};
    return l;
}

void limiter_enter(limiter *l, const guard *g)
{
    l->g = g;
    l->entry++;
}

static memo *memo_of(limiter *l, ir_value value)
{
    if (l->of[value].entry != l->entry)
        l->of[value] = (memo){.entry = l->entry};
    return &l->of[value];
}

/* ----------------------------------------------------------------------------------- analysis */

static bool is_pure(ir_op op)
{
    return ir_is_arithmetic(op) || ir_ops[op].traits & IR_OP_PURE;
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

ir_value bare_test(const ir_func *fn, ir_value condition, bool *holds)
{
    for (; ir_at(fn, condition)->op == IR_NOT; condition = ir_at(fn, condition)->arg[0])
        *holds = !*holds;
    return condition;
}

/* The component of the guard's vector that a value is, or 0. */
static ir_value component_for(const limiter *l, ir_value value)
{
    const components *vector = &l->g->vector;
    for (uint32_t i = 0; i < vector->count && !ir_is_constant(l->r->from, value); i++) {
        if (is_same_value(l->r->from, value, vector->items[i]))
            return vector->items[i];
    }
    return 0;
}

static bool is_guarded(const limiter *l, ir_value value)
{
    return value > l->g->first && value < l->g->last;
}

bool depends_on_vector(limiter *l, ir_value value)
{
    const ir_inst *inst = ir_at(l->r->from, value);
    memo *known = memo_of(l, value);
    if (known->is_known & 1 << LIMIT_FORMS || !ir_is_float(inst->type) || l->depth > DEEPEST_LIMIT)
        return known->depends;

    bool depends = component_for(l, value) != 0;
    bool is_open = is_pure(inst->op) || (inst->op == IR_PHI && is_guarded(l, value));
    l->depth++;
    for (int i = 0; i < IR_MAX_OPERANDS && is_open && !depends; i++)
        depends = depends_on_vector(l, inst->arg[i]);
    l->depth--;
    known->is_known |= 1 << LIMIT_FORMS;
    known->depends = depends;
    return depends;
}

/* -------------------------------------------------------------------------------------- loads */

static bool is_written_in_branch(const limiter *l, int32_t root)
{
    const ir_func *fn = l->r->from;
    for (ir_value v = ir_opener(fn, l->g->first); v < l->g->end; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_NATIVE ||
            (ir_usage_of(inst->op) & IR_WRITES &&
             fn->roots.items[inst->root].facts.alias == fn->roots.items[root].facts.alias))
            return true;
    }
    return false;
}

static bool is_part_of_address(const limiter *l, ir_value value)
{
    ir_op op = ir_at(l->r->from, value)->op;
    return is_guarded(l, value) && (op == IR_ELEMENT || op == IR_INDEX || op == IR_CAST);
}

/* Emits whether the indices that the guarded side checks are in range; 0 if that is not known. */
static ir_value is_in_range(limiter *l, ir_value part, unsigned form)
{
    ir_func *fn = l->r->to;
    const ir_inst *inst = ir_at(l->r->from, part);
    ir_value all = ir_int(fn, IR_BOOL, true);
    if (!is_part_of_address(l, part))
        return limit_of(l, part, form) ? all : 0;
    if (inst->op == IR_INDEX) {
        ir_value index = limit_of(l, inst->arg[0], form);
        ir_value extent = limit_of(l, inst->arg[1], form);
        if (!index || !extent)
            return 0;
        ir_value from_start = ir_binary(fn, IR_LE, ir_int(fn, inst->type, 0), index);
        return ir_binary(fn, IR_AND, from_start, ir_binary(fn, IR_LT, index, extent));
    }
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_value each = inst->arg[i] ? is_in_range(l, inst->arg[i], form) : all;
        if (!each)
            return 0;
        all = ir_binary(fn, IR_AND, all, each);
    }
    return all;
}

static ir_value copy_access(limiter *l, ir_value part, unsigned form)
{
    ir_inst inst = *ir_at(l->r->from, part);
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        if (inst.arg[i])
            inst.arg[i] = is_part_of_address(l, inst.arg[i]) ? copy_access(l, inst.arg[i], form)
                                                             : limit_of(l, inst.arg[i], form);
    }
    return ir_emit(l->r->to, inst);
}

/* The guard may be what keeps an index in range, so the load gets a test of its own. */
static ir_value load_at_rest(limiter *l, ir_value load, unsigned form)
{
    ir_func *fn = l->r->to;
    const ir_inst *inst = ir_at(l->r->from, load);
    if (form & LIMIT_FIXED)
        return limit_of(l, load, LIMIT_TAKEN);
    ir_value in_range =
        is_written_in_branch(l, inst->root) ? 0 : is_in_range(l, inst->arg[0], form);
    if (!in_range)
        return 0;
    ir_value loaded = ir_variable(fn, ir_real(fn, inst->type, ir_is_float(inst->type) ? NAN : 0));
    ir_if(fn, in_range);
    ir_set(fn, loaded, copy_access(l, load, form));
    ir_end(fn);
    return ir_get(fn, loaded);
}

/* ------------------------------------------------------------------------------------- values */

static ir_value norm_of(limiter *l, unsigned form)
{
    const components *vector = &l->g->vector;
    ir_value parts[3];
    for (uint32_t i = 0; i < 3; i++)
        parts[i] = i < vector->count ? limit_of(l, vector->items[i], form)
                                     : ir_real(l->r->to, ir_type_of(l->r->from, l->g->length), 0);
    return ir_ternary(l->r->to, IR_NORM, parts[0], parts[1], parts[2]);
}

static bool is_whole_vector(const limiter *l, components parts)
{
    const components *vector = &l->g->vector;
    bool same = parts.count == vector->count;
    for (uint32_t i = 0; same && i < parts.count; i++)
        same = is_same_value(l->r->from, parts.items[i], vector->items[i]);
    return same;
}

/* Its slope is infinite at zero, which is what guards are written to avoid. */
static bool is_root(ir_op op)
{
    return op == IR_SQRT || op == IR_CBRT || op == IR_POW;
}

static ir_value copy_in_form(limiter *l, ir_value value, unsigned form)
{
    ir_func *fn = l->r->to;
    ir_inst inst = *ir_at(l->r->from, value);
    bool is_taken = form & LIMIT_TAKEN && depends_on_vector(l, value);
    if (inst.op == IR_PHI)
        inst = (ir_inst){.op = IR_SELECT,
                         .type = inst.type,
                         .arg = {ir_at(l->r->from, inst.link)->arg[0], inst.arg[0], inst.arg[1]}};
    bool holds = holds_away_from_rest(ir_at(l->r->from, l->g->test));
    if (is_taken && inst.op == IR_SELECT &&
        bare_test(l->r->from, inst.arg[0], &holds) == l->g->test)
        return limit_of(l, inst.arg[holds ? 1 : 2], form);

    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_value operand = inst.arg[i];
        inst.arg[i] = operand ? limit_of(l, operand, form) : 0;
        if (operand && !inst.arg[i])
            return 0;
    }
    if (is_taken && inst.op == IR_DIV)
        return quotient_at_rest(fn, norm_of(l, form), inst.arg[0], inst.arg[1]);
    ir_value copy = ir_emit(fn, inst);
    if (!is_taken || !is_root(inst.op))
        return copy;
    ir_value is_zero = ir_binary(fn, IR_EQ, inst.arg[0], ir_real(fn, inst.type, 0));
    return ir_ternary(fn, IR_SELECT, is_zero, ir_real(fn, inst.type, NAN), copy);
}

/* A sum of squares is zero before its components are, so they are made zero too. */
static ir_value component_in_form(ir_func *fn, ir_value component, unsigned form)
{
    if (form & LIMIT_TAKEN)
        component = ir_binary(fn, IR_SUB, component, ir_unary(fn, IR_DETACH, component));
    return form & LIMIT_FIXED ? ir_unary(fn, IR_DETACH, component) : component;
}

static ir_value find_limit(limiter *l, ir_value value, unsigned form)
{
    const ir_func *from = l->r->from;
    const ir_inst *inst = ir_at(from, value);
    ir_value component = component_for(l, value);
    if (component)
        return component_in_form(l->r->to, l->r->map[component], form);
    if (!is_guarded(l, value) && (!form || !depends_on_vector(l, value)))
        return l->r->map[value];

    if (form & LIMIT_TAKEN && is_whole_vector(l, length_components(from, value)))
        return norm_of(l, form);
    if (form & LIMIT_TAKEN && is_whole_vector(l, squared_components(from, value)))
        return ir_binary(l->r->to, IR_MUL, norm_of(l, form), norm_of(l, form));
    if (inst->op == IR_LOAD)
        return inst->region == l->g->first ? load_at_rest(l, value, form) : 0;
    bool is_harmless = is_pure(inst->op) && !(ir_ops[inst->op].traits & IR_OP_EFFECT);
    return is_harmless || inst->op == IR_PHI ? copy_in_form(l, value, form) : 0;
}

ir_value limit_of(limiter *l, ir_value value, unsigned form)
{
    memo *known = memo_of(l, value);
    if (known->is_known & 1 << form || l->depth > DEEPEST_LIMIT)
        return known->as[form];
    l->depth++;
    known->as[form] = find_limit(l, value, form);
    known->is_known |= (uint8_t)(1 << form);
    l->depth--;
    return known->as[form];
}

ir_value guarded_length(limiter *l)
{
    bool is_square = !length_components(l->r->from, l->g->length).count;
    return is_square ? norm_of(l, LIMIT_PLAIN) : l->r->map[l->g->length];
}

ir_value is_at_rest(limiter *l)
{
    ir_func *fn = l->r->to;
    ir_value length = norm_of(l, LIMIT_TAKEN);
    ir_value scaled = limit_of(l, l->g->scaled, LIMIT_TAKEN);
    if (!scaled)
        return ir_int(fn, IR_BOOL, false);
    ir_value factor = without_powers(fn, length, scaled);
    ir_value zero = ir_real(fn, ir_type_of(fn, length), 0);
    ir_op test = ir_at(l->r->from, l->g->test)->op;
    ir_value passes = ir_binary(fn, test == IR_LT || test == IR_LE ? IR_LT : IR_NE, zero, factor);
    return ir_binary(fn, IR_AND, is_too_short(fn, l->r->map[l->g->length]), passes);
}
