/* What the files of forward mode share. Values are those of the kernel, unless said otherwise. */
#pragma once

#include "codegen/autodiff/activity.h"
#include "codegen/ir/rewrite.h"

typedef struct {
    rewriter r;
    const activity *activity;
    ir_value *tangent; /* 0 where it is zero. That of a local is a local. */
    bool is_rehearsed; /* the plain function has run once already, on copies of its arrays */
} tangent_sweep;

/* Never 0. */
ir_value get_tangent(tangent_sweep *ts, ir_value value);

/* Sets the tangents of the rule's outputs. */
void push_rule(tangent_sweep *ts, ir_value rule);
