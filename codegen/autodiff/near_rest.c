/* Derivatives near a zero vector, where its length t cancels out of a product.
 *
 * n * sin(t) is smooth, but its second derivative is a difference of terms of size 1 / t, and all
 * rounding once t is small. So each value is also written as a smooth factor times a power of t,
 * with a series in t * t for a function such as sin. Where the power comes to zero and the series
 * hold, the derivative is that of the factor. At t = 0 it is left to removable.c. */
#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/limit.h"
#include "codegen/autodiff/partials.h"

enum {
    SERIES_TERMS = 4,

    /* The value of (1 - cos(t)) / (t * t) is lost too, so the products that it enters take their
     * derivatives from its factor. This many steps reach the end of a product of matrices. */
    STEPS_AFTER_QUOTIENT = 5
};

/* f(u) is u to the `power`, times a polynomial in u * u. */
typedef struct {
    ir_op op;
    int power;
    double terms[SERIES_TERMS];
} power_series;

static const power_series odd_functions[] = {
    {IR_SIN, 1, {1, -1.0 / 6, 1.0 / 120, -1.0 / 5040}},
    {IR_SINH, 1, {1, 1.0 / 6, 1.0 / 120, 1.0 / 5040}},
    {IR_TAN, 1, {1, 1.0 / 3, 2.0 / 15, 17.0 / 315}},
    {IR_TANH, 1, {1, -1.0 / 3, 2.0 / 15, -17.0 / 315}},
    {IR_ASIN, 1, {1, 1.0 / 6, 3.0 / 40, 5.0 / 112}},
    {IR_ATAN, 1, {1, -1.0 / 3, 1.0 / 5, -1.0 / 7}},
};
static const power_series one_less_cos = {IR_COS, 2, {0.5, -1.0 / 24, 1.0 / 720, -1.0 / 40320}};
static const power_series angle_less_sin = {
    IR_SIN, 3, {1.0 / 6, -1.0 / 120, 1.0 / 5040, -1.0 / 362880}};

/* A value as `factor` times a power of a length. */
typedef struct {
    ir_value length; /* old: a norm or a sum of squares. 0 if the value is just its factor */
    int power;
    ir_value factor; /* new, like the next */
    ir_value holds;  /* whether the series and choices in it do; 0 if it has none */
    bool is_zero;    /* so any power will do */
    bool is_noisy;   /* the value is a difference that rounding may have wiped out */
    int steps;       /* for which it stays a monomial, though its power is zero */
} monomial;

typedef struct {
    rewriter r;
    monomial *of;
    bool has_changed;
} job;

static monomial monomial_of(const job *j, ir_value v)
{
    if (j->of[v].length || j->of[v].is_zero)
        return j->of[v];
    return (monomial){.factor = j->r.map[v], .is_zero = ir_equals(j->r.from, v, 0)};
}

static components vector_of(const job *j, ir_value length)
{
    components vector = length_components(j->r.from, length);
    return vector.count ? vector : squared_components(j->r.from, length);
}

static ir_value both(ir_func *fn, ir_value a, ir_value b)
{
    if (!a || !b)
        return a ? a : b;
    return ir_binary(fn, IR_AND, a, b);
}

/* A product, quotient or sum. Its `factor` is 0 if that is no monomial. */
static monomial combine(job *j, ir_op op, monomial a, monomial b)
{
    ir_func *fn = j->r.to;
    bool is_sum = op == IR_ADD || op == IR_SUB;
    if (!a.factor || !b.factor)
        return (monomial){0};
    if (!is_sum && (a.is_zero || (b.is_zero && op == IR_MUL)))
        return a.is_zero ? a : b;
    if (a.length && b.length && !is_same_value(j->r.from, a.length, b.length))
        return (monomial){0};
    if (is_sum && a.power != b.power && !a.is_zero && !b.is_zero)
        return (monomial){0};

    monomial made = {.length = a.length ? a.length : b.length, .is_zero = a.is_zero && b.is_zero};
    if (is_sum)
        made.power = a.is_zero ? b.power : a.power;
    else
        made.power = op == IR_MUL ? a.power + b.power : a.power - b.power;
    made.holds = both(fn, a.holds, b.holds);
    made.is_noisy = a.is_noisy || b.is_noisy;
    made.steps = a.steps > b.steps ? a.steps : b.steps;
    if (op == IR_DIV && a.is_noisy && b.power > 0)
        made.steps = STEPS_AFTER_QUOTIENT;
    made.factor = made.length || made.is_zero ? ir_binary(fn, op, a.factor, b.factor) : 0;
    return made;
}

