/* Which values lie on a path from a differentiated input to an array with a gradient. */
#pragma once

#include "codegen/ir/ir.h"

typedef enum {
    ACTIVITY_REVERSE,
    ACTIVITY_TANGENT,    /* for "gradient" and "adjoint" below, read "tangent" */
    ACTIVITY_TANGENT_CUT /* the same, but all that is read is constant */
} activity_mode;

typedef struct {
    arena *memory;
    const ir_func *fn;
    activity_mode mode;
    const bool *differentiated_params; /* or NULL */
    bool *varied;                      /* each value: depends on a differentiated input */
    bool *useful;                      /* each value: reaches a gradient */
    bool *has_gradient;                /* each root: is differentiated, or carries gradient */
    bool *carries_gradient;            /* each root: receives a varied value */

    /* Each instruction: the adjoint has work to do for it or, for a region, within it. */
    bool *has_adjoint;
} activity;

/* Reads `differentiated` and `alias` from the facts of `fn`'s roots. */
activity analyse_activity(arena *memory, const ir_func *fn, const bool *differentiated_params,
                          activity_mode mode);

static inline bool is_active(const activity *a, ir_value value)
{
    return a->varied[value] && a->useful[value] && ir_is_float(ir_type_of(a->fn, value));
}

/* Whether gradient passes between an access and its array. */
bool passes_gradient(const activity *a, const ir_inst *access);

/* Whether the result of an instruction that is no access depends smoothly on this operand. */
bool flows_from(const ir_inst *inst, unsigned operand);

/* Whether a rule does anything but pass on cotangents. */
bool rule_has_effects(const ir_func *fn, ir_value rule);
