#include "codegen/autodiff/factored_plan.h"

#include <math.h>

#include "codegen/autodiff/partials.h"
#include "codegen/autodiff/steady_loads.h"

enum {
    /* A value with more quotients within its divisors comes of an elimination or an iteration, each
     * of whose pivots would send terms through all the steps before. Inputs as divisors are free.
     */
    DEEPEST_QUOTIENT = 1,
    LARGEST_MILD_CONSTANT = 1024
};

/* What a value is made of. Each only rises while a loop is looked at again. */
enum {
    RESCALES = 1 << 0, /* it has a partial that can bring a cotangent back into range */
    POWER = 1 << 1,    /* a product or the like, or a sum of squares: not just some coordinate */
    ADRIFT = 1 << 2,   /* no input is a term of it, whose gradient would hold its cotangent */
    TOTAL = 1 << 3     /* a sum of several active terms, but for a short vector's squared length */
};

/* How terms come to a value. */
typedef enum {
    UNREACHED,
    /* From a pivot; or through a function such as exp, by whose argument a cotangent has the size
     * of the weight. They go on only while that is free. */
    IN_PASSING,
    THROUGH_PRODUCT,
    THROUGH_SUMS
} route;

typedef struct {
    unsigned traits;
    unsigned quotient_depth;
    uint32_t plain_uses; /* that may pass it a cotangent but no term */
    unsigned offered;    /* the operands for which this is no longer such a use, as bits */
    route route;
    ir_value joined_to; /* towards the one that stands for all that terms pass between */
    ir_value entry;     /* of that one: a value at which terms start */
} value_facts;

typedef struct {
    const activity *activity;
    const ir_func *fn;
    value_facts *of;
    factored_plan plan;
    bool changed;
} planner;

bool takes_cotangent(const activity *a, const ir_inst *user, unsigned operand)
{
    ir_op op = differentiated_as(user->op);
    if (op == IR_LOCAL_STORE && operand == 0)
        return false;
    return is_active(a, user->arg[operand]) &&
           (!ir_is_arithmetic(op) || partial_exists(op, operand));
}

/* It has one of several values, from other places in the kernel. */
static bool is_junction(ir_op op)
{
    return op == IR_PHI || op == IR_CARRY || op == IR_RESULT || op == IR_LOCAL_LOAD;
}

/* Whether its partial by an operand is at most one, and as a rule not much less. */
static bool has_unit_partial(ir_op op, unsigned operand)
{
    switch (differentiated_as(op)) {
    case IR_ADD:
    case IR_SUB:
    case IR_NEG:
    case IR_ABS:
    case IR_MIN:
    case IR_MAX:
    case IR_COPYSIGN:
    case IR_SELECT:
    case IR_NORM:
    case IR_CAST:
        return true;
    case IR_FMA:
        return operand == 2;
    default:
        return is_junction(op);
    }
}

bool scales_mildly(const ir_func *fn, const ir_inst *inst, unsigned operand)
{
    const ir_inst *other = ir_at(fn, inst->arg[1]);
    if (operand != 0 || !(is_product(inst->op) || inst->op == IR_DIV) || other->op != IR_CONSTANT)
        return false;
    double size = fabs(ir_to_double(other->type, other->bits));
    return fmax(size, 1 / size) <= LARGEST_MILD_CONSTANT && ir_at(fn, inst->arg[0])->op != IR_CARRY;
}

static bool takes_pure_number(ir_op op)
{
    return op == IR_EXP || (op >= IR_SIN && op <= IR_ERFCINV && op != IR_ATAN && op != IR_ATAN2);
}

/* --------------------------------------------------------------------- what values are made of */