static monomial series_of(job *j, const power_series *series, ir_value argument)
{
    ir_func *fn = j->r.to;
    monomial u = monomial_of(j, argument);
    if (u.power != 1)
        return (monomial){0};
    ir_type type = ir_type_of(fn, u.factor);
    components vector = vector_of(j, u.length);
    ir_value square = ir_real(fn, type, -0.0);
    for (uint32_t i = 0; i < vector.count; i++) {
        ir_value part = ir_binary(fn, IR_MUL, j->r.map[vector.items[i]], u.factor);
        square = ir_binary(fn, IR_ADD, square, ir_binary(fn, IR_MUL, part, part));
    }

    ir_value sum = ir_real(fn, type, series->terms[SERIES_TERMS - 1]);
    for (int k = SERIES_TERMS - 2; k >= 0; k--)
        sum = ir_binary(fn, IR_ADD, ir_binary(fn, IR_MUL, sum, square),
                        ir_real(fn, type, series->terms[k]));
    for (int k = 0; k < series->power; k++)
        sum = ir_binary(fn, IR_MUL, sum, u.factor);

    /* Here the series and the plain form are about as accurate in their second derivatives. */
    ir_value largest = ir_real(fn, type, type == IR_F64 ? 0x1p-14 : 0x1p-6);
    ir_value holds = both(fn, u.holds, ir_binary(fn, IR_LT, square, largest));
    return (monomial){.length = u.length,
                      .power = series->power,
                      .factor = sum,
                      .holds = holds,
                      .is_noisy = series->power > 1};
}

/* a - b, where that is 1 - cos(u) or u - sin(u). */
static monomial remainder_of(job *j, ir_value a, ir_value b)
{
    const ir_inst *right = ir_at(j->r.from, b);
    if (right->op == IR_COS && ir_equals(j->r.from, a, 1))
        return series_of(j, &one_less_cos, right->arg[0]);
    return right->op == IR_SIN && right->arg[0] == a ? series_of(j, &angle_less_sin, a)
                                                     : (monomial){0};
}

static monomial negated(job *j, monomial a)
{
    a.factor = a.length || a.is_zero ? ir_unary(j->r.to, IR_NEG, a.factor) : 0;
    return a;
}

static bool is_squared_length(const job *j, ir_value v)
{
    components vector = squared_components(j->r.from, v);
    return vector.count > 1 && !j->of[vector.items[0]].length;
}

/* The side of a choice that is a monomial, for as long as that side is chosen. */
static monomial chosen(job *j, ir_value condition, monomial yes, monomial no)
{
    ir_func *fn = j->r.to;
    monomial made = yes.length ? yes : no;
    if (made.length)
        made.holds = both(fn, made.holds, yes.length ? condition : ir_unary(fn, IR_NOT, condition));
    return made;
}

/* After its branch, what a side gives is of use only if it is made of values from before. */
static monomial after_branch(job *j, ir_value v)
{
    ir_func *fn = j->r.to;
    monomial side = j->of[v];
    if (!side.length || !is_in_scope(fn, side.factor) || !is_in_scope(fn, side.holds))
        return (monomial){0};
    ir_value *length = &j->r.map[side.length];
    if (!is_in_scope(fn, *length) && can_repeat_norm(fn, *length))
        *length = ir_emit(fn, *ir_at(fn, *length));
    return is_in_scope(fn, *length) ? side : (monomial){0};
}

