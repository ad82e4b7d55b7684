/* Derivatives behind a guard such as `if length(v) > 0`.
 *
 * The other side runs only at v = 0, so it tells nothing of the derivative by v. So the guarded
 * side is tried out there too. Where the other gives the value that it tends to, it gets that
 * side's derivative by v. Those by anything else stay its own. This holds for what comes out of the
 * branch and for each cell that is written.
 *
 * What comes out is also marked as standing for the guarded side's value, whether or not that has a
 * limit. A direction has none, but its product with a function of the length may.
 *
 * Leaves: locals to promote, and each guard's condition detached, so that a later run passes it. */
#include <math.h>

#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/partials.h"
#include "codegen/autodiff/trial.h"

bool has_guard(const ir_func *fn)
{
    guard g;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (find_guard(fn, v, &g))
            return true;
    }
    return false;
}

static ir_inst with_detached_condition(rewriter *r, ir_value choice)
{
    ir_inst inst = rewrite_operands(r, choice);
    inst.arg[0] = ir_unary(r->to, IR_DETACH, inst.arg[0]);
    return inst;
}

static ir_value standing_for(ir_func *fn, ir_value other, ir_value guarded, ir_value at_rest)
{
    ir_value one = ir_real(fn, ir_type_of(fn, other), 1);
    return ir_ternary(fn, IR_SELECT, at_rest, ir_ternary(fn, IR_UNIT, other, guarded, one), other);
}

/* The limit gets a branch of its own, so that it costs nothing elsewhere. */
static void copy_select(limiter *l, const guard *g)
{
    rewriter *r = l->r;
    ir_func *fn = r->to;
    const ir_inst *old = ir_at(r->from, g->choice);
    ir_inst inst = with_detached_condition(r, g->choice);
    ir_value guarded = old->arg[1 + !g->rest];
    ir_value *other = &inst.arg[1 + g->rest];
    limiter_enter(l, g);
    ir_value at_rest = depends_on_vector(l, guarded) ? is_at_rest(l) : 0;
    if (at_rest) {
        ir_value term = ir_variable(fn, ir_real(fn, inst.type, 0));
        ir_if(fn, at_rest);
        limit reached = {{limit_of(l, guarded, LIMIT_FREE), limit_of(l, guarded, LIMIT_FIXED)}};
        ir_value fixed = without_vector(l, old->arg[1 + g->rest]);
        ir_set(fn, term, missing_derivative(l, reached, *other, fixed, may_hide_limit(l, guarded)));
        ir_end(fn);
        *other = standing_for(fn, rejoin_limit(fn, *other, ir_get(fn, term), REJOIN_ADDED),
                              r->map[guarded], at_rest);
    }
    r->map[g->choice] = ir_emit(fn, inst);
}

/* The side at rest of a guard whose other side has been tried. */
typedef struct {
    const guard *g;
    trial tried;
} resting_side;

/* Emits the old value `other` with the derivative that it lacks, for a phi or a write. */
static ir_value with_limit(limiter *l, const resting_side *side, ir_value receiver, ir_value other)
{
    ir_func *fn = l->r->to;
    const limit *locals = &side->tried.given[receiver - side->g->choice];
    ir_value given = l->r->map[other];
    if (!locals->as[LIMIT_FREE])
        return given;
    if (l->g.choice != side->g->choice)
        limiter_enter(l, side->g);

    ir_type type = widened(ir_type_of(fn, given));
    limit reached = {{ir_get(fn, locals->as[LIMIT_FREE]), ir_get(fn, locals->as[LIMIT_FIXED])}};
    ir_value fixed = without_vector(l, other);
    ir_value wide = ir_cast(fn, type, given);
    ir_value term = missing_derivative(l, reached, wide, fixed ? ir_cast(fn, type, fixed) : 0,
                                       ir_get(fn, side->tried.is_unknown));
    return ir_cast(fn, ir_type_of(fn, given), rejoin_limit(fn, wide, term, REJOIN_ADDED));
}

static void copy_range(limiter *l, ir_value first, ir_value last, const resting_side *around);

/* Sets `leaving` to what it gives each phi. */
static void copy_side_at_rest(limiter *l, const guard *g, ir_value side, ir_value *leaving)
{
    rewriter *r = l->r;
    limiter_enter(l, g);
    ir_value at_rest = is_worth_trying(l) ? is_at_rest(l) : 0;
    bool is_first = at_rest && !is_tried_afterwards(l);
    resting_side tried = {g, is_first ? try_guarded_side(l, at_rest) : (trial){0}};
    copy_range(l, side + 1, ir_at(r->from, side)->link, is_first ? &tried : NULL);
    if (at_rest && !is_first) {
        limiter_enter(l, g);
        tried.tried = try_guarded_side(l, at_rest);
    }

    ir_value first = ir_end_of(r->from, side) + 1;
    for (ir_value v = first; v < ir_next(r->from, g->choice); v++) {
        const ir_inst *phi = ir_at(r->from, v);
        leaving[v - first] = r->map[phi->arg[g->rest]];
        if (!at_rest || !ir_is_float(phi->type))
            continue;
        ir_value reached = ir_get(r->to, tried.tried.given[v - g->choice].as[LIMIT_FREE]);
        ir_value value = with_limit(l, &tried, v, phi->arg[g->rest]);
        leaving[v - first] =
            ir_ternary(r->to, IR_UNIT, value, reached, ir_real(r->to, phi->type, 1));
    }
}

static void copy_branch(limiter *l, const guard *g, const resting_side *around)
{
    rewriter *r = l->r;
    ir_value branch = g->choice;
    const ir_value bounds[] = {branch, ir_at(r->from, branch)->link, ir_end_of(r->from, branch)};
    uint32_t phi_count = ir_next(r->from, branch) - bounds[2] - 1;
    ir_value *leaving = NEW_ARRAY(r->to->memory, ir_value, phi_count);

    r->map[branch] = ir_emit(r->to, with_detached_condition(r, branch));
    for (int side = 0; side < 2; side++) {
        if (side == g->rest)
            copy_side_at_rest(l, g, bounds[side], leaving);
        else
            copy_range(l, bounds[side] + 1, bounds[side + 1], around);
        rewrite_copy(r, bounds[side + 1]);
    }
    for (uint32_t i = 0; i < phi_count; i++) {
        ir_inst phi = rewrite_operands(r, bounds[2] + 1 + i);
        phi.arg[g->rest] = leaving[i];
        r->map[bounds[2] + 1 + i] = ir_emit(r->to, phi);
    }
}

static void copy_range(limiter *l, ir_value first, ir_value last, const resting_side *around)
{
    rewriter *r = l->r;
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(r->from, v);
        guard g;
        bool is_guard = find_guard(r->from, v, &g);
        if (inst->op == IR_RULE) {
            v = rewrite_rule(r, v);
        } else if (is_guard && inst->op == IR_IF) {
            copy_branch(l, &g, around);
            v = ir_next(r->from, v) - 1;
        } else if (is_guard) {
            copy_select(l, &g);
        } else if (around && is_float_write(inst)) {
            ir_inst write = rewrite_operands(r, v);
            write.arg[inst->op == IR_LOCAL_STORE ? 2 : 1] =
                with_limit(l, around, v, written_by(inst));
            r->map[v] = ir_emit(r->to, write);
        } else {
            rewrite_copy(r, v);
        }
    }
}

ir_func *pass_take_limits(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    limiter l = limiter_begin(&r);
    copy_range(&l, 1, fn->insts.count, NULL);
    return r.to;
}
