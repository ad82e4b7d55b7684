/* Removable singularities of a length.
 *
 * At v = 0 neither t = length(v) nor n = v / t has a derivative. Yet n * sin(t) is smooth, and near
 * zero its plain second derivative is a difference of terms of size 1 / t, which rounding wipes
 * out. So each value that has a pole in t is followed, as a Laurent series. Where a product,
 * quotient or sum cancels the pole, it keeps its value and gets the derivative of its tail, which
 * never divides by t. Whether the pole cancels may show only at run time.
 *
 * The derivative of a length is a direction too. So the same pass, on an adjoint, finds the
 * curvature of length(v) ** 2.
 *
 * Leaves: no IR_UNIT outside rules. */
#include <float.h>
#include <math.h>

#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/partials.h"
#include "codegen/autodiff/unseen.h"
#include "codegen/autodiff/vanishing.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

enum {
    /* The value of (1 - cos(t)) / (t * t) is lost too, so the products that it enters take their
     * derivatives from its tail. This many reach the end of a product of matrices. */
    PRODUCTS_AFTER_NOISE = 4,
    ROUNDING_ULPS = 8,
    LARGEST_DRAFT = IR_MAX_DRAFTED / 2
};

/* Drafted values, for one of the function's. */
typedef struct {
    ir_value zone; /* if it was given another derivative: where, and that of what */
    ir_value smooth;
    ir_value better; /* a more accurate value, for this many more products to differentiate */
    uint8_t products;
} note;

typedef struct {
    draft d;
    expander *all;
    origins *from;
    note *of;
    bool is_derivative;
} job;

/* They are zero, but have a derivative by whatever made them so. Where a power of the length leaves
 * the range, what needs it is left out, as it is at rest. */
static ir_value vanished_poles(expansion *e, series *x)
{
    ir_func *fn = e->t.d->fn;
    ir_value length = ir_cast(fn, x->type, e->t.length);
    ir_value one = ir_real(fn, x->type, 1);
    ir_value power = one;
    ir_value sum = 0;
    for (int order = 1; order <= -x->low; order++) {
        power = times(fn, power, length);
        ir_value is_lost = is_too_short(fn, power);
        ir_value is_steep = is_too_short(fn, times(fn, power, length));
        ir_value held = ir_unary(fn, IR_DETACH, ir_ternary(fn, IR_SELECT, is_lost, one, power));
        ir_value divisor = ir_ternary(fn, IR_SELECT, is_steep, held, power);
        ir_value inverse =
            only_where(fn, ir_unary(fn, IR_NOT, is_lost), ir_binary(fn, IR_DIV, one, divisor));
        sum = plus(fn, sum, times(fn, coefficient_of(&e->t, x, -order).value, inverse));
    }
    return sum;
}

/* Emits whether what stands in for a part of the value at rest leaves it at its limit. */
static ir_value is_continuous(expansion *e, ir_value value, ir_value limit)
{
    ir_func *fn = e->t.d->fn;
    ir_type type = ir_type_of(fn, value);
    double share = ROUNDING_ULPS * (type == IR_F64 ? DBL_EPSILON : FLT_EPSILON);
    ir_value rounding = scaled(fn, ir_unary(fn, IR_ABS, value), share);
    ir_value least = ir_real(fn, type, sqrt(type == IR_F64 ? DBL_MIN : FLT_MIN));
    ir_value gap = ir_unary(fn, IR_ABS, ir_binary(fn, IR_SUB, limit, value));
    ir_value meets = ir_binary(fn, IR_LE, gap, plus(fn, rounding, least));
    return ir_binary(fn, IR_OR, meets, ir_unary(fn, IR_NOT, e->t.is_short));
}

static ir_value with_derivative(ir_func *fn, ir_value value, ir_value zone, ir_value smooth)
{
    ir_value rejoined = rejoin_limit(fn, ir_unary(fn, IR_DETACH, value), smooth, REJOIN_INSTEAD);
    return ir_ternary(fn, IR_SELECT, zone, rejoined, value);
}

/* Whether its pole is only the sign of a number, which is level everywhere but at rest. */
static bool is_sign(const expansion *e, const series *x)
{
    return e->vector.count == 1 && !(x->flags & SERIES_DIVIDED);
}

/* Gives `v` the derivative of the tail of `x`, where that holds and so does `gate`, if there is
 * one. A gate that is rarely open gets a branch. Gives the replacement. */