static unsigned traits_of(const planner *p, const ir_inst *inst)
{
    ir_op op = differentiated_as(inst->op);
    bool adds = op == IR_ADD || op == IR_SUB || op == IR_FMA || op == IR_NORM;
    unsigned any = 0;
    unsigned all = ~0U;
    unsigned addends = 0;
    bool has_own_term = false;
    for (unsigned i = 0; i < IR_MAX_OPERANDS; i++) {
        const value_facts *operand = &p->of[inst->arg[i]];
        if (!takes_cotangent(p->activity, inst, i))
            continue;
        if (scales_mildly(p->fn, inst, i)) {
            any |= RESCALES;
        } else if (!has_unit_partial(op, i)) {
            bool is_wave = op == IR_SIN || op == IR_COS;
            any |= is_wave ? operand->traits & (RESCALES | POWER) : RESCALES | POWER;
            has_own_term = true;
            continue;
        }
        /* A vector that is also used as such has cotangents of this size anyway. */
        unsigned traits = op == IR_NORM && operand->plain_uses > 1 ? 0 : operand->traits;
        any |= traits;
        all &= traits;
        addends++;
    }

    if (op == IR_CARRY && !is_active(p->activity, inst->arg[0]))
        any |= ADRIFT;
    if (op == IR_FMA && has_own_term && addends && !is_square(inst))
        any &= ~(unsigned)POWER;
    if (has_own_term || adds)
        any = (any & ~(unsigned)ADRIFT) | (all & ADRIFT);
    bool extends_length = is_square(inst) && ir_at(p->fn, inst->arg[2])->op != IR_CARRY;
    if ((op == IR_ADD || op == IR_FMA) && addends + has_own_term > 1 && !extends_length)
        any |= TOTAL;
    return any;
}

static unsigned quotient_depth_of(const planner *p, const ir_inst *inst)
{
    unsigned deepest = 0;
    for (unsigned i = 0; i < IR_MAX_OPERANDS; i++) {
        if (!takes_cotangent(p->activity, inst, i))
            continue;
        const value_facts *operand = &p->of[inst->arg[i]];
        bool divides = inst->op == IR_DIV && i == 1 && operand->traits & RESCALES;
        unsigned depth = operand->quotient_depth + divides;
        deepest = depth > deepest ? depth : deepest;
    }
    return deepest > DEEPEST_QUOTIENT ? DEEPEST_QUOTIENT + 1 : deepest;
}

/* Gives whether that is news. */
static bool raise_facts(value_facts *facts, unsigned traits, unsigned quotient_depth)
{
    bool rises = traits & ~facts->traits || quotient_depth > facts->quotient_depth;
    facts->traits |= traits;
    if (quotient_depth > facts->quotient_depth)
        facts->quotient_depth = quotient_depth;
    return rises;
}

static bool classify_value(planner *p, ir_value v)
{
    const ir_inst *inst = ir_at(p->fn, v);
    ir_op op = differentiated_as(inst->op);
    return is_active(p->activity, v) && (ir_is_arithmetic(op) || has_unit_partial(op, 0)) &&
           raise_facts(&p->of[v], traits_of(p, inst), quotient_depth_of(p, inst));
}

/* A load from a local array sees only the stores that can come before it, so each loop is gone
 * through until its next trip would see nothing new. Gives 0 if a scalar rose; else the earliest
 * local array that did, or `last`. */
static ir_value classify(planner *p, ir_value first, ir_value last)
{
    ir_value earliest = last;
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        ir_value risen = last;
        if (inst->op == IR_LOOP && p->activity->has_adjoint[v]) {
            for (ir_value seen; (seen = classify(p, v + 1, inst->link)) < v;)
                risen = seen < risen ? seen : risen;
            v = inst->link;
        } else if (inst->op == IR_LOCAL) {
            p->of[v] = (value_facts){.traits = ADRIFT};
        } else if (inst->op == IR_LOCAL_STORE) {
            const value_facts *stored = &p->of[inst->arg[2]];
            if (raise_facts(&p->of[inst->arg[0]], stored->traits, stored->quotient_depth))
                risen = inst->arg[0];
        } else if (classify_value(p, v)) {
            risen = 0;
        }
        earliest = risen < earliest ? risen : earliest;
    }
    return earliest;
}

/* ------------------------------------------------------------------------------ where terms go */

static bool has_traits(const planner *p, ir_value v, unsigned traits)
{
    return (p->of[v].traits & traits) == traits;
}

static bool is_worth_keeping(const planner *p, ir_value v)
{
    const value_facts *facts = &p->of[v];
    const ir_inst *inst = ir_at(p->fn, v);
    if (facts->route == UNREACHED || !has_traits(p, v, RESCALES) || ir_is_half(inst->type))
        return false;
    if (inst->op == IR_LOCAL_LOAD && p->fn->block.form != IR_ONE_THREAD)
        return false; /* threads add to a tile's cotangent in any order */
    if (!facts->plain_uses && (!is_junction(inst->op) || inst->op == IR_PHI))
        return true;
    if (facts->route == IN_PASSING)
        return false;

    bool is_alone = inst->op == IR_RESULT && !facts->plain_uses;
    bool is_divisor = facts->route == THROUGH_SUMS;
    if (has_traits(p, v, ADRIFT))
        return has_traits(p, v, POWER) || is_divisor || is_alone;
    return has_traits(p, v, POWER) && is_divisor;
}

