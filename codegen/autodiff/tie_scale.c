/* How the results of a decomposition are used, for its derivative near the zero matrix.
 *
 * ties.c needs (f(a) - f(b)) / (a - b). For f = log that is accurate once a - b is a fair share of
 * a, but for f = exp only once it is a fair share of 1. So each f that multiplies a factor is
 * examined at zero, to find the scale on which it changes there. Values tie relative to that scale,
 * if it is larger than they are.
 *
 * A kink among the values, or another function with a smaller scale, may keep the scale below what
 * rounding needs. The library then refuses values that are too close for it.
 *
 * The library asks with an IR_NEARBY of zero, whose `bits` tell the query, and whose b is the size
 * of the matrix. A value's mark names its query in c, and a factor's in its last operand.
 *
 * Leaves: locals to promote, and no query outside rules. */
#include <math.h>
#include <string.h>

#include "codegen/autodiff/bearing.h"
#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/lengths.h"
#include "codegen/autodiff/partials.h"

enum {
    QUERY_SCALE = 8,
    QUERY_ROUNDING = 64, /* its b is the first; any other asks whether a factor is used */

    LARGEST_VALUE = 4,   /* as a multiple of the largest entry, with room to spare */
    SMALL_MATRIX = 32,   /* a share of the rounding scale, below which ties lose two digits */
    TOLERATED_SCALE = 16 /* likewise, for the scale of ties */
};

typedef struct {
    rewriter r;
    bearings b;
    bool *has_values;
    bool *has_factors;
} job;

/* Of all the functions together. */
typedef struct {
    ir_value rounding;
    ir_value radius;
    ir_value kink;
} scales;

static bool is_query(const ir_inst *inst)
{
    return inst->op == IR_NEARBY && inst->bits >= QUERY_SCALE;
}

static void find_dependence(job *j, ir_value query)
{
    const ir_func *fn = j->r.from;
    memset(j->has_values, 0, fn->insts.count * sizeof *j->has_values);
    memset(j->has_factors, 0, fn->insts.count * sizeof *j->has_factors);
    for (bool changed = true; changed;) {
        changed = false;
        for (ir_value v = query + 1; v < fn->insts.count; v++) {
            const ir_inst *inst = ir_at(fn, v);
            if (inst->op == IR_RULE)
                v = inst->link;
            bool has_values = false;
            bool has_factors = false;
            for (int i = 0; i < IR_MAX_OPERANDS && ir_is_float(inst->type); i++) {
                has_values |= j->has_values[inst->arg[i]];
                has_factors |= j->has_factors[inst->arg[i]];
            }
            if (inst->op == IR_NEARBY && !is_query(inst)) {
                has_values = !inst->bits && inst->arg[2] == query;
                has_factors = inst->bits != 0;
            }
            ir_value target = inst->op == IR_LOCAL_STORE ? inst->arg[0] : v;
            changed |= has_values > j->has_values[target] || has_factors > j->has_factors[target];
            j->has_values[target] |= has_values;
            j->has_factors[target] |= has_factors;
        }
    }
}

/* A function of which nothing is known is taken to round as exp does. */
static void add_function(job *j, scales *all, ir_value function)
{
    ir_func *fn = j->r.to;
    bearing f = bearing_of(&j->b, function);
    if (!f.value) {
        all->rounding = ir_binary(fn, IR_MAX, all->rounding, ir_real(fn, j->b.type, 1));
        all->radius = ir_real(fn, j->b.type, 0);
        return;
    }
    ir_value straight = ir_binary(fn, IR_DIV, f.slope, f.curvature);
    ir_value bent = ir_binary(fn, IR_DIV, ir_unary(fn, IR_ABS, f.value), f.curvature);
    ir_value room = ir_binary(fn, IR_MAX, straight, ir_unary(fn, IR_SQRT, bent));
    all->rounding = ir_binary(fn, IR_MAX, all->rounding, f.rounding);
    all->radius = ir_binary(fn, IR_MIN, all->radius, ir_binary(fn, IR_MIN, f.radius, room));
    all->kink = ir_binary(fn, IR_MIN, all->kink, f.kink);
}

