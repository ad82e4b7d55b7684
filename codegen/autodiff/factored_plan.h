/* How far a cotangent stays in two factors (factored.h).
 *
 * That costs next to nothing in an expression, branch or loop that only one divisor uses. A value
 * with other uses is swept once more, and a local array needs cells for the terms. So they go on
 * there only if the value's cotangent can be far from those of the kernel's inputs, and then only
 * for data that needs it. */
#pragma once

#include "codegen/autodiff/activity.h"

/* Each array has an entry for each value or local array. */
typedef struct {
    bool *keeps;       /* terms go on through it, so it is no leaf */
    bool *is_rare;     /* but only those that do not fit well; so for all that it is joined to */
    bool *starts_term; /* for an operand that keeps it */
    ir_value *share;   /* for a / total or a * (1 / total): a, which gets a term too; else 0 */
} factored_plan;

factored_plan plan_factoring(arena *memory, const activity *a);

/* Whether an instruction's cotangent, or a local array's in a store, goes on to an operand. */
bool takes_cotangent(const activity *a, const ir_inst *user, unsigned operand);

/* Whether it scales an operand by a constant near one. On each trip of a loop, even that adds up.
 */
bool scales_mildly(const ir_func *fn, const ir_inst *inst, unsigned operand);