static bool divides_by_total(const planner *p, const ir_inst *inst)
{
    return inst->op == IR_DIV && has_traits(p, inst->arg[1], POWER | ADRIFT | TOTAL);
}

static ir_value find_share(const planner *p, const ir_inst *inst)
{
    ir_value share = divides_by_total(p, inst) ? inst->arg[0] : 0;
    for (int i = 0; i < 2 && is_product(inst->op) && !is_square(inst); i++) {
        const ir_inst *factor = ir_at(p->fn, inst->arg[i]);
        if (divides_by_total(p, factor) && !is_active(p->activity, factor->arg[0]))
            share = inst->arg[1 - i];
    }
    return has_traits(p, share, RESCALES | ADRIFT) ? share : 0;
}

static void keep(planner *p, ir_value v)
{
    p->changed |= !p->plan.keeps[v];
    p->plan.keeps[v] = true;
}

static bool starts_term(const planner *p, ir_value v, unsigned operand)
{
    ir_op op = ir_at(p->fn, v)->op;
    return (p->plan.share[v] && operand < 2) ||
           (ir_is_arithmetic(op) && partial_has_factors(op, operand));
}

/* Whether the terms for an operand may have another factor on each trip of a loop. */
static bool varies_by_trip(const planner *p, ir_value user, unsigned operand)
{
    const ir_inst *inst = ir_at(p->fn, user);
    ir_value outermost = 0;
    for (ir_value v = inst->region; v > inst->arg[operand]; v = ir_at(p->fn, v)->region)
        outermost = ir_at(p->fn, v)->op == IR_LOOP ? v : outermost;
    return outermost && inst->op != IR_CARRY && !starts_term(p, user, operand) &&
           !is_same_on_each_trip(p->fn, outermost, user, 0);
}

static void offer(planner *p, ir_value user, unsigned operand, route by)
{
    const ir_inst *inst = ir_at(p->fn, user);
    value_facts *facts = &p->of[inst->arg[operand]];
    if (facts->quotient_depth > DEEPEST_QUOTIENT)
        by = IN_PASSING;
    if (by > facts->route) {
        facts->route = by;
        p->changed = true;
    }
    if (p->of[user].offered & 1U << operand)
        return;
    p->of[user].offered |= 1U << operand;
    facts->plain_uses -= !varies_by_trip(p, user, operand);
    p->changed = true;
}

static void route_terms(planner *p, ir_value v)
{
    const ir_inst *inst = ir_at(p->fn, v);
    ir_op op = differentiated_as(inst->op);
    ir_value holder = op == IR_LOCAL_STORE ? inst->arg[0] : v;
    if (op != IR_LOCAL && is_worth_keeping(p, v))
        keep(p, v);
    if (p->plan.keeps[v] && (op == IR_RESULT || op == IR_LOCAL_LOAD))
        keep(p, inst->arg[0]);
    p->plan.share[v] = find_share(p, inst);

    for (unsigned i = 0; i < IR_MAX_OPERANDS; i++) {
        if (!takes_cotangent(p->activity, inst, i))
            continue;
        route by = p->of[holder].route;
        if (takes_pure_number(op) || (by == THROUGH_PRODUCT && !has_traits(p, holder, ADRIFT)))
            by = IN_PASSING;
        else if (by == THROUGH_SUMS && op != IR_LOCAL_STORE && !has_unit_partial(op, i) &&
                 !scales_mildly(p->fn, inst, i))
            by = THROUGH_PRODUCT;

        if (starts_term(p, v, i))
            offer(p, v, i, THROUGH_SUMS);
        else if (p->plan.keeps[holder])
            offer(p, v, i, by);
    }
}

/* A sum of leaves is better a leaf itself, with one product for all of them. */
static bool only_adds_leaves(const planner *p, const ir_inst *inst)
{
    for (unsigned i = 0; i < IR_MAX_OPERANDS; i++) {
        if (takes_cotangent(p->activity, inst, i) &&
            (!has_unit_partial(inst->op, i) || p->plan.keeps[inst->arg[i]]))
            return false;
    }
    return ir_is_arithmetic(inst->op) && inst->op != IR_NORM;
}

