#include "codegen/autodiff/laurent.h"

#include <float.h>
#include <math.h>

#include "codegen/autodiff/taylor.h"

enum {
    MOST_ZERO_TERMS = 5,
    ROUNDING_ULPS = 8
};

/* A coefficient or a tail. */
typedef struct series_memo {
    int power;
    bool is_tail;
    coefficient term;
    tail rest;
    struct series_memo *next;
} series_memo;

/* The locals of one: its value, and whether it does not vanish or does not hold. */
typedef struct stored_part {
    series_store *store;
    int power;
    bool is_tail;
    ir_value values;
    ir_value failures;
    struct stored_part *next;
} stored_part;

/* --------------------------------------------------------------------------------- arithmetic */

static ir_value unless_zero(const ir_func *fn, ir_value value)
{
    return ir_equals(fn, value, 0) ? 0 : value;
}

ir_value or_zero(ir_func *fn, ir_type type, ir_value value)
{
    return value ? value : ir_real(fn, type, 0);
}

static ir_value without_sign(const ir_func *fn, ir_value value, bool *is_negative)
{
    const ir_inst *inst = ir_at(fn, value);
    *is_negative ^= inst->op == IR_NEG;
    return inst->op == IR_NEG ? inst->arg[0] : value;
}

static ir_value unmasked(const ir_func *fn, ir_value value)
{
    while (ir_at(fn, value)->op == IR_MASKED)
        value = ir_at(fn, value)->arg[0];
    return value;
}

/* The seed that a mask tests may be zero only at rest. So a finite term that is not zero passes. */
static ir_value masked(ir_func *fn, ir_value value, ir_value mask)
{
    bool is_negative = false;
    value = without_sign(fn, value, &is_negative);
    if (!value)
        return 0;
    ir_value counts = ir_binary(fn, IR_NE, value, ir_real(fn, ir_type_of(fn, value), 0));
    counts = ir_binary(fn, IR_AND, counts, is_finite(fn, value));
    value = ir_binary(fn, IR_MASKED, value, ir_binary(fn, IR_OR, mask, counts));
    return is_negative ? ir_unary(fn, IR_NEG, value) : value;
}

static double number_of(const ir_func *fn, ir_value value)
{
    const ir_inst *inst = ir_at(fn, value);
    return inst->op == IR_CONSTANT ? ir_to_double(inst->type, inst->bits) : NAN;
}

ir_value plus(ir_func *fn, ir_value a, ir_value b)
{
    if (!a || !b)
        return a ? a : b;
    bool differ = false;
    ir_value left = unmasked(fn, without_sign(fn, a, &differ));
    if (left == unmasked(fn, without_sign(fn, b, &differ)) && differ)
        return 0;
    double rounding = ROUNDING_ULPS * (ir_type_of(fn, a) == IR_F64 ? DBL_EPSILON : FLT_EPSILON);
    if (fabs(number_of(fn, a) + number_of(fn, b)) < rounding * fabs(number_of(fn, a)))
        return 0;
    return ir_binary(fn, IR_ADD, a, b);
}

/* Signs go outside, so that plus() sees them. */
ir_value times(ir_func *fn, ir_value a, ir_value b)
{
    if (!unless_zero(fn, a) || !unless_zero(fn, b))
        return 0;
    bool is_negative = false;
    a = without_sign(fn, a, &is_negative);
    b = without_sign(fn, b, &is_negative);
    ir_value product = ir_binary(fn, IR_MUL, a, b);
    return is_negative ? ir_unary(fn, IR_NEG, product) : product;
}

ir_value scaled(ir_func *fn, ir_value a, double factor)
{
    return a ? times(fn, a, ir_real(fn, ir_type_of(fn, a), factor)) : 0;
}

ir_value both(ir_func *fn, ir_value a, ir_value b)
{
    if (!a || !b)
        return a ? a : b;
    return ir_binary(fn, IR_AND, a, b);
}

static ir_value chosen(ir_func *fn, ir_value condition, ir_value yes, ir_value no)
{
    if (!yes && !no)
        return 0;
    ir_type type = ir_type_of(fn, yes ? yes : no);
    return unless_zero(
        fn, ir_ternary(fn, IR_SELECT, condition, or_zero(fn, type, yes), or_zero(fn, type, no)));
}

