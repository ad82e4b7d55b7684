/* Values computed again where a guard's vector is zero, as they are for any vector that is close.
 * Each test of that length passes, and each quotient is marked for removable.c to take its limit.
 */
#pragma once

#include "codegen/autodiff/length_tests.h"
#include "codegen/ir/rewrite.h"

typedef enum {
    LIMIT_FREE,
    LIMIT_FIXED, /* with no derivative by the vector, or by what it is made from */
    LIMIT_FORMS
} limit_form;

typedef struct {
    ir_value as[LIMIT_FORMS];
} limit;

typedef struct {
    rewriter *r;
    guard g;
    struct limit_note *of;
    uint32_t depth;
} limiter;

limiter limiter_begin(rewriter *r);

/* What follows is for this guard. */
void limiter_enter(limiter *l, const guard *g);

bool depends_on_vector(const limiter *l, ir_value value);

/* Emits whether a value has come out as NaN, though it may have a limit out of sight. */
ir_value may_hide_limit(limiter *l, ir_value value);

/* Emits a value from before the guard. 0 if it cannot be had. */
ir_value limit_of(limiter *l, ir_value value, limit_form form);

/* Emits a pure instruction, given its operands in that form. */
ir_value limit_from_operands(limiter *l, ir_value value, ir_inst inst, limit_form form);

/* Emits the condition of a choice that is copied. It is detached, so that a later run passes it,
 * unless that is a guard on another vector which may be zero with this one. */
ir_value settled_condition(limiter *l, ir_value choice, ir_value condition);

/* Says what a value of the guarded side is. */
void set_limit(limiter *l, ir_value value, limit_form form, ir_value emitted);

/* Emits a value as it ran, but with no derivative by the vector. 0 if the side at rest made it in a
 * way that hides that. */
ir_value without_vector(limiter *l, ir_value value);

/* Emits whether the vector is zero, and the guard would pass for any other that is close. 0 if that
 * cannot be told. */
ir_value is_at_rest(limiter *l);

/* Emits whether two new values are the same, but for rounding. */
ir_value is_limit(limiter *l, ir_value reached, ir_value other);

/* Emits a zero with the derivative that `other` lacks, if the limit is its value. The derivative is
 * refused if `is_unknown`. `other` and `fixed` are new values. */
ir_value missing_derivative(limiter *l, limit guarded, ir_value other, ir_value fixed,
                            ir_value is_unknown);
