/* Which trips of a parallel loop can reach one cell. An index is taken apart into digits of the
 * counter, terms that are the same on every trip, and a multiple of some period. */
#include <stdlib.h>
#include <string.h>

#include "codegen/block/block.h"

enum {
    MOST_TERMS = 8,
    DEEPEST_INDEX = 24,
    LARGEST_SCALE = 1 << 24
};

/* scale * (counter / divisor % extent) */
typedef struct {
    int64_t divisor;
    int64_t extent;
    int64_t scale;
} digit;

typedef struct {
    int64_t value;
    int64_t scale;
} steady_term;

typedef struct {
    const ir_func *fn;
    ir_value loop;
    digit digits[MOST_TERMS];
    steady_term terms[MOST_TERMS];
    uint32_t digit_count;
    uint32_t term_count;
    int64_t constant;
    int64_t period; /* all else is a multiple of this; 0 if there is nothing else */
} index_form;

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : llabs(a);
}

static int64_t trips_of(const ir_func *fn, ir_value loop)
{
    return (int64_t)ir_at(fn, ir_at(fn, loop)->arg[0])->bits;
}

static bool is_steady(const index_form *form, ir_value v, int depth)
{
    const ir_inst *inst = ir_at(form->fn, v);
    if (v < form->loop)
        return true;
    bool steady = (ir_ops[inst->op].traits & IR_OP_PURE) && depth < DEEPEST_INDEX / 4;
    for (int i = 0; i < IR_MAX_OPERANDS && steady; i++)
        steady = is_steady(form, inst->arg[i], depth + 1);
    return steady;
}

static bool find_digit(const index_form *form, ir_value v, digit *out)
{
    const ir_inst *inst = ir_at(form->fn, v);
    if (v == form->loop) {
        *out = (digit){.divisor = 1, .extent = trips_of(form->fn, v)};
        return true;
    }

    /* A check moves only negative indices. */
    if (inst->op == IR_INDEX)
        return find_digit(form, inst->arg[0], out);
    int64_t by = (int64_t)ir_at(form->fn, inst->arg[1])->bits;
    if ((inst->op != IR_DIV && inst->op != IR_REM) || !ir_is_constant(form->fn, inst->arg[1]) ||
        by < 1 || !find_digit(form, inst->arg[0], out))
        return false;
    if (inst->op == IR_REM && by >= out->extent)
        return true;

    bool is_leading = out->divisor * out->extent >= trips_of(form->fn, form->loop);
    if (out->extent % by && !is_leading)
        return false;
    out->divisor *= inst->op == IR_DIV ? by : 1;
    out->extent = inst->op == IR_DIV ? (out->extent + by - 1) / by : by;
    return true;
}

static void add_term(index_form *form, ir_value v, int64_t scale, int depth)
{
    const ir_inst *inst = ir_at(form->fn, v);
    int64_t factor = (int64_t)ir_at(form->fn, inst->arg[1])->bits;
    bool opens = depth < DEEPEST_INDEX && (inst->type == IR_I32 || inst->type == IR_I64);
    digit found;
    if (inst->op == IR_CONSTANT && llabs((int64_t)inst->bits) < LARGEST_SCALE) {
        form->constant += scale * (int64_t)inst->bits;
    } else if (form->digit_count < MOST_TERMS && find_digit(form, v, &found)) {
        found.scale = scale;
        form->digits[form->digit_count++] = found;
    } else if (opens && (inst->op == IR_ADD || inst->op == IR_SUB)) {
        add_term(form, inst->arg[0], scale, depth + 1);
        add_term(form, inst->arg[1], inst->op == IR_SUB ? -scale : scale, depth + 1);
    } else if (opens && inst->op == IR_MUL && ir_is_constant(form->fn, inst->arg[1]) &&
               factor > -LARGEST_SCALE && factor < LARGEST_SCALE &&
               llabs(factor * scale) < LARGEST_SCALE) {
        add_term(form, inst->arg[0], scale * factor, depth + 1);
    } else if (opens && inst->op == IR_CAST && ir_type_of(form->fn, inst->arg[0]) == IR_I32) {
        add_term(form, inst->arg[0], scale, depth + 1);
    } else if (form->term_count < MOST_TERMS && is_steady(form, v, 0)) {
        form->terms[form->term_count++] = (steady_term){v, scale};
    } else {
        form->period = common_divisor(form->period, scale);
    }
}

static int by_scale(const void *a, const void *b)
{
    int64_t difference = llabs(((const digit *)a)->scale) - llabs(((const digit *)b)->scale);
    return (difference > 0) - (difference < 0);
}