/* ------------------------------------------------------------------------------- constructors */

static int highest_power(const series *x)
{
    switch (x->kind) {
    case SERIES_VALUE:
        return 0;
    case SERIES_LENGTH:
        return 1;
    case SERIES_SAME:
    case SERIES_RISE:
    case SERIES_MASKED:
    case SERIES_CAST:
        return x->a->high;
    case SERIES_SUM:
    case SERIES_CHOICE:
        return x->a->high > x->b->high ? x->a->high : x->b->high;
    case SERIES_PRODUCT:
        return x->a->high < ENDLESS / 2 && x->b->high < ENDLESS / 2 ? x->a->high + x->b->high
                                                                    : ENDLESS;
    case SERIES_QUOTIENT:
        return x->a->high < ENDLESS && x->b->high == x->b->low ? x->a->high - x->b->low : ENDLESS;
    case SERIES_FUNCTION:
        return x->a->high > 0 ? ENDLESS : 0;
    default:
        return ENDLESS;
    }
}

series *series_new(series_variable *t, series made)
{
    series *x = NEW(t->d->fn->memory, series);
    *x = made;
    x->high = highest_power(x);
    x->type = made.a && made.kind != SERIES_CAST ? made.a->type : made.type;
    x->flags |= ((made.a ? made.a->flags : 0) | (made.b ? made.b->flags : 0)) & SERIES_INHERITED;
    return x;
}

series *series_value(series_variable *t, ir_value value)
{
    return series_new(t, (series){SERIES_VALUE, ir_type_of(t->d->fn, value), .value = value});
}

series *series_number(series_variable *t, ir_type type, double number)
{
    return series_value(t, ir_real(t->d->fn, type, number));
}

series *series_length(series_variable *t, ir_type type)
{
    return series_new(t, (series){SERIES_LENGTH, type, SERIES_MOVES, .low = 1});
}

series *series_sum(series_variable *t, series *a, series *b)
{
    int low = a->low < b->low ? a->low : b->low;
    return series_new(t, (series){SERIES_SUM, .flags = SERIES_HAS_SUM, .low = low, .a = a, .b = b});
}

series *series_product(series_variable *t, series *a, series *b)
{
    return series_new(t, (series){SERIES_PRODUCT, .low = a->low + b->low, .a = a, .b = b});
}

series *series_quotient(series_variable *t, series *a, series *b)
{
    int power = b->flags & SERIES_MOVES ? lowest_power(t, b) : 0;
    unsigned flags = power > 0 ? SERIES_UNSOUND : 0;
    return series_new(
        t, (series){SERIES_QUOTIENT, .flags = flags, .low = a->low - power, .a = a, .b = b});
}

series *series_choice(series_variable *t, ir_value condition, series *yes, series *no)
{
    int low = yes->low < no->low ? yes->low : no->low;
    return series_new(
        t, (series){SERIES_CHOICE, .low = low, .a = yes, .b = no, .condition = condition});
}

/* ------------------------------------------------------------------------------------- stores */

static stored_part *part_of(series_variable *t, series_store *store, int power, bool is_tail)
{
    for (stored_part *part = store->parts; part; part = part->next) {
        if (part->power == power && part->is_tail == is_tail)
            return part;
    }
    stored_part *part = NEW(t->d->fn->memory, stored_part);
    *part = (stored_part){.store = store, .power = power, .is_tail = is_tail, .next = store->parts};
    part->values = draft_local(t->d, store->position, store->type, store->cells);
    part->failures = draft_local(t->d, store->position, IR_BOOL, store->cells);
    store->parts = part;
    PUSH(t->d->fn->memory, &t->unwritten, part);
    return part;
}

/* For a coefficient, `holds` is whether it vanishes. */
static tail read_part(series_variable *t, const series *x, int power, bool is_tail)
{
    const stored_part *part = part_of(t, x->store, power, is_tail);
    ir_value value = draft_read(t->d, x->position, part->values, x->condition);
    ir_value fails = draft_read(t->d, x->position, part->failures, x->condition);
    return (tail){value, ir_unary(t->d->fn, IR_NOT, fails)};
}

