/* The series of each row of ops.def, and what that shares with expand.c. */
#pragma once

#include "codegen/autodiff/expand.h"

/* As expand(), from within it. */
series *series_of(expansion *e, ir_value value);

/* Of operands of which at least one moves. NULL if the value must stand for itself. */
series *arithmetic_of(expansion *e, ir_value value, const ir_inst *inst, series *const *of);

static inline bool moves(const series *x)
{
    return x->flags & SERIES_MOVES;
}

static inline series *flagged_value(expansion *e, ir_value value, unsigned flags)
{
    series *x = series_value(&e->t, value);
    x->flags = flags;
    return x;
}

static inline series *hidden(expansion *e, ir_value value, unsigned flags)
{
    return flagged_value(e, value, SERIES_MOVES | SERIES_HIDDEN | (flags & SERIES_HIDES_POLE));
}

static inline series *same_as(expansion *e, series *x, unsigned flags)
{
    return series_new(&e->t, (series){SERIES_SAME, .flags = flags, .low = x->low, .a = x});
}

static inline series *negated(expansion *e, series *x)
{
    return series_product(&e->t, series_number(&e->t, x->type, -1), x);
}