static index_form form_of(const ir_func *fn, ir_value loop, ir_value index)
{
    index_form form = {.fn = fn, .loop = loop};
    add_term(&form, index, 1, 0);
    qsort(form.digits, form.digit_count, sizeof *form.digits, by_scale);
    return form;
}

/* How many cells the digits range over, or 0 if two choices of them may give one sum. */
static int64_t span_of(const index_form *form)
{
    int64_t span = 1;
    for (const digit *d = form->digits; d < form->digits + form->digit_count; d++) {
        if (llabs(d->scale) < span)
            return 0;
        span += llabs(d->scale) * (d->extent - 1);
    }
    return span;
}

/* Whether the digits of these forms tell the counter between them. */
static bool tell_counter(const index_form *forms, uint32_t count)
{
    int64_t told = 1;
    for (int64_t before = 0; before != told;) {
        before = told;
        for (const index_form *form = forms; form < forms + count; form++) {
            for (const digit *d = form->digits; d < form->digits + form->digit_count; d++)
                told *= d->divisor == told ? d->extent : 1;
        }
    }
    return told >= trips_of(forms->fn, forms->loop);
}

static int64_t period_with_terms(const index_form *form)
{
    int64_t period = form->period;
    for (uint32_t i = 0; i < form->term_count; i++)
        period = common_divisor(period, form->terms[i].scale);
    return period;
}

bool block_trips_are_apart(const ir_func *fn, ir_value loop, ir_value a, ir_value b)
{
    index_form x = form_of(fn, loop, a);
    index_form y = form_of(fn, loop, b);
    if (memcmp(x.digits, y.digits, sizeof x.digits) != 0 || !span_of(&x) || !tell_counter(&x, 1))
        return false;
    int64_t period = memcmp(x.terms, y.terms, sizeof x.terms) == 0
                         ? common_divisor(x.period, y.period)
                         : common_divisor(period_with_terms(&x), period_with_terms(&y));
    period = common_divisor(period, x.constant - y.constant);
    return !period || period >= span_of(&x);
}

bool block_owns_cell(const ir_func *fn, ir_value loop, const ir_inst *access)
{
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        const ir_inst *other = ir_at(fn, v);
        if ((other->op == IR_LOCAL_LOAD || other->op == IR_LOCAL_STORE) &&
            other->arg[0] == access->arg[0] &&
            !block_trips_are_apart(fn, loop, access->arg[1], other->arg[1]))
            return false;
    }
    return true;
}

bool block_owns_element(const ir_func *fn, ir_value loop, ir_value element)
{
    const ir_inst *inst = ir_at(fn, element);
    index_form forms[AJ_MAX_DIMS];
    uint32_t count = 0;
    for (uint32_t axis = 0; axis < fn->roots.items[inst->root].ndim; axis++) {
        forms[count] = form_of(fn, loop, inst->arg[axis]);
        int64_t span = span_of(&forms[count]);
        count += span && (!forms[count].period || forms[count].period >= span);
    }
    return count && tell_counter(forms, count);
}

uint32_t block_row_of(const ir_func *fn, ir_value loop, ir_value element)
{
    const ir_inst *inst = ir_at(fn, element);
    uint32_t last = fn->roots.items[inst->root].ndim - 1;
    index_form columns = form_of(fn, loop, inst->arg[last]);
    const digit *column = columns.digits;
    if (columns.period || columns.digit_count != 1 || column->divisor != 1 || column->scale != 1)
        return 0;
    int64_t walked = column->extent;
    for (uint32_t axis = 0; axis < last; axis++) {
        index_form rows = form_of(fn, loop, inst->arg[axis]);
        if (rows.period || rows.digit_count > 1 ||
            (rows.digit_count && rows.digits->divisor != column->extent))
            return 0;
        walked *= rows.digit_count ? rows.digits->extent : 1;
    }
    return walked == trips_of(fn, loop) ? (uint32_t)column->extent : 0;
}

bool block_follows_counter(const ir_func *fn, ir_value loop, ir_value index, uint32_t period)
{
    index_form form = form_of(fn, loop, index);
    int64_t place = 1;
    for (const digit *d = form.digits; d < form.digits + form.digit_count; d++) {
        if (d->divisor != place || d->scale != place)
            return false;
        place *= d->extent;
    }
    return place >= trips_of(fn, loop) && form.constant % period == 0 &&
           period_with_terms(&form) % period == 0;
}