void write_stored_parts(series_variable *t)
{
    ir_func *fn = t->d->fn;
    while (t->unwritten.count) {
        const stored_part *part = t->unwritten.items[--t->unwritten.count];
        for (uint32_t i = 0; i < part->store->writes.count; i++) {
            const series_write *write = &part->store->writes.items[i];
            tail made = {0};
            if (part->is_tail) {
                made = tail_of(t, write->value, part->power);
            } else {
                coefficient term = coefficient_of(t, write->value, part->power);
                made = (tail){term.value, vanishes(fn, term)};
            }
            ir_value fails = made.holds ? ir_unary(fn, IR_NOT, made.holds) : ir_int(fn, IR_BOOL, 0);
            ir_value value = or_zero(fn, part->store->type, made.value);
            draft_write(t->d, write->position, part->values, write->index, value);
            draft_write(t->d, write->position, part->failures, write->index, fails);
        }
    }
}

/* ------------------------------------------------------------------------------- coefficients */

ir_value vanishes(ir_func *fn, coefficient c)
{
    if (!c.value)
        return ir_int(fn, IR_BOOL, true);
    if (c.vanishes)
        return c.vanishes;
    return ir_binary(fn, IR_EQ, c.value, ir_real(fn, ir_type_of(fn, c.value), 0));
}

/* `value`, made of two others. It vanishes if both do, for IR_AND, or if either does. */
static coefficient made_of(ir_func *fn, ir_value value, ir_op op, coefficient a, coefficient b)
{
    if (!value)
        return (coefficient){0};
    coefficient made = {.value = value, .is_hidden = a.is_hidden || b.is_hidden};
    if (a.vanishes || b.vanishes)
        made.vanishes = ir_binary(fn, op, vanishes(fn, a), vanishes(fn, b));
    return made;
}

static coefficient add_coefficients(ir_func *fn, coefficient a, coefficient b)
{
    return made_of(fn, plus(fn, a.value, b.value), IR_AND, a, b);
}

static coefficient multiply_coefficients(ir_func *fn, coefficient a, coefficient b)
{
    return made_of(fn, times(fn, a.value, b.value), IR_OR, a, b);
}

static coefficient as_factor(series_variable *t, series *x, int power)
{
    coefficient c = coefficient_of(t, x, power);
    if (c.value && x->flags & SERIES_HAS_VECTOR)
        c.vanishes = ir_int(t->d->fn, IR_BOOL, false);
    return c;
}

static coefficient coefficient_of_product(series_variable *t, series *x, int power)
{
    ir_func *fn = t->d->fn;
    coefficient sum = {0};
    for (int i = lowest_power(t, x->a); i <= power - lowest_power(t, x->b); i++) {
        coefficient left = as_factor(t, x->a, i);
        if (left.value)
            sum = add_coefficients(fn, sum,
                                   multiply_coefficients(fn, left, as_factor(t, x->b, power - i)));
    }
    return sum;
}

static coefficient coefficient_of_quotient(series_variable *t, series *x, int power)
{
    ir_func *fn = t->d->fn;
    int shift = x->b->flags & SERIES_MOVES ? lowest_power(t, x->b) : 0;
    coefficient left = as_factor(t, x->a, power + shift);
    for (int i = x->low; i < power; i++) {
        coefficient divisor = coefficient_of(t, x->b, power + shift - i);
        divisor.value = scaled(fn, divisor.value, -1);
        if (divisor.value)
            left = add_coefficients(fn, left,
                                    multiply_coefficients(fn, coefficient_of(t, x, i), divisor));
    }
    ir_value leading = or_zero(fn, x->type, coefficient_of(t, x->b, shift).value);
    left.value = left.value ? ir_binary(fn, IR_DIV, left.value, leading) : 0;
    return left;
}

static coefficient coefficient_of_choice(series_variable *t, series *x, int power)
{
    ir_func *fn = t->d->fn;
    coefficient yes = coefficient_of(t, x->a, power);
    coefficient no = coefficient_of(t, x->b, power);
    coefficient made = {chosen(fn, x->condition, yes.value, no.value), 0,
                        yes.is_hidden || no.is_hidden};
    if (yes.vanishes || no.vanishes)
        made.vanishes =
            ir_ternary(fn, IR_SELECT, x->condition, vanishes(fn, yes), vanishes(fn, no));
    return made;
}

