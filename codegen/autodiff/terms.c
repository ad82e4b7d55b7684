#include "codegen/autodiff/terms.h"

#include <float.h>
#include <math.h>

#include "codegen/autodiff/partials.h"

ir_value weighted(ir_func *fn, ir_value weight, ir_value factor)
{
    return zero_unless(fn, weight, ir_binary(fn, IR_MUL, weight, factor));
}

/* ------------------------------------------------------------------------------------- scales */

/* The least leaves room for the tangent of a weight that is itself near zero. */
power_of_two power_near(ir_func *fn, ir_value size, ir_type narrowest)
{
    ir_type type = ir_type_of(fn, size);
    int largest = (narrowest == IR_F64 ? DBL_MAX_EXP : FLT_MAX_EXP) - 2;
    size = ir_binary(fn, IR_MAX, size, ir_real(fn, type, ldexp(1, -largest * 3 / 4)));
    size = ir_binary(fn, IR_MIN, size, ir_real(fn, type, ldexp(1, largest)));

    ir_type word = type == IR_F64 ? IR_I64 : IR_I32;
    ir_value bits = ir_bitcast(fn, word, ir_unary(fn, IR_DETACH, size));
    ir_value exponent =
        ir_binary(fn, IR_AND, bits, ir_constant(fn, word, ir_from_double(type, INFINITY)));
    ir_value twice_bias = ir_constant(fn, word, 2 * ir_from_double(type, 1));
    return (power_of_two){ir_bitcast(fn, type, exponent),
                          ir_bitcast(fn, type, ir_binary(fn, IR_SUB, twice_bias, exponent))};
}

/* The same for the size of a weight, whose zero says nothing. */
static power_of_two power_for_weight(ir_func *fn, ir_value size, ir_type narrowest)
{
    ir_type type = ir_type_of(fn, size);
    ir_value is_zero = ir_binary(fn, IR_EQ, size, ir_real(fn, type, 0));
    return power_near(fn, ir_ternary(fn, IR_SELECT, is_zero, ir_real(fn, type, 1), size),
                      narrowest);
}

static ir_value size_of_weight(ir_func *fn, factored_term term)
{
    ir_value size = ir_unary(fn, IR_ABS, term.weight);
    return term.may_vanish ? zero_unless(fn, term.factor, size) : size;
}

/* The factor that the term has if its weight is that power. */
static ir_value factor_at(ir_func *fn, factored_term term, power_of_two common)
{
    ir_value weight = ir_binary(fn, IR_MUL, term.weight, common.reciprocal);
    ir_value factor = zero_unless(fn, term.weight, ir_binary(fn, IR_MUL, weight, term.factor));
    return term.may_vanish ? zero_unless(fn, term.factor, factor) : factor;
}

/* ------------------------------------------------------------------------------ rare branches */

/* Half the exponents are moderate, which leaves room for the partials that follow. */
ir_value term_is_extreme(ir_func *fn, factored_term term)
{
    ir_type type = ir_type_of(fn, term.weight);
    double most = ldexp(1, (type == IR_F64 ? DBL_MAX_EXP : FLT_MAX_EXP) / 2);
    ir_value size = ir_unary(fn, IR_ABS, weighted(fn, term.weight, term.factor));
    ir_value is_small = ir_binary(fn, IR_LT, size, ir_real(fn, type, 1 / most));
    is_small = ir_binary(fn, IR_AND, is_small, term_is_present(fn, term));
    return ir_binary(fn, IR_OR, is_small, ir_binary(fn, IR_LT, ir_real(fn, type, most), size));
}

factored_term screen_term_by(reverser *rv, factored_term term, ir_value is_extreme)
{
    ir_func *fn = rv->r.to;
    ir_value zero = ir_real(fn, ir_type_of(fn, term.weight), 0);
    ir_value product = weighted(fn, term.weight, term.factor);
    add_cotangent(rv, term.value, ir_ternary(fn, IR_SELECT, is_extreme, zero, product));
    term.weight = only_where(fn, is_extreme, term.weight);
    term.is_screened = true;
    return term;
}

factored_term screen_term(reverser *rv, factored_term term)
{
    if (term.is_screened || !rv->factoring.is_rare[term.value])
        return term;
    return screen_term_by(rv, term, term_is_extreme(rv->r.to, term));
}

ir_value term_is_present(ir_func *fn, factored_term term)
{
    return ir_binary(fn, IR_NE, term.weight, ir_real(fn, ir_type_of(fn, term.weight), 0));
}

ir_value begin_rare_branch(reverser *rv, ir_value condition)
{
    /* Nothing may come between the branch and its phis. */
    ir_real(rv->r.to, IR_F32, 0);
    ir_real(rv->r.to, IR_F64, 0);
    rv->is_in_rare_branch = true;
    return ir_emit(rv->r.to, (ir_inst){.op = IR_IF, .flags = IR_RARE, .arg = {condition}});
}

/* A value from before the branch needs no phi: if it is a weight, it is zero where that is skipped.
 */
static ir_value after_branch(ir_func *fn, ir_value branch, ir_value inside, ir_value otherwise)
{
    ir_type type = ir_type_of(fn, inside);
    if (!otherwise && inside < branch)
        return inside;
    otherwise = otherwise ? otherwise : ir_real(fn, type, 0);
    return ir_emit(fn, (ir_inst){.op = IR_PHI, .type = type, .arg = {inside, otherwise}});
}