static ir_value take_tail(job *j, expansion *e, ir_value v, series *x, ir_value gate, bool is_rare)
{
    ir_func *fn = j->d.fn;
    ir_value present = draft_present(&j->d, v);
    bool takes_value = x->flags & SERIES_IS_LIMIT;
    bool is_only_at_rest = j->is_derivative && x->low < 0 && !takes_value;
    tail rest =
        is_only_at_rest ? (tail){coefficient_of(&e->t, x, 0).value, 0} : tail_of(&e->t, x, 0);
    ir_value poles = is_only_at_rest || takes_value || is_sign(e, x) ? 0 : vanished_poles(e, x);
    ir_value smooth = or_zero(fn, x->type, plus(fn, rest.value, poles));
    if (x->flags & SERIES_STANDS_IN && !takes_value)
        rest.holds = both(fn, rest.holds, is_continuous(e, present, smooth));

    ir_value zone = both(fn, gate, both(fn, rest.holds, is_finite(fn, smooth)));
    if (is_only_at_rest) {
        smooth = draft_when(&j->d, gate, smooth, ir_real(fn, x->type, NAN));
        zone = is_finite(fn, smooth);
    }
    zone = ir_unary(fn, IR_DETACH, zone); /* so that it is not taken for a guard */

    ir_value better = ir_ternary(fn, IR_SELECT, zone, smooth, present);
    ir_value made = takes_value ? better : with_derivative(fn, present, zone, smooth);
    if (is_rare && !is_only_at_rest && !takes_value) {
        better = draft_when(&j->d, gate, better, present);
        made = draft_when(&j->d, gate, made, present);
    }
    draft_replace(&j->d, v, made);
    note *known = &j->of[v];
    if (x->flags & SERIES_DIVIDED && x->flags & SERIES_HAS_SUM && !takes_value) {
        known->better = better;
        known->products = PRODUCTS_AFTER_NOISE;
    }
    known->zone = known->zone ? ir_int(fn, IR_BOOL, true) : zone;
    known->smooth = known->smooth ? made : smooth;
    return made;
}

/* Whether it may cancel a pole. One of its own must be simple, as in a spring's damping. */
static bool is_factor(expansion *e, series *x)
{
    if (!(x->flags & SERIES_MOVES) || x->flags & SERIES_HIDES_POLE)
        return false;
    return lowest_power(&e->t, x) >= (x->high == ENDLESS ? 0 : -1) && may_vanish(&e->t, x);
}

/* Whether an instruction brings together what might cancel a pole. */
static bool may_cancel(expansion *e, const ir_inst *inst)
{
    series *sides[] = {expand(e, inst->arg[0]), expand(e, inst->arg[1])};
    ir_value is_chosen = 0;
    if (inst->op == IR_DIV)
        return vanishing_side(&e->t, sides[1], &is_chosen) && is_factor(e, sides[0]);
    for (int side = 0; side < 2 && is_product(inst->op); side++) {
        bool has_pole =
            lowest_power(&e->t, sides[side]) < 0 || sides[side]->flags & SERIES_HIDES_POLE;
        if (has_pole && is_factor(e, sides[!side]))
            return true;
    }
    return false;
}

static bool has_operand_with_pole(expansion *e, const ir_inst *inst)
{
    for (int i = 0; i < (inst->op == IR_DIV ? 1 : 3) && inst->arg[i]; i++) {
        series *operand = expand(e, inst->arg[i]);
        if (operand->steep || lowest_power(&e->t, operand) < 0)
            return true;
    }
    return false;
}

/* A product as it is for the choices that make a factor vanish, if no others can; else NULL. */
static series *where_chosen(expansion *e, const ir_inst *inst, ir_value *is_chosen)
{
    series_variable *t = &e->t;
    for (int side = 0; side < 2 && is_product(inst->op); side++) {
        series *factor = expand(e, inst->arg[side]);
        series *chosen =
            may_vanish_by_chance(t, factor) ? NULL : vanishing_side(t, factor, is_chosen);
        series *x = chosen ? series_product(t, chosen, expand(e, inst->arg[!side])) : NULL;
        if (x && inst->op == IR_FMA)
            x = series_sum(t, x, expand(e, inst->arg[2]));
        if (x && lowest_power(t, x) >= 0)
            return x;
    }
    return NULL;
}

