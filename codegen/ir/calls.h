/* Calls in the SSA.
 *
 * A call is a region, `if true` with the flag IR_CALL, that holds the callee's code, and whose phis
 * are its results. So every analysis sees a callee with the facts of its call, and inlining is only
 * dropping the flag. In a specialised function a call starts with an IR_FORMAL for each argument,
 * and uses nothing else from outside but constants and locals. Emitters then write one function for
 * all the calls that are the same. */
#pragma once

#include "codegen/ir/ir.h"

static inline bool ir_is_call(const ir_inst *inst)
{
    return inst->op == IR_IF && inst->flags & IR_CALL;
}

enum {
    /* In instructions. A C compiler's time grows faster than a function's length, so a function of
     * this length is split into parts of about that one, even if each is called only once. */
    IR_LONGEST_WHOLE_FUNCTION = 8000,
    IR_SHORTEST_PART = 1000
};

typedef LIST(ir_value) ir_value_list;

/* The locals from outside a call that it uses. */
ir_value_list ir_call_locals(arena *memory, const ir_func *fn, ir_value call);

bool ir_is_in_call(const ir_func *fn, ir_value v);

/* The position after a call's formals. */
ir_value ir_call_body(const ir_func *fn, ir_value call);

/* A hash of a call's code and results that leaves out which values come from outside it. */
uint64_t ir_call_hash(const ir_func *fn, ir_value call);

/* Whether two calls have the same code and results. `agree` decides on each pair of operands that
 * come from outside them, for the instruction `user` of `a`. */
typedef bool (*ir_outer_test)(void *context, ir_value user, ir_value in_a, ir_value in_b);
bool ir_calls_match(const ir_func *fn, ir_value a, ir_value b, ir_outer_test agree, void *context);

/* For each call of a specialised function, the first one whose function can serve it; or 0 if it
 * has to be written in place. Formals with different `kinds`, which may be NULL, do not match. */
const ir_value *ir_find_callees(arena *memory, const ir_func *fn, const uint8_t *kinds);
