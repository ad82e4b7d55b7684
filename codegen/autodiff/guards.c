/* Derivatives behind a guard such as `if length(v) > 0`.
 *
 * The other side runs only at v = 0, so it tells nothing of the derivative by v. Where it gives the
 * value that the guarded side tends to, it gets that side's derivative by v. Those by anything else
 * stay its own. This holds for what comes out of the branch, and what both sides store in one cell.
 *
 * Leaves: locals to promote, and each guard's condition detached, so that a later run passes it. */
#include <float.h>

#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/limit.h"
#include "codegen/autodiff/partials.h"

enum {
    DEEPEST_FACTOR = 4,
    ROUNDING_ULPS = 8
};

typedef struct {
    rewriter r;
    limiter *limits;
} job;

/* ------------------------------------------------------------------------------------ finding */

static bool find_length(const ir_func *fn, ir_value scaled, int depth, guard *g)
{
    const ir_inst *inst = ir_at(fn, scaled);
    g->length = scaled;
    g->vector = length_components(fn, scaled);
    if (!g->vector.count && inst->op != IR_MUL)
        g->vector = squared_components(fn, scaled);
    if (g->vector.count)
        return g->vector.count <= 3;
    return inst->op == IR_MUL && depth < DEEPEST_FACTOR &&
           (find_length(fn, inst->arg[0], depth + 1, g) ||
            find_length(fn, inst->arg[1], depth + 1, g));
}

/* The side of a branch or select that runs at rest: 0 if the condition holds, else 1. -1 if it is
 * no guard. */
static int side_at_rest(const ir_func *fn, const ir_inst *choice, guard *g)
{
    if (choice->op != IR_IF && (choice->op != IR_SELECT || !ir_is_float(choice->type)))
        return -1;
    bool holds = true;
    *g = (guard){.test = bare_test(fn, choice->arg[0], &holds)};
    const ir_inst *test = ir_at(fn, g->test);
    if (test->op != IR_LT && test->op != IR_LE && test->op != IR_EQ && test->op != IR_NE)
        return -1;
    ir_value bound = test->arg[test->op != IR_LT];
    g->scaled = test->arg[test->op == IR_LT];
    if (!ir_equals(fn, bound, 0) || !find_length(fn, g->scaled, 0, g))
        return -1;
    return holds == holds_away_from_rest(test);
}

bool has_guard(const ir_func *fn)
{
    guard g;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (side_at_rest(fn, ir_at(fn, v), &g) >= 0)
            return true;
    }
    return false;
}

/* The guarded side's last store to the cell of another, if that is not in a further region. */
static const ir_inst *matching_store(const ir_func *fn, const guard *g, const ir_inst *store)
{
    for (ir_value v = g->last - 1; v > g->first; v--) {
        const ir_inst *inst = ir_at(fn, v);
        if (ir_usage_of(inst->op) & IR_WRITES && inst->root == store->root &&
            inst->bits == store->bits && is_same_value(fn, inst->arg[0], store->arg[0]))
            return inst->op == IR_STORE && inst->region == g->first ? inst : NULL;
    }
    return NULL;
}

/* ---------------------------------------------------------------------------------- rewriting */

/* A direction has no limit, but its product with a function of the length may have one. So it is
 * marked as one whatever stands in for it, for removable.c. 0 if `guarded` is something else. */
static ir_value as_direction(job *j, ir_value guarded)
{
    ir_func *fn = j->r.to;
    const ir_inst *quotient = ir_at(j->r.from, guarded);
    ir_value limit = quotient->op == IR_DIV || quotient->op == IR_UNIT
                         ? limit_of(j->limits, guarded, LIMIT_TAKEN)
                         : 0;
    ir_inst unit = *ir_at(fn, limit);
    if (unit.op != IR_UNIT)
        return 0;
    unit.arg[2] = guarded_length(j->limits);
    unit.arg[0] = ir_real(fn, unit.type, 0);
    return only_where(fn, is_at_rest(j->limits), ir_emit(fn, unit));
}

/* Emits a zero with the derivative that `other` lacks; or gives 0. */
static ir_value missing_derivative(job *j, ir_value guarded, ir_value other)
{
    ir_func *fn = j->r.to;
    ir_value limit = limit_of(j->limits, guarded, LIMIT_TAKEN);
    ir_value fixed_limit = limit ? limit_of(j->limits, guarded, LIMIT_TAKEN | LIMIT_FIXED) : 0;
    ir_value fixed_other = fixed_limit ? limit_of(j->limits, other, LIMIT_FIXED) : 0;
    if (!fixed_other)
        return 0;

    ir_type type = ir_type_of(fn, limit);
    double share = ROUNDING_ULPS * (type == IR_F64 ? DBL_EPSILON : FLT_EPSILON);
    ir_value size = ir_unary(fn, IR_ABS, j->r.map[other]);
    ir_value rounding = ir_binary(fn, IR_MUL, size, ir_real(fn, type, share));
    ir_value gap = ir_binary(fn, IR_SUB, limit, j->r.map[other]);
    ir_value meets = ir_binary(fn, IR_LE, ir_unary(fn, IR_ABS, gap), rounding);
    ir_value fixed_gap = ir_binary(fn, IR_SUB, fixed_limit, fixed_other);
    return only_where(fn, ir_binary(fn, IR_AND, is_at_rest(j->limits), meets),
                      ir_binary(fn, IR_SUB, gap, fixed_gap));
}