/* For a pole that cancels only for some data. Gives the replacement, or 0. */
static ir_value cancel_at_run_time(job *j, expansion *e, ir_value v, series *x)
{
    ir_func *fn = j->d.fn;
    ir_inst inst = *ir_at(fn, v);
    ir_value is_chosen = 0;
    series *chosen = j->is_derivative ? NULL : where_chosen(e, &inst, &is_chosen);
    if (chosen)
        return take_tail(j, e, v, chosen, both(fn, has_vector(e, v), is_chosen), false);

    ir_value rest =
        j->is_derivative ? coefficient_of(&e->t, x, 0).value : tail_of(&e->t, x, 0).value;
    ir_value gate = both(fn, has_vector(e, v), poles_of(&e->t, x).vanishes);
    if (!rest || ir_equals(fn, gate, 0))
        return 0;
    if (j->is_derivative)
        gate = draft_when(&j->d, e->t.is_short, gate, ir_int(fn, IR_BOOL, false));
    else if (is_sign(e, x))
        gate = both(fn, e->t.is_short, gate);
    return take_tail(j, e, v, x, gate, true);
}

/* Gives whether the value may still have a pole. */
static bool cancel_pole(job *j, expansion *e, ir_value v)
{
    ir_func *fn = j->d.fn;
    ir_inst inst = *ir_at(fn, v);
    fn->loc = inst.loc;
    if (fn->insts.count > LARGEST_DRAFT) {
        if (is_product(inst.op))
            refuse_unexpanded(e, v);
        return true;
    }
    series *x = expand(e, draft_present(&j->d, v));
    bool is_meeting = may_cancel(e, &inst);
    bool divides = inst.op == IR_DIV && x->flags & SERIES_DIVIDED && is_meeting;

    ir_value made = 0;
    if (lowest_power(&e->t, x) < 0)
        made = is_meeting && !is_firm(&e->t, x) ? cancel_at_run_time(j, e, v, x) : 0;
    else if (divides || (x->flags & SERIES_MOVES && has_operand_with_pole(e, &inst)))
        made = take_tail(j, e, v, x, has_vector(e, v), false);
    if (made) {
        series *same =
            series_new(&e->t, (series){SERIES_SAME, .low = x->low, .a = x, .value = made});
        if (x->low >= 0 && !(x->flags & (SERIES_DIVIDED | SERIES_STANDS_IN)))
            same->flags &= ~(unsigned)SERIES_UNSOUND;
        set_series(e, made, same);
    }
    if (is_meeting && is_product(inst.op))
        refuse_if_hidden(e, v, x);
    write_stored_parts(&e->t);
    return x->low < 0 || x->steep || x->flags & SERIES_HIDES_POLE;
}

static void cancel_poles(job *j, ir_value v)
{
    length_set *poles = &j->from[v].poles;
    expansion *seen[MOST_LENGTHS] = {0};
    for (int i = 0; i < MOST_LENGTHS; i++) {
        seen[i] = poles->items[i] ? expansion_in(j->all, poles->items[i]) : NULL;
        if (seen[i] && !j->is_derivative && is_product(ir_at(j->d.fn, v)->op) &&
            is_of_earlier_phase(seen[i], v)) {
            refuse_if_from_tile(seen[i], j->from, poles->items[i], v);
            continue;
        }
        bool is_new = seen[i] && is_at_hand(seen[i], v);
        for (int k = 0; k < i && is_new; k++)
            is_new = !seen[k] || !is_at_hand(seen[k], v) || seen[k]->latest != seen[i]->latest ||
                     !is_same_vector(j->d.fn, &seen[k]->vector, &seen[i]->vector);
        if (!is_new || !cancel_pole(j, seen[i], v)) {
            poles->items[i] = 0;
        } else if (is_far(poles, i)) {
            hide_pole(seen[i], v);
            poles->steps[i] = 0;
        }
    }
}

