#include "codegen/autodiff/vanishing.h"

enum {
    DEEPEST_CHOICE = 5
};

coefficient poles_of(series_variable *t, series *x)
{
    ir_func *fn = t->d->fn;
    coefficient all = {.vanishes = ir_int(fn, IR_BOOL, true)};
    for (int power = lowest_power(t, x); power < 0; power++) {
        coefficient each = coefficient_of(t, x, power);
        all.vanishes = both(fn, all.vanishes, vanishes(fn, each));
        all.is_hidden |= each.is_hidden;
    }
    return all;
}

static bool find_firmness(series_variable *t, series *x)
{
    switch (x->kind) {
    case SERIES_VALUE:
        return !(x->flags & SERIES_HIDDEN);
    case SERIES_SAME:
    case SERIES_MASKED:
    case SERIES_CAST:
    case SERIES_QUOTIENT:
        return is_firm(t, x->a);
    case SERIES_PRODUCT:
        return is_firm(t, x->a) && is_firm(t, x->b);
    case SERIES_FUNCTION:
        if (x->op == IR_EXP || x->op == IR_COS || x->op == IR_COSH)
            return true;
        /* fall through */
    default:
        return ir_is_constant(t->d->fn, coefficient_of(t, x, lowest_power(t, x)).value);
    }
}

bool is_firm(series_variable *t, series *x)
{
    if (!x->is_firm)
        x->is_firm = (int8_t)(find_firmness(t, x) ? 1 : -1);
    return x->is_firm > 0;
}

static bool may_vanish_within(series_variable *t, series *x, bool by_chance, int depth)
{
    if (!(x->flags & SERIES_MOVES))
        return false;
    if (coefficient_of(t, x, 0).is_hidden)
        return true;
    if (x->high <= 0 || lowest_power(t, x) > 0)
        return x->high > 0 && !by_chance;
    if (is_firm(t, x) || depth > DEEPEST_CHOICE)
        return !is_firm(t, x);

    bool is_either = x->kind == SERIES_CHOICE || (x->kind == SERIES_SAME && !x->condition);
    if (x->kind == SERIES_PRODUCT)
        is_either = x->a->low >= 0 && x->b->low >= 0;
    if (x->kind == SERIES_SUM)
        is_either = x->a->high < 0 || x->b->high < 0; /* a pole cancels no other power */
    return !is_either || may_vanish_within(t, x->a, by_chance, depth + 1) ||
           (x->b && may_vanish_within(t, x->b, by_chance, depth + 1));
}

bool may_vanish(series_variable *t, series *x)
{
    return may_vanish_within(t, x, false, 0);
}

bool may_vanish_by_chance(series_variable *t, series *x)
{
    return may_vanish_within(t, x, true, 0);
}

static series *find_vanishing_side(series_variable *t, series *x, ir_value *is_chosen, int depth)
{
    ir_func *fn = t->d->fn;
    *is_chosen = 0;
    if (!(x->flags & SERIES_MOVES) || lowest_power(t, x) != 0)
        return x->flags & SERIES_MOVES && x->low > 0 ? x : NULL;
    if (x->kind == SERIES_SAME && !x->condition)
        return find_vanishing_side(t, x->a, is_chosen, depth);
    if ((x->kind != SERIES_PRODUCT && x->kind != SERIES_CHOICE) || depth > DEEPEST_CHOICE)
        return NULL;

    ir_value if_a = 0;
    ir_value if_b = 0;
    series *a = find_vanishing_side(t, x->a, &if_a, depth + 1);
    series *b = find_vanishing_side(t, x->b, &if_b, depth + 1);
    if (!a && !b)
        return NULL;
    if (x->kind == SERIES_PRODUCT) {
        *is_chosen = both(fn, if_a, if_b);
        return series_product(t, a ? a : x->a, b ? b : x->b);
    }
    *is_chosen =
        ir_ternary(fn, IR_SELECT, x->condition, if_a ? if_a : ir_int(fn, IR_BOOL, a != NULL),
                   if_b ? if_b : ir_int(fn, IR_BOOL, b != NULL));
    return a && b ? series_choice(t, x->condition, a, b) : (a ? a : b);
}

series *vanishing_side(series_variable *t, series *x, ir_value *is_chosen)
{
    return find_vanishing_side(t, x, is_chosen, 0);
}