/* --------------------------------------------------------------------- where terms are extra work
 */

static ir_value leader_of(planner *p, ir_value v)
{
    ir_value leader = v;
    while (p->of[leader].joined_to)
        leader = p->of[leader].joined_to;
    if (leader != v)
        p->of[v].joined_to = leader;
    return leader;
}

static void join_operands(planner *p, ir_value v)
{
    const ir_inst *inst = ir_at(p->fn, v);
    ir_value holder = inst->op == IR_LOCAL_STORE ? inst->arg[0] : v;
    for (unsigned i = 0; i < IR_MAX_OPERANDS && p->plan.keeps[holder]; i++) {
        if (!p->plan.keeps[inst->arg[i]] || !takes_cotangent(p->activity, inst, i))
            continue;
        ir_value a = leader_of(p, holder);
        ir_value b = leader_of(p, inst->arg[i]);
        if (a != b)
            p->of[a > b ? a : b].joined_to = a > b ? b : a;
    }
}

/* Terms that start at two values have two weights, and so are swept apart or merged. */
static void note_entries(planner *p, ir_value v)
{
    const ir_inst *inst = ir_at(p->fn, v);
    for (unsigned i = 0; i < IR_MAX_OPERANDS; i++) {
        if (!p->plan.keeps[inst->arg[i]] || !starts_term(p, v, i))
            continue;
        p->plan.starts_term[v] = true;
        if (p->plan.keeps[v])
            continue;
        ir_value leader = leader_of(p, inst->arg[i]);
        p->plan.is_rare[leader] |= p->of[leader].entry && p->of[leader].entry != inst->arg[i];
        p->of[leader].entry = inst->arg[i];
    }
}

/* A carry's term would be merged with a new one on each trip, if they start in its loop. */
static bool is_extra_work(planner *p, ir_value v)
{
    const ir_inst *inst = ir_at(p->fn, v);
    ir_value entry = p->of[leader_of(p, v)].entry;
    bool merges =
        inst->op == IR_CARRY && entry > inst->region && entry < ir_end_of(p->fn, inst->region);
    return merges || p->of[v].plain_uses || inst->op == IR_LOCAL;
}

static void find_rare_values(planner *p)
{
    uint32_t count = p->fn->insts.count;
    for (ir_value v = 1; v < count; v++) {
        if (p->activity->has_adjoint[v])
            join_operands(p, v);
    }
    for (ir_value v = 1; v < count; v++) {
        if (p->activity->has_adjoint[v])
            note_entries(p, v);
    }
    for (ir_value v = 1; v < count; v++) {
        if (p->plan.keeps[v] && is_extra_work(p, v))
            p->plan.is_rare[leader_of(p, v)] = true;
    }
    for (ir_value v = 1; v < count; v++)
        p->plan.is_rare[v] = p->plan.is_rare[leader_of(p, v)];
}

factored_plan plan_factoring(arena *memory, const activity *a)
{
    const ir_func *fn = a->fn;
    planner p = {a, fn, NEW_ARRAY(memory, value_facts, fn->insts.count), .changed = true};
    p.plan.keeps = NEW_ARRAY(memory, bool, fn->insts.count);
    p.plan.is_rare = NEW_ARRAY(memory, bool, fn->insts.count);
    p.plan.starts_term = NEW_ARRAY(memory, bool, fn->insts.count);
    p.plan.share = NEW_ARRAY(memory, ir_value, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool passes_cotangents = a->has_adjoint[v] || inst->op == IR_PROPAGATE;
        for (unsigned i = 0; i < IR_MAX_OPERANDS && passes_cotangents; i++)
            p.of[inst->arg[i]].plain_uses += takes_cotangent(a, inst, i);
    }
    classify(&p, 1, fn->insts.count);

    while (p.changed) {
        p.changed = false;
        for (ir_value v = fn->insts.count - 1; v > 0; v--) {
            if (a->has_adjoint[v])
                route_terms(&p, v);
        }
    }
    for (ir_value v = 1; v < fn->insts.count; v++)
        p.plan.keeps[v] = p.plan.keeps[v] && !only_adds_leaves(&p, ir_at(fn, v));
    find_rare_values(&p);
    return p.plan;
}