/* Computes a value again from the better values of its operands. */
static void pass_on_better(job *j, ir_value v)
{
    ir_func *fn = j->d.fn;
    ir_inst inst = as_select(fn, ir_at(fn, v));
    note *made = &j->of[v];
    bool is_polynomial = can_cancel(inst.op) || inst.op == IR_NEG || inst.op == IR_SELECT;
    if (!(is_polynomial || inst.op == IR_CAST) || !ir_is_float(inst.type))
        return;
    for (int i = 0; i < 3; i++) {
        const note *operand = &j->of[inst.arg[i]];
        inst.arg[i] = operand->products ? operand->better : inst.arg[i];
        made->products = operand->products > made->products ? operand->products : made->products;
    }
    if (!made->products)
        return;
    fn->loc = inst.loc;
    made->better = ir_emit(fn, inst);
    if (!is_product(inst.op) && inst.op != IR_DIV)
        return;
    made->products--;
    ir_value held = ir_unary(fn, IR_DETACH, draft_present(&j->d, v));
    draft_replace(&j->d, v, ir_binary(fn, IR_REJOIN, held, made->better));
}

/* The seed that a mask tests may be the factor that vanishes, so it must not hide the tail. */
static void unmask(job *j, ir_value masked)
{
    const note *inner = &j->of[ir_at(j->d.fn, masked)->arg[0]];
    if (!inner->zone)
        return;
    ir_value present = draft_present(&j->d, masked);
    draft_replace(&j->d, masked, with_derivative(j->d.fn, present, inner->zone, inner->smooth));
    j->of[masked].zone = inner->zone;
    j->of[masked].smooth = inner->smooth;
}

/* --------------------------------------------------------------------------------------- pass */

/* A length's partial multiplies by a reciprocal, whose own derivative leaves the range long before
 * that of the quotient does. */
static ir_value plain_direction(ir_func *fn, ir_inst unit)
{
    if (!is_partial(fn, &unit))
        return unit.arg[0];
    ir_value is_short = is_too_short(fn, unit.arg[2]);
    ir_value length = ir_ternary(fn, IR_SELECT, is_short, ir_real(fn, unit.type, 1), unit.arg[2]);
    ir_value quotient = ir_binary(fn, IR_DIV, unit.arg[1], length);
    return ir_binary(fn, IR_REJOIN, ir_unary(fn, IR_DETACH, unit.arg[0]),
                     only_where(fn, ir_unary(fn, IR_NOT, is_short), quotient));
}

static ir_func *without_units(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE) {
            v = rewrite_rule(&r, v);
        } else if (inst->op == IR_UNIT) {
            r.map[v] = plain_direction(r.to, rewrite_operands(&r, v));
        } else if (inst->op == IR_DIV) {
            ir_inst quotient = rewrite_operands(&r, v);
            quotient.bits = 0;
            r.map[v] = ir_emit(r.to, quotient);
        } else {
            rewrite_copy(&r, v);
        }
    }
    return r.to;
}

static void cancel_all(job *j)
{
    ir_func *fn = j->d.fn;
    for (ir_value v = 1; v < j->d.count; v++) {
        ir_inst inst = *ir_at(fn, v);
        if (inst.op == IR_RULE) {
            if (!j->is_derivative)
                refuse_if_given_both(j->all, &j->d, j->from, v);
            v = inst.link;
            continue;
        }
        find_origins(fn, j->from, v, j->is_derivative);
        if (!ir_is_float(inst.type))
            continue;
        pass_on_better(j, v);
        if (inst.op == IR_MASKED)
            unmask(j, v);
        else if (inst.op == IR_RESULT && j->is_derivative)
            refuse_carried_length(&j->d, v);
        else if (can_cancel(inst.op))
            cancel_poles(j, v);
        if (is_product(inst.op) && !j->is_derivative)
            refuse_if_carried(j->all, &j->d, j->from, v);
    }
}

ir_func *pass_remove_singularities(arena *memory, const ir_func *fn)
{
    job j = {.d = draft_begin(memory, fn), .is_derivative = is_derivative(fn)};
    j.from = NEW_ARRAY(memory, origins, j.d.count);
    j.all = expander_begin(&j.d, j.from, j.is_derivative);
    j.of = NEW_ARRAY(memory, note, j.d.count);
    bool has_loop = ir_has_loop(fn);
    for (ir_value v = 1; v < j.d.count && has_loop; v++) {
        if (ir_at(fn, v)->op == IR_RULE)
            v = ir_at(fn, v)->link;
        else
            find_origins(j.d.fn, j.from, v, j.is_derivative);
    }
    cancel_all(&j);
    if (j.d.has_changed)
        fn = pass_promote(memory, draft_finish(memory, &j.d));
    return pass_dce(memory, without_units(memory, fn));
}
