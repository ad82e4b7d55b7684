/* Lowering statements. `break`, `continue` and `return` become branches around what follows them,
 * and flags where a branch cannot reach. */
#pragma once

#include "codegen/front/value.h"

/* The ways in which a statement can end. */
enum {
    FLOW_NEXT = 1 << 0,
    FLOW_CONTINUE = 1 << 1,
    FLOW_BREAK = 1 << 2,
    FLOW_RETURN = 1 << 3
};
typedef unsigned flow;

/* The current function's body. Gives its result. */
const value *lower_body(lowering *l);

/* How assign_targets() binds a name. */
typedef enum {
    BIND_ASSIGN,
    BIND_LET,
    BIND_VAR,
    BIND_LOOP
} binding_mode;

/* Gives a value to a target, or unpacks it into a tuple of targets. */
void assign_targets(lowering *l, const node *target, const value *given, binding_mode mode);

/* A NODE_LET, NODE_VAR, NODE_ASSIGN or NODE_UPDATE. */
void lower_assignment(lowering *l, const node *statement);

/* ------------------------------------------------------------------------- the parts of a loop */

flow lower_block(lowering *l, const node *block);

/* The body of a NODE_FOR, with `item` for its variable. */
flow lower_trip(lowering *l, const node *statement, const value *item, binding_mode mode);

/* These stand just after the start of a run-time loop, and at its end. `body` is the flow of what
 * lies between, and the result that of the loop. */
void enter_loop(lowering *l, loop_exits *loop);
flow leave_loop(lowering *l, ir_value go_on, flow body);

ir_value flag_is_clear(lowering *l, const exit_flag *flag);