static coefficient find_coefficient(series_variable *t, series *x, int power)
{
    ir_func *fn = t->d->fn;
    coefficient made = {0};
    switch (x->kind) {
    case SERIES_VALUE:
        made.value = power == 0 ? unless_zero(fn, x->value) : 0;
        made.is_hidden = made.value && x->flags & SERIES_HIDDEN;
        made.vanishes = made.is_hidden ? ir_int(fn, IR_BOOL, false) : 0;
        return made;
    case SERIES_LENGTH:
        return (coefficient){.value = power == 1 ? ir_real(fn, x->type, 1) : 0};
    case SERIES_SAME:
    case SERIES_RISE:
        return coefficient_of(t, x->a, power);
    case SERIES_SUM:
        made = coefficient_of(t, x->a, power);
        return add_coefficients(fn, made, coefficient_of(t, x->b, power));
    case SERIES_PRODUCT:
        return coefficient_of_product(t, x, power);
    case SERIES_QUOTIENT:
        return coefficient_of_quotient(t, x, power);
    case SERIES_CHOICE:
        return coefficient_of_choice(t, x, power);
    case SERIES_MASKED:
        made = coefficient_of(t, x->a, power);
        made.value = masked(fn, made.value, x->condition);
        return made;
    case SERIES_CAST:
        made = coefficient_of(t, x->a, power);
        made.value = made.value ? ir_cast(fn, x->type, made.value) : 0;
        return made;
    case SERIES_FUNCTION:
        if (power > 0)
            return coefficient_of(t, taylor_polynomial(t, x, power), power);
        made = coefficient_of(t, x->a, 0);
        made.value = unless_zero(fn, function_at(fn, x, or_zero(fn, x->type, made.value)));
        made.vanishes = made.is_hidden ? ir_int(fn, IR_BOOL, false) : 0;
        return made;
    default: {
        tail stored = read_part(t, x, power, false);
        return (coefficient){stored.value, power < 0 ? stored.holds : 0, false};
    }
    }
}

static series_memo *memo_of(series_variable *t, series *x, int power, bool is_tail, bool *is_new)
{
    for (series_memo *memo = x->known; memo; memo = memo->next) {
        if (memo->power == power && memo->is_tail == is_tail)
            return memo;
    }
    series_memo *memo = NEW(t->d->fn->memory, series_memo);
    *memo = (series_memo){.power = power, .is_tail = is_tail, .next = x->known};
    x->known = memo;
    *is_new = true;
    return memo;
}

coefficient coefficient_of(series_variable *t, series *x, int power)
{
    if (power < x->low || power > x->high)
        return (coefficient){0};
    bool is_new = false;
    series_memo *memo = memo_of(t, x, power, false, &is_new);
    if (is_new)
        memo->term = find_coefficient(t, x, power);
    return memo->term;
}

int lowest_power(series_variable *t, series *x)
{
    while (!x->is_low_exact) {
        bool is_last = x->low >= MOST_ZERO_TERMS || x->kind == SERIES_STORED;
        x->is_low_exact = is_last || coefficient_of(t, x, x->low).value;
        x->low += !x->is_low_exact;
    }
    return x->low;
}

/* -------------------------------------------------------------------------------------- tails */

static tail add_tails(ir_func *fn, tail a, tail b)
{
    return (tail){plus(fn, a.value, b.value), both(fn, a.holds, b.holds)};
}

static tail times_tail(series_variable *t, ir_value factor, series *x, int power)
{
    tail made = factor ? tail_of(t, x, power) : (tail){0};
    made.value = times(t->d->fn, factor, made.value);
    return made;
}

/* Squares are taken from the components, so that they have a curvature at zero. */
static ir_value power_of_length(series_variable *t, ir_type type, int power)
{
    ir_func *fn = t->d->fn;
    ir_value made = power % 2 ? ir_cast(fn, type, t->length) : ir_real(fn, type, 1);
    for (; power > 1; power -= 2)
        made = times(fn, made, ir_cast(fn, type, t->square));
    return made;
}

static tail tail_of_product(series_variable *t, series *x, int power)
{
    ir_func *fn = t->d->fn;
    int shift = lowest_power(t, x->b);
    tail left = tail_of(t, x->a, power - shift);
    tail sum = times_tail(t, left.value, x->b, shift);
    sum.holds = both(fn, sum.holds, left.holds);
    for (int i = lowest_power(t, x->a); i < power - shift; i++)
        sum = add_tails(fn, sum, times_tail(t, coefficient_of(t, x->a, i).value, x->b, power - i));
    return sum;
}

