#include "codegen/autodiff/taylor.h"

#include <math.h>

#include "codegen/ir/evaluate.h"

enum {
    DEGREE_IN_F32 = 9,
    DEGREE_IN_F64 = 13
};

/* Of the distance to where the function bends or breaks. Here the polynomial and the plain form are
 * about as accurate in the second derivative of a quotient by t^3. */
static const double share_in_f32 = 1.0 / 8;
static const double share_in_f64 = 1.0 / 16;

/* Each function obeys a differential equation, which gives its terms from the first two. */
typedef enum {
    EXPONENTIAL, /* y'' = r y */
    POWER,       /* x y'' = (r - 1) y'; its terms are those of the relative change in x */
    INTEGRAL     /* (1 + p x x) y'' = r x y' */
} equation;

typedef struct {
    ir_op op;
    equation kind;
    double r;
    double slope;  /* a factor of the first derivative */
    ir_op partner; /* the function that is another factor of it */
    double p;
} elementary;

static const elementary functions[] = {
    {IR_EXP, EXPONENTIAL, 1, 1, IR_EXP, 0},
    {IR_SIN, EXPONENTIAL, -1, 1, IR_COS, 0},
    {IR_COS, EXPONENTIAL, -1, -1, IR_SIN, 0},
    {IR_SINH, EXPONENTIAL, 1, 1, IR_COSH, 0},
    {IR_COSH, EXPONENTIAL, 1, 1, IR_SINH, 0},
    {IR_LOG, POWER, 0, 1, IR_NONE, 0},
    {IR_LOG2, POWER, 0, 1.4426950408889634, IR_NONE, 0},
    {IR_LOG10, POWER, 0, 0.4342944819032518, IR_NONE, 0},
    {IR_SQRT, POWER, 0.5, 1, IR_SQRT, 0},
    {IR_CBRT, POWER, 1.0 / 3, 1, IR_CBRT, 0},
    {IR_POW, POWER, NAN, 1, IR_POW, 0},
    {IR_ATAN, INTEGRAL, -2, 1, IR_NONE, 1},
    {IR_ASIN, INTEGRAL, 1, 1, IR_SQRT, -1},
    {IR_ACOS, INTEGRAL, 1, -1, IR_SQRT, -1},
    {IR_ERF, INTEGRAL, -2, 1.1283791670955126, IR_EXP, 0},
    {IR_ERFC, INTEGRAL, -2, -1.1283791670955126, IR_EXP, 0},
};

static const elementary *elementary_of(ir_op op)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (functions[i].op == op)
            return &functions[i];
    }
    return NULL;
}

bool has_taylor_series(ir_op op)
{
    return elementary_of(op) != NULL;
}

/* The builder folds none of these functions, but all targets agree on such values as cos(0). */
static ir_value apply(ir_func *fn, ir_op op, ir_value a, ir_value b)
{
    ir_type type = ir_type_of(fn, a);
    if (op == IR_POW && ir_equals(fn, a, 1))
        return a;
    if (op != IR_POW && (ir_equals(fn, a, 0) || ir_equals(fn, a, 1))) {
        double value = ir_to_double(type, ir_evaluate_op(op, type, ir_at(fn, a)->bits, 0, 0));
        if (value == 0 || value == 1)
            return ir_real(fn, type, value);
    }
    return ir_binary(fn, op, a, op == IR_POW ? b : 0);
}

ir_value function_at(ir_func *fn, const series *f, ir_value argument)
{
    return apply(fn, f->op, argument, f->condition);
}

static ir_value centre_of(series_variable *t, series *f)
{
    return or_zero(t->d->fn, f->type, coefficient_of(t, f->a, 0).value);
}

static ir_value exponent_of(ir_func *fn, const series *f)
{
    return f->op == IR_POW ? f->condition : ir_real(fn, f->type, elementary_of(f->op)->r);
}

static void power_terms(ir_func *fn, const series *f, ir_value *terms, int degree)
{
    const elementary *e = elementary_of(f->op);
    ir_value exponent = exponent_of(fn, f);
    terms[1] = e->partner ? times(fn, terms[0], exponent) : ir_real(fn, f->type, e->slope);
    for (int k = 1; k < degree; k++) {
        ir_value lowered = ir_binary(fn, IR_SUB, exponent, ir_real(fn, f->type, k));
        terms[k + 1] = times(fn, terms[k], scaled(fn, lowered, 1.0 / (k + 1)));
    }
}