static void leave_branch(job *j, ir_value branch)
{
    const ir_func *from = j->r.from;
    ir_value end = ir_end_of(from, branch);
    ir_value after = ir_next(from, branch);
    rewrite_range(&j->r, end, after);
    for (ir_value phi = end + 1; phi < after; phi++) {
        monomial yes = after_branch(j, ir_at(from, phi)->arg[0]);
        monomial no = after_branch(j, ir_at(from, phi)->arg[1]);
        j->of[phi] = chosen(j, j->r.map[ir_at(from, branch)->arg[0]], yes, no);
    }
}

static monomial find_monomial(job *j, ir_value v)
{
    const ir_func *from = j->r.from;
    const ir_inst *inst = ir_at(from, v);
    if (length_components(from, v).count)
        return (monomial){.length = inst->op == IR_SQRT ? inst->arg[0] : v,
                          .power = 1,
                          .factor = ir_real(j->r.to, inst->type, 1)};
    monomial a = monomial_of(j, inst->arg[0]);
    monomial b = monomial_of(j, inst->arg[1]);
    monomial c = monomial_of(j, inst->arg[2]);
    if (is_squared_length(j, v))
        return (monomial){.length = v, .power = 2, .factor = ir_real(j->r.to, inst->type, 1)};

    monomial made = {0};
    switch (inst->op) {
    case IR_UNIT:
        return combine(j, IR_DIV, b, c);
    case IR_SELECT:
        return chosen(j, a.factor, b, c);
    case IR_NEG:
        return negated(j, a);
    case IR_SUB:
        made = remainder_of(j, inst->arg[0], inst->arg[1]);
        made = made.length ? made : negated(j, remainder_of(j, inst->arg[1], inst->arg[0]));
        return made.length ? made : combine(j, IR_SUB, a, b);
    case IR_ADD:
    case IR_MUL:
    case IR_DIV:
        return combine(j, inst->op, a, b);
    case IR_FMA:
        return combine(j, IR_ADD, combine(j, IR_MUL, a, b), c);
    default:
        for (size_t i = 0; i < COUNT_OF(odd_functions); i++) {
            if (odd_functions[i].op == inst->op)
                made = series_of(j, &odd_functions[i], inst->arg[0]);
        }
        return made;
    }
}

/* Emits the value with the factor's derivative, wherever that is known to be the same. */
static ir_value with_derivative_of_factor(job *j, ir_value value, monomial smooth)
{
    ir_func *fn = j->r.to;
    ir_value is_apart = ir_unary(fn, IR_NOT, is_too_short(fn, j->r.map[smooth.length]));
    ir_value rejoined = ir_binary(fn, IR_REJOIN, ir_unary(fn, IR_DETACH, value), smooth.factor);
    j->has_changed = true;
    return ir_ternary(fn, IR_SELECT, both(fn, smooth.holds, is_apart), rejoined, value);
}

ir_func *pass_cancel_lengths(arena *memory, const ir_func *fn)
{
    job j = {.r = rewrite_begin(memory, fn), .of = NEW_ARRAY(memory, monomial, fn->insts.count)};
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE) {
            v = rewrite_rule(&j.r, v);
            continue;
        }
        if (inst->op == IR_END && ir_at(fn, inst->link)->op == IR_IF) {
            leave_branch(&j, inst->link);
            v = ir_next(fn, inst->link) - 1;
            continue;
        }
        rewrite_copy(&j.r, v);
        monomial made = ir_is_float(inst->type) ? find_monomial(&j, v) : (monomial){0};
        bool is_smooth = made.length && made.power == 0;
        if (is_smooth)
            j.r.map[v] = with_derivative_of_factor(&j, j.r.map[v], made);
        if (!is_smooth || made.steps-- > 0)
            j.of[v] = made;
    }
    return j.has_changed ? j.r.to : NULL;
}
