/* What the files of forward mode share. Values are those of the kernel, unless said otherwise. */
#pragma once

#include "codegen/autodiff/activity.h"
#include "codegen/autodiff/relative_tangents.h"
#include "codegen/ir/rewrite.h"

typedef struct {
    rewriter r;
    const activity *activity;
    uint32_t directions;
    ir_value **tangents;   /* for each direction: 0 where it is zero. That of a local is a local. */
    uint32_t direction;    /* the one that is being written */
    ir_value *tangent;     /* and its tangents */
    split_tangent **parts; /* for each direction; NULL in a second derivative */
    bool is_rehearsed;     /* the plain function has run once already, on copies of its arrays */
} tangent_sweep;

/* Never 0. */
ir_value get_tangent(tangent_sweep *ts, ir_value value);

/* Where the tangent lies of the cell at `address`, a value of the new function. */
ir_value tangent_address(tangent_sweep *ts, ir_value address);

/* Sets the tangents of the rule's outputs. */
void push_rule(tangent_sweep *ts, ir_value rule);