static void integral_terms(ir_func *fn, const series *f, ir_value x, ir_value *terms, int degree)
{
    const elementary *e = elementary_of(f->op);
    ir_value one = ir_real(fn, f->type, 1);
    ir_value square = times(fn, x, x);
    ir_value inverse =
        ir_binary(fn, IR_DIV, one, or_zero(fn, f->type, plus(fn, one, scaled(fn, square, e->p))));
    ir_value slope = inverse;
    if (e->partner == IR_EXP)
        slope = apply(fn, IR_EXP, or_zero(fn, f->type, scaled(fn, square, -1)), 0);
    else if (e->partner)
        slope = ir_unary(fn, e->partner, inverse);
    terms[1] = scaled(fn, slope, e->slope);
    for (int k = 0; k + 2 <= degree; k++) {
        double divisor = (k + 1) * (k + 2);
        ir_value near = scaled(fn, terms[k + 1], (k + 1) * (e->r - 2 * e->p * k) / divisor);
        ir_value far = scaled(fn, terms[k], k * (e->r - e->p * (k - 1)) / divisor);
        terms[k + 2] = times(fn, plus(fn, times(fn, near, x), far), inverse);
    }
}

/* By Horner's rule, in steps of two where the terms between are zero. */
static series *polynomial(series_variable *t, series *step, const ir_value *terms, int degree)
{
    series *square = series_product(t, step, step);
    series *sum = NULL;
    for (int k = degree; k >= 0; k--) {
        if (sum && k > 0 && !terms[k]) {
            sum = series_product(t, square, sum);
            k--;
        } else if (sum) {
            sum = series_product(t, step, sum);
        }
        if (terms[k])
            sum = sum ? series_sum(t, series_value(t, terms[k]), sum) : series_value(t, terms[k]);
    }
    return sum ? sum : series_number(t, step->type, 0);
}

series *taylor_polynomial(series_variable *t, series *f, int degree)
{
    ir_func *fn = t->d->fn;
    const elementary *e = elementary_of(f->op);
    degree = degree < DEGREE_IN_F64 ? degree : DEGREE_IN_F64;
    ir_value centre = centre_of(t, f);
    series *step = series_new(t, (series){SERIES_RISE, .low = 1, .a = f->a});
    ir_value terms[DEGREE_IN_F64 + 1] = {scaled(fn, function_at(fn, f, centre), 1)};
    if (e->kind == POWER) {
        power_terms(fn, f, terms, degree);
        step = series_quotient(t, step, series_value(t, centre));
    } else if (e->kind == INTEGRAL) {
        integral_terms(fn, f, centre, terms, degree);
    } else {
        terms[1] = scaled(fn, apply(fn, e->partner, centre, 0), e->slope);
        for (int k = 0; k + 2 <= degree; k++)
            terms[k + 2] = scaled(fn, terms[k], e->r / ((k + 1) * (k + 2)));
    }
    return polynomial(t, step, terms, degree);
}

series *taylor_approximation(series_variable *t, series *f)
{
    if (!f->b)
        f->b = taylor_polynomial(t, f, f->type == IR_F64 ? DEGREE_IN_F64 : DEGREE_IN_F32);
    return f->b;
}

static ir_value room_around(ir_func *fn, const series *f, ir_value centre)
{
    const elementary *e = elementary_of(f->op);
    ir_value one = ir_real(fn, f->type, 1);
    ir_value size = ir_unary(fn, IR_ABS, centre);
    if (e->kind == POWER) {
        ir_value steepness = ir_binary(fn, IR_MAX, ir_unary(fn, IR_ABS, exponent_of(fn, f)), one);
        return ir_binary(fn, IR_DIV, size, steepness);
    }
    if (e->kind == EXPONENTIAL || e->p > 0)
        return one;
    return e->p < 0 ? ir_binary(fn, IR_SUB, one, size)
                    : ir_binary(fn, IR_DIV, one, ir_binary(fn, IR_ADD, one, size));
}

ir_value taylor_holds(series_variable *t, series *f)
{
    ir_func *fn = t->d->fn;
    tail step = tail_of(t, series_new(t, (series){SERIES_RISE, .low = 1, .a = f->a}), 0);
    ir_value size = ir_unary(fn, IR_ABS, or_zero(fn, f->type, step.value));
    ir_value share = ir_real(fn, f->type, f->type == IR_F64 ? share_in_f64 : share_in_f32);
    ir_value reach = ir_binary(fn, IR_MUL, room_around(fn, f, centre_of(t, f)), share);
    return both(fn, step.holds, ir_binary(fn, IR_LT, size, reach));
}
