/* A value from the side of a guard that needs a non-zero vector, computed again where that vector
 * is zero. Quotients by its length become directions or series, which have their limits there. */
#pragma once

#include "codegen/autodiff/lengths.h"
#include "codegen/ir/rewrite.h"

/* A branch or select on whether a length, times some factor, is zero. All are old values. */
typedef struct {
    ir_value test;   /* the comparison */
    ir_value scaled; /* what that compares with zero */
    ir_value length; /* or its square, if the test has only that */
    components vector;
    ir_value first; /* this and the next span the side for a non-zero length, if it is a region */
    ir_value last;
    ir_value end; /* of the whole branch */
} guard;

typedef enum {
    LIMIT_PLAIN = 0,
    LIMIT_TAKEN = 1 << 0, /* of the side for a non-zero length; else the value is as it ran */
    LIMIT_FIXED = 1 << 1, /* with no derivative by the vector */
    LIMIT_FORMS = 1 << 2
} limit_form;

typedef struct limiter limiter;

limiter *limiter_begin(rewriter *r);

/* What follows is for this guard, and is emitted in one region. */
void limiter_enter(limiter *l, const guard *g);

bool depends_on_vector(limiter *l, ir_value value);

/* Emits an old value in a form. 0 if that cannot be done; NaN at run time if it has no limit. */
ir_value limit_of(limiter *l, ir_value value, unsigned form);

/* Emits the vector's length, as the kernel's own code would have it. */
ir_value guarded_length(limiter *l);

/* Emits whether the vector is zero, and the guard would pass for any other that is close. */
ir_value is_at_rest(limiter *l);

/* Whether two old values are computed alike from arrays that nothing writes. */
bool is_same_value(const ir_func *fn, ir_value a, ir_value b);

/* The comparison under any negations. Each of those flips `*holds`. */
ir_value bare_test(const ir_func *fn, ir_value condition, bool *holds);

/* For a guard's comparison: its result where the length is not zero. */
static inline bool holds_away_from_rest(const ir_inst *test)
{
    return test->op == IR_LT || test->op == IR_NE;
}
