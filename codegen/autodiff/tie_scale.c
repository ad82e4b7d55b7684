/* How the results of a decomposition are used, for its derivative near the zero matrix.
 *
 * ties.c needs (f(a) - f(b)) / (a - b). For f = log that is accurate once a - b is a fair share of
 * a, but for f = exp only once it is a fair share of 1. So each f that multiplies a factor is
 * expanded at zero, to find the scale on which it changes there. Values tie relative to the least
 * such scale, if that is larger than they are.
 *
 * The library asks with an IR_NEARBY of zero, whose `bits` tell the query. A value's
 * mark names its query in c, and a factor's in its last operand.
 *
 * Leaves: no query outside rules. */
#include <math.h>
#include <string.h>

#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/partials.h"
#include "codegen/ir/rewrite.h"

enum {
    QUERY_SCALE = 8, /* any higher `bits` ask whether a factor is used */
    DEEPEST_EXPANSION = 32
};

/* A function of the values, near zero. All is in the new function, and all but `value` are sizes.
 */
typedef struct {
    ir_value value; /* 0 if nothing is known */
    ir_value slope;
    ir_value curvature;
    ir_value rounding; /* a step must be a fair share of this, or rounding hides it */
    ir_value radius;   /* the expansion holds this far */
    bool is_scaled;    /* by a factor that is not known before the decomposition */
} expansion;

enum {
    ON_VALUES = 1 << 0,
    ON_FACTORS = 1 << 1
};

typedef struct {
    rewriter r;
    ir_value query;
    ir_type type;
    uint8_t *depends;
    expansion *of;
} job;

static bool is_query(const ir_inst *inst)
{
    return inst->op == IR_NEARBY && inst->bits >= QUERY_SCALE;
}

/* --------------------------------------------------------------------------------- expansions */

static ir_value number(const job *j, double value)
{
    return ir_real(j->r.to, j->type, value);
}

static ir_value apply(const job *j, ir_op op, ir_value a, ir_value b)
{
    return ir_binary(j->r.to, op, a, b);
}

static ir_value size_of(const job *j, ir_value a)
{
    return ir_unary(j->r.to, IR_ABS, a);
}

/* How far the values move before `x` has changed by `change`. */
static ir_value distance(const job *j, const expansion *x, ir_value change)
{
    ir_value size = size_of(j, change);
    ir_value curved = ir_unary(j->r.to, IR_SQRT, apply(j, IR_DIV, size, x->curvature));
    return apply(j, IR_MIN, apply(j, IR_DIV, size, x->slope), curved);
}

static expansion level(const job *j, ir_value value)
{
    return (expansion){value, number(j, 0), number(j, 0), number(j, 0), number(j, INFINITY), false};
}

static expansion sum_of(const job *j, expansion a, expansion b, ir_value value)
{
    return (expansion){value,
                       apply(j, IR_ADD, a.slope, b.slope),
                       apply(j, IR_ADD, a.curvature, b.curvature),
                       apply(j, IR_MAX, a.rounding, b.rounding),
                       apply(j, IR_MIN, a.radius, b.radius),
                       a.is_scaled || b.is_scaled};
}

static expansion times(const job *j, expansion a, ir_value factor)
{
    a.slope = apply(j, IR_MUL, a.slope, size_of(j, factor));
    a.curvature = apply(j, IR_MUL, a.curvature, size_of(j, factor));
    return a;
}

static expansion product_of(const job *j, expansion a, expansion b)
{
    expansion made =
        sum_of(j, times(j, a, b.value), times(j, b, a.value), apply(j, IR_MUL, a.value, b.value));
    made.curvature = apply(j, IR_ADD, made.curvature, apply(j, IR_MUL, a.slope, b.slope));
    return made;
}

/* How far an operand can move before a function of it bends or breaks; 0 if it never does. */
static ir_value room_of(const job *j, ir_op op, unsigned operand, const ir_value *inputs)
{
    switch (op) {
    case IR_ADD:
    case IR_SUB:
    case IR_NEG:
        return 0;
    case IR_DIV:
        return operand ? inputs[1] : 0;
    case IR_MIN:
    case IR_MAX:
        return apply(j, IR_SUB, inputs[0], inputs[1]);
    case IR_POW:
        return operand ? apply(j, IR_DIV, number(j, 1), ir_unary(j->r.to, IR_LOG, inputs[0]))
                       : inputs[0];
    case IR_NORM:
        return inputs[PARTIAL_RESULT];
    case IR_EXP:
    case IR_SIN:
    case IR_COS:
    case IR_SINH:
    case IR_COSH:
    case IR_TANH:
    case IR_ATAN:
    case IR_ASIN:
    case IR_ACOS:
    case IR_ERF:
    case IR_ERFC:
        return number(j, 1);
    default:
        return inputs[operand];
    }
}

static expansion function_of(const job *j, ir_op op, const expansion *operands)
{
    ir_func *fn = j->r.to;
    ir_value inputs[] = {operands[0].value, operands[1].value, operands[2].value, 0};
    inputs[PARTIAL_RESULT] = ir_ternary(fn, op, inputs[0], inputs[1], inputs[2]);
    expansion made = level(j, inputs[PARTIAL_RESULT]);
    for (unsigned i = 0; i < ir_operand_count(op); i++) {
        expansion x = operands[i];
        if (x.is_scaled || !partial_exists(op, i))
            return (expansion){0};
        if (x.slope == number(j, 0) && x.curvature == x.slope)
            continue;
        ir_value room = room_of(j, op, i, inputs);
        if (room)
            x.radius = apply(j, IR_MIN, x.radius, distance(j, &x, room));
        x = times(j, x, partial_times(fn, op, i, inputs, number(j, 1), 0));
        made = sum_of(j, made, x, made.value);
    }
    made.rounding = apply(j, IR_MAX, made.rounding, distance(j, &made, made.value));
    return made;
}