static tail tail_of_quotient(series_variable *t, series *x, int power)
{
    ir_func *fn = t->d->fn;
    int shift = x->b->flags & SERIES_MOVES ? lowest_power(t, x->b) : 0;
    tail left = tail_of(t, x->a, power + shift);
    for (int i = x->low; i < power; i++) {
        ir_value factor = scaled(fn, coefficient_of(t, x, i).value, -1);
        left = add_tails(fn, left, times_tail(t, factor, x->b, power + shift - i));
    }
    if (!left.value)
        return left;
    tail divisor = tail_of(t, x->b, shift);
    return (tail){ir_binary(fn, IR_DIV, left.value, or_zero(fn, x->type, divisor.value)),
                  both(fn, left.holds, divisor.holds)};
}

static tail tail_of_choice(series_variable *t, series *x, int power)
{
    ir_func *fn = t->d->fn;
    tail yes = tail_of(t, x->a, power);
    tail no = tail_of(t, x->b, power);
    tail made = {.value = chosen(fn, x->condition, yes.value, no.value)};
    ir_value always = ir_int(fn, IR_BOOL, true);
    if (yes.holds || no.holds)
        made.holds = ir_ternary(fn, IR_SELECT, x->condition, yes.holds ? yes.holds : always,
                                no.holds ? no.holds : always);
    return made;
}

static tail tail_of_masked(series_variable *t, series *x, int power)
{
    ir_func *fn = t->d->fn;
    tail made = tail_of(t, x->a, power);
    made.value = masked(fn, made.value, x->condition);
    if (made.holds) {
        ir_value is_hidden = both(fn, t->is_short, ir_unary(fn, IR_NOT, x->condition));
        made.holds = ir_binary(fn, IR_OR, made.holds, is_hidden);
    }
    return made;
}

static tail tail_of_function(series_variable *t, series *x, int power)
{
    ir_func *fn = t->d->fn;
    if (power > 0) {
        tail made = tail_of(t, taylor_approximation(t, x), power);
        made.holds = both(fn, made.holds, taylor_holds(t, x));
        return made;
    }
    tail made = tail_of(t, x->a, 0);
    made.value = function_at(fn, x, or_zero(fn, x->type, made.value));
    return made;
}

static tail find_tail(series_variable *t, series *x, int power)
{
    ir_func *fn = t->d->fn;
    bool is_whole = x->value && !(x->flags & SERIES_UNSOUND) && power <= 0 && x->low >= 0;
    if (is_whole)
        return (tail){.value = times(fn, x->value, power_of_length(t, x->type, -power))};
    int low = lowest_power(t, x);
    if (low > x->high)
        return (tail){0};
    if (power < low)
        return times_tail(t, power_of_length(t, x->type, low - power), x, low);

    tail made = {0};
    switch (x->kind) {
    case SERIES_VALUE:
    case SERIES_LENGTH:
        return (tail){.value = coefficient_of(t, x, power).value};
    case SERIES_SAME:
    case SERIES_RISE:
        made = tail_of(t, x->a, power);
        made.holds = both(fn, made.holds, x->condition);
        return made;
    case SERIES_SUM:
        made = tail_of(t, x->a, power);
        return add_tails(fn, made, tail_of(t, x->b, power));
    case SERIES_PRODUCT:
        return tail_of_product(t, x, power);
    case SERIES_QUOTIENT:
        return tail_of_quotient(t, x, power);
    case SERIES_CHOICE:
        return tail_of_choice(t, x, power);
    case SERIES_MASKED:
        return tail_of_masked(t, x, power);
    case SERIES_CAST:
        made = tail_of(t, x->a, power);
        made.value = made.value ? ir_cast(fn, x->type, made.value) : 0;
        return made;
    case SERIES_FUNCTION:
        return tail_of_function(t, x, power);
    default:
        return read_part(t, x, power, true);
    }
}

tail tail_of(series_variable *t, series *x, int power)
{
    bool is_new = false;
    series_memo *memo = memo_of(t, x, power, true, &is_new);
    if (is_new)
        memo->rest = find_tail(t, x, power);
    return memo->rest;
}
