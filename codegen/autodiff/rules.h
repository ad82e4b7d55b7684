/* What forward mode can make of a custom derivative, which is written for reverse mode. */
#pragma once

#include "codegen/ir/rewrite.h"

/* Why an IR_OPAQUE value has no tangent. */
typedef enum {
    OPAQUE_NESTED,    /* it is the function's result, in a custom derivative that calls it */
    OPAQUE_NONLINEAR, /* it comes from a custom derivative that tests its cotangents */
    OPAQUE_UNRULED,   /* it is the function's result, in an adjoint that cannot run the rule */
    OPAQUE_UNTRACED   /* the same, and the adjoint does not know all that it depends on */
} opacity;

/* `value`, marked as having no tangent if it or the optional `other` has one. */
ir_value mark_opaque(ir_func *fn, ir_value value, ir_value other, const char *function,
                     opacity why);

/* Whether an access is to an array's gradient. */
static inline bool is_in_gradient(const ir_func *fn, const ir_inst *inst)
{
    return ir_is_access(inst->op) && ir_at(fn, inst->arg[0])->op == IR_GRADIENT;
}

/* Whether the rule only maps its outputs' cotangents to those of values and of array elements.
 * Running it on unit cotangents then gives the rows of the function's Jacobian. */
bool rule_is_transposable(const ir_func *fn, ir_value rule);

/* Whether it compares anything that depends on a cotangent. The side that it takes for a zero
 * cotangent then says nothing about how the result changes with that. */
bool rule_tests_cotangents(arena *memory, const ir_func *fn, ir_value rule);

/* For code that has copied a function's call without its rule: makes the copied outputs opaque.
 * `is_mapped` says which values from outside the rule have copies. */
void leave_out_rule(rewriter *r, ir_value rule, bool (*is_mapped)(const void *, ir_value),
                    const void *context);