static expansion expand(job *j, ir_value v, int depth);

static expansion expand_arithmetic(job *j, const ir_inst *inst, int depth)
{
    expansion operands[3] = {{0}};
    for (unsigned i = 0; i < ir_operand_count(inst->op); i++) {
        operands[i] = expand(j, inst->arg[i], depth + 1);
        if (!operands[i].value && inst->op == IR_MUL && !j->depends[inst->arg[i]]) {
            operands[i] = level(j, number(j, 1));
            operands[i].is_scaled = true;
        }
        if (!operands[i].value)
            return (expansion){0};
    }
    if (!is_product(inst->op))
        return function_of(j, inst->op, operands);
    expansion product = product_of(j, operands[0], operands[1]);
    if (inst->op == IR_MUL)
        return product;
    return function_of(j, IR_ADD, (expansion[3]){product, operands[2]});
}

static expansion find_expansion(job *j, ir_value v, int depth)
{
    const ir_inst *inst = ir_at(j->r.from, v);
    if (inst->type != j->type || depth > DEEPEST_EXPANSION)
        return (expansion){0};
    if (v < j->query)
        return level(j, j->r.map[v]);
    if (inst->op == IR_CONSTANT || inst->op == IR_PARAM)
        return level(j, ir_emit(j->r.to, *inst));
    if (inst->op == IR_NEARBY && inst->arg[2] == j->query) {
        expansion identity = level(j, number(j, 0));
        identity.slope = number(j, 1);
        return identity;
    }
    if (ir_is_arithmetic(inst->op) && inst->op != IR_SELECT)
        return expand_arithmetic(j, inst, depth);
    return (expansion){0};
}

static expansion expand(job *j, ir_value v, int depth)
{
    if (j->of[v].radius == 0) {
        j->of[v] = find_expansion(j, v, depth);
        j->of[v].radius = j->of[v].value ? j->of[v].radius : number(j, 0);
    }
    return j->of[v];
}

/* ------------------------------------------------------------------------------------ queries */

static void find_dependence(job *j)
{
    const ir_func *fn = j->r.from;
    for (bool changed = true; changed;) {
        changed = false;
        for (ir_value v = j->query + 1; v < fn->insts.count; v++) {
            const ir_inst *inst = ir_at(fn, v);
            if (inst->op == IR_RULE)
                v = inst->link;
            unsigned depends = 0;
            for (int i = 0; i < IR_MAX_OPERANDS && ir_is_float(inst->type); i++)
                depends |= j->depends[inst->arg[i]];
            if (inst->op == IR_NEARBY && !is_query(inst))
                depends = inst->bits ? ON_FACTORS : (inst->arg[2] == j->query) * ON_VALUES;
            ir_value target = inst->op == IR_LOCAL_STORE ? inst->arg[0] : v;
            changed |= (depends & ~j->depends[target]) != 0;
            j->depends[target] |= (uint8_t)depends;
        }
    }
}

/* Zero if it is not known, or if the function has no scale but that of the values. */
static ir_value scale_of_function(job *j, ir_value function)
{
    expansion f = expand(j, function, 0);
    if (!f.value)
        return number(j, 0);
    ir_value straight = apply(j, IR_DIV, f.slope, f.curvature);
    ir_value bent = ir_unary(j->r.to, IR_SQRT, apply(j, IR_DIV, size_of(j, f.value), f.curvature));
    ir_value radius = apply(j, IR_MIN, f.radius, apply(j, IR_MAX, straight, bent));
    return apply(j, IR_MIN, f.rounding, radius);
}

static ir_value least_scale(job *j, ir_value query)
{
    const ir_func *from = j->r.from;
    j->query = query;
    j->type = ir_type_of(from, query);
    memset(j->depends, 0, from->insts.count * sizeof *j->depends);
    memset(j->of, 0, from->insts.count * sizeof *j->of);
    find_dependence(j);

    ir_value least = number(j, INFINITY);
    for (ir_value v = query + 1; v < from->insts.count; v++) {
        const ir_inst *inst = ir_at(from, v);
        bool scales = is_product(inst->op) || inst->op == IR_DIV;
        for (int side = 0; side < 2 && scales; side++) {
            if (j->depends[inst->arg[side]] == ON_VALUES &&
                j->depends[inst->arg[!side]] & ON_FACTORS)
                least = apply(j, IR_MIN, least, scale_of_function(j, inst->arg[side]));
        }
    }
    ir_value is_finite = apply(j, IR_LT, least, number(j, INFINITY));
    least = ir_ternary(j->r.to, IR_SELECT, is_finite, least, number(j, 0));
    return ir_unary(j->r.to, IR_DETACH, least);
}

ir_func *pass_find_tie_scales(arena *memory, const ir_func *fn)
{
    job j = {.r = rewrite_begin(memory, fn)};
    j.depends = NEW_ARRAY(memory, uint8_t, fn->insts.count);
    j.of = NEW_ARRAY(memory, expansion, fn->insts.count);
    bool *is_used = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE)
            v = inst->link;
        else if (inst->op == IR_NEARBY)
            is_used[inst->arg[IR_MAX_OPERANDS - 1]] = true;
    }

    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE) {
            v = rewrite_rule(&j.r, v);
        } else if (!is_query(inst)) {
            rewrite_copy(&j.r, v);
        } else if (inst->bits == QUERY_SCALE) {
            j.r.map[v] = least_scale(&j, v);
        } else {
            j.r.map[v] = ir_real(j.r.to, inst->type, is_used[v]);
        }
    }
    return j.r.to;
}
