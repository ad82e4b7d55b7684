#include "codegen/autodiff/expand_arithmetic.h"

#include <math.h>

#include "codegen/autodiff/partials.h"
#include "codegen/autodiff/taylor.h"
#include "codegen/autodiff/vanishing.h"

enum {
    HIGHEST_WHOLE_POWER = 4,
    HIGHEST_POWER_OF_LENGTH = 16
};

static series *as_far_as(expansion *e, ir_value condition, series *x)
{
    series *made = same_as(e, x, 0);
    made->condition = condition;
    return made;
}

static series *quotient_of(expansion *e, ir_value value, series *a, series *b)
{
    bool is_limit = ir_at(e->t.d->fn, value)->bits == LIMIT_QUOTIENT;
    bool has_no_pole = e->is_derivative && !is_limit;
    ir_value is_chosen = 0;
    series *divisor = has_no_pole ? NULL : vanishing_side(&e->t, b, &is_chosen);
    divisor = divisor ? divisor : b;
    int power = moves(b) ? lowest_power(&e->t, divisor) : 0;
    if (power == 0)
        return series_quotient(&e->t, a, b);
    if (has_no_pole || power < 0)
        return NULL;
    series *made = series_quotient(&e->t, a, divisor);
    made->flags |= SERIES_DIVIDED | (is_limit ? SERIES_IS_LIMIT : 0);
    return is_chosen ? as_far_as(e, is_chosen, made) : made;
}

/* At rest, a tie goes as it does for any vector that is close. `a` must move. */
static ir_value is_less(expansion *e, ir_value a, ir_value b, bool is_reversed)
{
    ir_func *fn = e->t.d->fn;
    ir_type type = ir_type_of(fn, a);
    ir_value slope_of_a = or_zero(fn, type, coefficient_of(&e->t, series_of(e, a), 1).value);
    ir_value slope_of_b = or_zero(fn, type, coefficient_of(&e->t, series_of(e, b), 1).value);
    ir_value is_tied = ir_binary(fn, IR_AND, e->t.is_short, ir_binary(fn, IR_EQ, a, b));
    a = ir_ternary(fn, IR_SELECT, is_tied, slope_of_a, a);
    b = ir_ternary(fn, IR_SELECT, is_tied, slope_of_b, b);
    return is_reversed ? ir_binary(fn, IR_LT, b, a) : ir_binary(fn, IR_LT, a, b);
}

static series *extreme_of(expansion *e, ir_op op, ir_value a, ir_value b)
{
    if (!moves(series_of(e, a)))
        return extreme_of(e, op, b, a);
    return series_choice(&e->t, is_less(e, a, b, op == IR_MAX), series_of(e, a), series_of(e, b));
}

static series *function_of(expansion *e, ir_op op, series *x, ir_value exponent)
{
    if (lowest_power(&e->t, x) < 0)
        return NULL;
    series made = {SERIES_FUNCTION, .flags = SERIES_HAS_SUM, .a = x, .op = op,
                   .condition = exponent};
    if (x->low > 0 && (op == IR_SIN || op == IR_SINH || op == IR_ASIN || op == IR_ATAN))
        made.flags = 0;
    return series_new(&e->t, made);
}

static series *whole_power(expansion *e, series *x, int power)
{
    return power == 1 ? same_as(e, x, 0) : series_product(&e->t, x, whole_power(e, x, power - 1));
}

/* A constant power of what vanishes, if that has a whole power of the length; else NULL. */
static series *power_of_vanishing(expansion *e, ir_op op, series *x, double exponent)
{
    series_variable *t = &e->t;
    double power = x->low * exponent;
    if (power != rint(power) || power == 0 || fabs(power) > HIGHEST_POWER_OF_LENGTH ||
        (power < 0 && e->is_derivative))
        return NULL;
    series *length = series_length(t, x->type);
    series *rest = series_quotient(t, x, whole_power(e, length, x->low));
    series *factor = function_of(e, op, rest, ir_real(t->d->fn, x->type, exponent));
    if (power > 0)
        return series_product(t, whole_power(e, length, (int)power), factor);
    series *made = series_quotient(t, factor, whole_power(e, length, (int)-power));
    made->flags |= SERIES_DIVIDED;
    return made;
}