void end_rare_branch(reverser *rv, ir_value branch, factored_term *terms, uint32_t count,
                     const factored_term *otherwise)
{
    ir_func *fn = rv->r.to;
    ir_end(fn);
    rv->is_in_rare_branch = false;
    for (uint32_t i = 0; i < count; i++) {
        factored_term skipped = otherwise ? otherwise[i] : (factored_term){0};
        terms[i].weight = after_branch(fn, branch, terms[i].weight, skipped.weight);
        terms[i].factor = after_branch(fn, branch, terms[i].factor, skipped.factor);
    }
}

/* Rare terms that are both absent give no weight, so that the next branch is skipped too. */
factored_term merge_terms(reverser *rv, factored_term a, factored_term b)
{
    ir_func *fn = rv->r.to;
    bool is_rare = rv->factoring.is_rare[a.value];
    a = screen_term(rv, a);
    b = screen_term(rv, b);
    bool is_guarded = is_rare && !rv->is_in_rare_branch;
    ir_value branch = is_guarded ? begin_rare_branch(rv, term_is_present(fn, b)) : 0;

    ir_value size_a = size_of_weight(fn, a);
    ir_value size = ir_binary(fn, IR_MAX, size_a, size_of_weight(fn, b));
    power_of_two common = power_for_weight(fn, size, ir_type_of(fn, size));
    ir_value factor_a = factor_at(fn, a, common);
    ir_value factor = ir_binary(fn, IR_ADD, factor_a, factor_at(fn, b, common));
    factored_term sum = {a.value, common.power, factor, true, true, is_rare};
    if (is_rare)
        sum.weight = zero_unless(fn, size, sum.weight);
    if (is_guarded)
        end_rare_branch(rv, branch, &sum, 1, &a);
    return sum;
}

/* -------------------------------------------------------------------------------------- lists */

term_cells declare_term_cells(ir_func *fn, ir_type type, uint32_t count)
{
    ir_value weights = ir_local(fn, type, count);
    return (term_cells){weights, ir_local(fn, type, count)};
}

factored_term load_term(ir_func *fn, term_cells cells, ir_value index, ir_value value)
{
    ir_value weight = ir_local_load(fn, cells.weights, index);
    return (factored_term){value, weight, ir_local_load(fn, cells.factors, index),
                           true,  true,   true};
}

void store_term(ir_func *fn, term_cells cells, ir_value index, factored_term term)
{
    ir_local_store(fn, cells.weights, index, term.weight);
    ir_local_store(fn, cells.factors, index, term.factor);
}

/* The terms within one expression have one weight, and a vector's quotients have one factor. */
void add_term(reverser *rv, factored_list *waiting, factored_term term)
{
    ir_func *fn = rv->r.to;
    term.is_screened &= rv->factoring.is_rare[term.value];
    if (!rv->factoring.keeps[term.value]) {
        if (is_active(rv->activity, term.value))
            add_cotangent(rv, term.value, weighted(fn, term.weight, term.factor));
        return;
    }
    for (uint32_t i = 0; i < waiting->count; i++) {
        factored_term *same = &waiting->items[i];
        if (same->value != term.value || same->is_screened != term.is_screened)
            continue;
        if (same->factor == term.factor) {
            same->weight = ir_binary(fn, IR_ADD, same->weight, term.weight);
            same->may_vanish |= term.may_vanish;
        } else if (same->weight == term.weight) {
            same->factor = ir_binary(fn, IR_ADD, same->factor, term.factor);
            same->may_vanish = true;
        } else {
            continue;
        }
        same->may_hide_infinity |= term.may_hide_infinity;
        return;
    }
    PUSH(fn->memory, waiting, term);
}

void add_converted_term(reverser *rv, factored_list *waiting, factored_term term)
{
    ir_func *fn = rv->r.to;
    ir_type type = ir_type_of(rv->r.from, term.value);
    if (!rv->factoring.keeps[term.value]) {
        add_cotangent(rv, term.value, ir_cast(fn, type, weighted(fn, term.weight, term.factor)));
        return;
    }

    /* A weight may not fit a narrower type, though the term does. */
    if (type == IR_F32 && ir_type_of(fn, term.weight) == IR_F64) {
        power_of_two common = power_for_weight(fn, size_of_weight(fn, term), type);
        term.factor = factor_at(fn, term, common);
        term.weight = term.is_screened ? zero_unless(fn, term.weight, common.power) : common.power;
        term.may_vanish = true;
    }
    term.weight = ir_cast(fn, type, term.weight);
    term.factor = ir_cast(fn, type, term.factor);
    add_term(rv, waiting, term);
}

bool take_term(factored_list *waiting, ir_value value, factored_term *taken)
{
    for (uint32_t i = 0; i < waiting->count; i++) {
        if (waiting->items[i].value == value) {
            *taken = waiting->items[i];
            waiting->items[i] = waiting->items[--waiting->count];
            return true;
        }
    }
    return false;
}

bool take_merged(reverser *rv, factored_list *waiting, ir_value value, factored_term *merged)
{
    if (!take_term(waiting, value, merged))
        return false;
    for (factored_term next; take_term(waiting, value, &next);)
        *merged = merge_terms(rv, *merged, next);
    return true;
}

void multiply_out(reverser *rv, factored_list *waiting)
{
    for (uint32_t i = 0; i < waiting->count; i++) {
        factored_term term = waiting->items[i];
        add_cotangent(rv, term.value, weighted(rv->r.to, term.weight, term.factor));
    }
    waiting->count = 0;
}