static scales scales_of_functions(job *j, bool is_past_kinks)
{
    const ir_func *from = j->r.from;
    ir_value far = ir_real(j->r.to, j->b.type, INFINITY);
    scales all = {ir_real(j->r.to, j->b.type, 0), far, far};
    j->b.is_past_kinks = is_past_kinks;
    bearings_reset(&j->b);
    for (ir_value v = j->b.query + 1; v < from->insts.count; v++) {
        const ir_inst *inst = ir_at(from, v);
        bool scales_factor = is_product(inst->op) || inst->op == IR_DIV;
        for (int side = 0; side < 2 && scales_factor; side++) {
            ir_value function = inst->arg[side];
            if (j->has_values[function] && !j->has_factors[function] &&
                j->has_factors[inst->arg[!side]])
                add_function(j, &all, function);
        }
    }
    return all;
}

static ir_value is_below(ir_func *fn, ir_value a, double factor, ir_value b)
{
    return ir_binary(fn, IR_LT, ir_binary(fn, IR_MUL, a, ir_real(fn, ir_type_of(fn, a), factor)),
                     b);
}

/* Maps the query, and gives the rounding scale if ties fall short of it; else a zero. */
static ir_value find_scale(job *j, ir_value query)
{
    ir_func *fn = j->r.to;
    ir_value size = rewrite_operands(&j->r, query).arg[1];
    j->b.query = query;
    j->b.type = ir_type_of(j->r.from, query);
    find_dependence(j, query);

    scales all = scales_of_functions(j, false);
    if (!ir_equals(fn, all.kink, INFINITY)) {
        scales past = scales_of_functions(j, true);
        ir_value is_within = is_below(fn, size, LARGEST_VALUE, all.kink);
        all.rounding = ir_ternary(fn, IR_SELECT, is_within, all.rounding, past.rounding);
        all.radius = ir_ternary(fn, IR_SELECT, is_within, all.radius, past.radius);
    }
    ir_value scale = ir_binary(fn, IR_MIN, all.rounding, all.radius);
    j->r.map[query] = ir_unary(fn, IR_DETACH, scale);

    ir_value is_small = ir_binary(fn, IR_AND, ir_binary(fn, IR_LT, ir_real(fn, j->b.type, 0), size),
                                  is_below(fn, size, SMALL_MATRIX, all.rounding));
    ir_value is_short = is_below(fn, scale, TOLERATED_SCALE, all.rounding);
    return ir_unary(fn, IR_DETACH,
                    only_where(fn, ir_binary(fn, IR_AND, is_short, is_small), all.rounding));
}

ir_func *pass_find_tie_scales(arena *memory, const ir_func *fn)
{
    job j = {.r = rewrite_begin(memory, fn)};
    j.b = bearings_begin(&j.r);
    j.b.has_values = j.has_values = NEW_ARRAY(memory, bool, fn->insts.count);
    j.has_factors = NEW_ARRAY(memory, bool, fn->insts.count);
    bool *is_used = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE)
            v = inst->link;
        else if (inst->op == IR_NEARBY)
            is_used[inst->arg[IR_MAX_OPERANDS - 1]] = true;
    }

    ir_value *rounding = NEW_ARRAY(memory, ir_value, fn->insts.count); /* for each scale */
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE) {
            v = rewrite_rule(&j.r, v);
        } else if (!is_query(inst)) {
            rewrite_copy(&j.r, v);
        } else if (inst->bits == QUERY_SCALE) {
            rounding[v] = find_scale(&j, v);
        } else if (inst->bits == QUERY_ROUNDING && rounding[inst->arg[1]]) {
            j.r.map[v] = rounding[inst->arg[1]];
        } else {
            j.r.map[v] = ir_real(j.r.to, inst->type, is_used[v]);
        }
    }
    return j.r.to;
}