static series *root_of(expansion *e, series *x)
{
    return lowest_power(&e->t, x) > 0 ? power_of_vanishing(e, IR_SQRT, x, 0.5)
                                      : function_of(e, IR_SQRT, x, 0);
}

static series *power_of(expansion *e, ir_value value, series *base, series *exponent)
{
    ir_func *fn = e->t.d->fn;
    if (moves(exponent)) {
        series *log = function_of(e, IR_LOG, base, 0);
        return log ? function_of(e, IR_EXP, series_product(&e->t, exponent, log), 0) : NULL;
    }
    for (int power = 1; power <= HIGHEST_WHOLE_POWER; power++) {
        if (ir_equals(fn, exponent->value, power))
            return whole_power(e, base, power);
    }
    if (lowest_power(&e->t, base) <= 0)
        return function_of(e, IR_POW, base, exponent->value);
    const ir_inst *number = ir_at(fn, exponent->value);
    if (number->op == IR_CONSTANT)
        return power_of_vanishing(e, IR_POW, base, ir_to_double(number->type, number->bits));

    /* Any other power of what vanishes has no derivative at rest, or one of zero. */
    series *made = series_value(&e->t, value);
    for (int power = 1; power <= 2; power++) {
        ir_value is_whole = ir_binary(fn, IR_EQ, exponent->value, ir_real(fn, base->type, power));
        made = series_choice(&e->t, both(fn, e->t.is_short, is_whole), whole_power(e, base, power),
                             made);
    }
    return made;
}

static series *ratio_of(expansion *e, ir_op above, ir_op below, series *x)
{
    series *divisor = function_of(e, below, x, 0);
    return divisor ? series_quotient(&e->t, function_of(e, above, x, 0), divisor) : NULL;
}

/* The angle where t is zero, and then that between the two directions. */
static series *angle_of(expansion *e, ir_value value, series *y, series *x)
{
    series_variable *t = &e->t;
    ir_func *fn = t->d->fn;
    if (lowest_power(t, y) < 0 || lowest_power(t, x) < 0 || (y->low > 0 && x->low > 0))
        return NULL;
    ir_value x0 = or_zero(fn, x->type, coefficient_of(t, x, 0).value);
    ir_value y0 = or_zero(fn, x->type, coefficient_of(t, y, 0).value);
    if (y->low > 0 && !e->is_derivative)
        return as_far_as(e, ir_binary(fn, IR_LT, y0, tail_of(t, x, 0).value),
                         function_of(e, IR_ATAN, series_quotient(t, y, x), 0));
    series *across = series_sum(t, series_product(t, series_value(t, x0), y),
                                negated(e, series_product(t, series_value(t, y0), x)));
    series *along = series_sum(t, series_product(t, series_value(t, x0), x),
                               series_product(t, series_value(t, y0), y));
    series *turn = function_of(e, IR_ATAN, series_quotient(t, across, along), 0);
    if (!turn)
        return NULL;
    ir_value start = ir_binary(fn, IR_ATAN2, y0, x0);
    ir_value change = ir_unary(fn, IR_ABS, ir_binary(fn, IR_SUB, value, start));
    ir_value is_close = ir_unary(fn, IR_NOT, ir_binary(fn, IR_LT, ir_real(fn, x->type, 1), change));
    return series_choice(t, is_close, series_sum(t, series_value(t, start), turn),
                         series_value(t, value));
}

/* dot(n, v) and dot(n, n) have the square of the length for their coefficients, and so are the
 * length and one. */