static ir_value rejoined(ir_func *fn, ir_value value, ir_value term)
{
    return term ? ir_binary(fn, IR_REJOIN, value, term) : value;
}

/* Emits `other`, from the side at rest, with the derivative of `guarded` by the vector. */
static ir_value with_limit(job *j, ir_value guarded, ir_value other)
{
    if (!depends_on_vector(j->limits, guarded))
        return j->r.map[other];
    ir_value term = as_direction(j, guarded);
    return rejoined(j->r.to, j->r.map[other], term ? term : missing_derivative(j, guarded, other));
}

static ir_inst with_detached_condition(job *j, ir_value choice)
{
    ir_inst inst = rewrite_operands(&j->r, choice);
    inst.arg[0] = ir_unary(j->r.to, IR_DETACH, inst.arg[0]);
    return inst;
}

/* The limit gets a branch of its own, so that it costs nothing elsewhere. */
static void copy_select(job *j, ir_value select, const guard *g, int rest)
{
    ir_func *fn = j->r.to;
    const ir_inst *old = ir_at(j->r.from, select);
    ir_inst inst = with_detached_condition(j, select);
    ir_value guarded = old->arg[1 + !rest];
    limiter_enter(j->limits, g);
    ir_value term = depends_on_vector(j->limits, guarded) ? as_direction(j, guarded) : 0;
    if (!term && depends_on_vector(j->limits, guarded)) {
        ir_value kept = ir_variable(fn, ir_real(fn, inst.type, 0));
        ir_if(fn, rest ? ir_unary(fn, IR_NOT, inst.arg[0]) : inst.arg[0]);
        term = missing_derivative(j, guarded, old->arg[1 + rest]);
        if (term)
            ir_set(fn, kept, term);
        ir_end(fn);
        term = term ? ir_get(fn, kept) : 0;
    }
    inst.arg[1 + rest] = rejoined(fn, inst.arg[1 + rest], term);
    j->r.map[select] = ir_emit(fn, inst);
}

static void copy_range(job *j, ir_value first, ir_value last, const guard *around);

static void copy_branch(job *j, ir_value branch, guard g, int rest)
{
    const ir_func *from = j->r.from;
    const ir_value bounds[] = {branch, ir_at(from, branch)->link, ir_end_of(from, branch)};
    g.first = bounds[!rest];
    g.last = bounds[!rest + 1];
    g.end = bounds[2];
    uint32_t phi_count = ir_next(from, branch) - g.end - 1;
    ir_value *at_rest = NEW_ARRAY(j->r.to->memory, ir_value, phi_count);

    j->r.map[branch] = ir_emit(j->r.to, with_detached_condition(j, branch));
    for (int side = 0; side < 2; side++) {
        copy_range(j, bounds[side] + 1, bounds[side + 1], side == rest ? &g : NULL);
        limiter_enter(j->limits, &g);
        for (uint32_t i = 0; i < phi_count && side == rest; i++) {
            const ir_inst *phi = ir_at(from, g.end + 1 + i);
            at_rest[i] = with_limit(j, phi->arg[!rest], phi->arg[rest]);
        }
        rewrite_copy(&j->r, bounds[side + 1]);
    }
    for (uint32_t i = 0; i < phi_count; i++) {
        ir_inst phi = rewrite_operands(&j->r, g.end + 1 + i);
        phi.arg[rest] = at_rest[i];
        j->r.map[g.end + 1 + i] = ir_emit(j->r.to, phi);
    }
}

static void copy_store(job *j, ir_value store, const guard *g)
{
    const ir_inst *old = ir_at(j->r.from, store);
    const ir_inst *guarded = matching_store(j->r.from, g, old);
    ir_inst inst = rewrite_operands(&j->r, store);
    limiter_enter(j->limits, g);
    if (guarded)
        inst.arg[1] = with_limit(j, guarded->arg[1], old->arg[1]);
    j->r.map[store] = ir_emit(j->r.to, inst);
}

/* `around` is the guard whose side at rest this is, or NULL. */
static void copy_range(job *j, ir_value first, ir_value last, const guard *around)
{
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(j->r.from, v);
        guard g;
        int rest = side_at_rest(j->r.from, inst, &g);
        if (inst->op == IR_RULE) {
            v = rewrite_rule(&j->r, v);
        } else if (rest >= 0 && inst->op == IR_IF) {
            copy_branch(j, v, g, rest);
            v = ir_next(j->r.from, v) - 1;
        } else if (rest >= 0) {
            copy_select(j, v, &g, rest);
        } else if (around && inst->op == IR_STORE && inst->region == first - 1) {
            copy_store(j, v, around);
        } else {
            rewrite_copy(&j->r, v);
        }
    }
}

ir_func *pass_take_limits(arena *memory, const ir_func *fn)
{
    job j = {.r = rewrite_begin(memory, fn)};
    j.limits = limiter_begin(&j.r);
    copy_range(&j, 1, fn->insts.count, NULL);
    return j.r.to;
}