static series *with_square(expansion *e, series *sum)
{
    if (sum->low != sum->high || (sum->low != -1 && sum->low != -2))
        return sum;
    components vector = squared_components(e->t.d->fn, coefficient_of(&e->t, sum, sum->low).value);
    if (!is_same_vector(e->t.d->fn, &vector, &e->vector))
        return sum;
    unsigned flags = sum->flags & SERIES_INHERITED;
    if (sum->low == -1)
        return same_as(e, series_length(&e->t, sum->type), flags);
    return same_as(e, series_number(&e->t, sum->type, 1), flags | SERIES_STANDS_IN);
}

static series *norm_of(expansion *e, series *const *operands)
{
    series *sum = series_product(&e->t, operands[0], operands[0]);
    for (int i = 1; i < 3; i++)
        sum = series_sum(&e->t, sum, series_product(&e->t, operands[i], operands[i]));
    series *made = root_of(e, with_square(e, sum));
    bool is_own_value = made && made->kind == SERIES_FUNCTION && lowest_power(&e->t, sum) >= 0;
    if (is_own_value) /* as a root, it would have no slope at zero */
        made->flags &= ~(unsigned)SERIES_UNSOUND;
    return made;
}

series *arithmetic_of(expansion *e, ir_value value, const ir_inst *inst, series *const *of)
{
    series_variable *t = &e->t;
    ir_func *fn = t->d->fn;
    switch (inst->op) {
    case IR_ADD:
        return with_square(e, series_sum(t, of[0], of[1]));
    case IR_SUB:
        return series_sum(t, of[0], negated(e, of[1]));
    case IR_NEG:
        return negated(e, of[0]);
    case IR_MUL:
        return series_product(t, of[0], of[1]);
    case IR_FMA:
        return with_square(e, series_sum(t, series_product(t, of[0], of[1]), of[2]));
    case IR_DIV:
        return quotient_of(e, value, of[0], of[1]);
    case IR_SELECT:
        return series_choice(t, inst->arg[0], of[1], of[2]);
    case IR_MIN:
    case IR_MAX:
        return extreme_of(e, inst->op, inst->arg[0], inst->arg[1]);
    case IR_ABS:
        return extreme_of(e, IR_MAX, inst->arg[0], ir_unary(fn, IR_NEG, inst->arg[0]));
    case IR_COPYSIGN: {
        ir_value sign = ir_binary(fn, IR_COPYSIGN, ir_real(fn, inst->type, 1), inst->arg[1]);
        return series_product(t, series_value(t, sign),
                              series_of(e, ir_unary(fn, IR_ABS, inst->arg[0])));
    }
    case IR_SQRT:
        return root_of(e, of[0]);
    case IR_NORM:
        return norm_of(e, of);
    case IR_POW:
        return power_of(e, value, of[0], of[1]);
    case IR_TAN:
        return ratio_of(e, IR_SIN, IR_COS, of[0]);
    case IR_TANH:
        return ratio_of(e, IR_SINH, IR_COSH, of[0]);
    case IR_SECH2: {
        series *cosh = function_of(e, IR_COSH, of[0], 0);
        return cosh ? series_quotient(t, series_number(t, inst->type, 1), whole_power(e, cosh, 2))
                    : NULL;
    }
    case IR_ASIN: { /* the library clamps its argument */
        ir_value is_chosen = 0;
        series *small = e->is_derivative ? NULL : vanishing_side(t, of[0], &is_chosen);
        return function_of(e, IR_ASIN, small && is_chosen ? as_far_as(e, is_chosen, small) : of[0],
                           0);
    }
    case IR_ATAN2:
        return angle_of(e, value, of[0], of[1]);
    case IR_REM: {
        ir_value less = ir_binary(fn, IR_SUB, value, inst->arg[0]);
        ir_value turns = ir_unary(fn, IR_RINT, ir_binary(fn, IR_DIV, less, inst->arg[1]));
        return series_sum(t, of[0], series_product(t, series_value(t, turns), of[1]));
    }
    default:
        if (has_taylor_series(inst->op))
            return function_of(e, inst->op, of[0], 0);
        return partial_exists(inst->op, 0) ? hidden(e, value, 0) : NULL;
    }
}
