/* Which of the kernel's own values its adjoint must have again. */
#pragma once

#include "codegen/autodiff/activity.h"
#include "codegen/ir/liveness.h"

/* Restarts `live` on the instructions from `first` up to `last`, and keeps what their adjoints
 * read, with all that it takes to compute that. Nothing inside a rule is kept. */
void keep_adjoint_needs(liveness *live, const activity *a, ir_value first, ir_value last);

/* The same, but for the values that contested stores compare. */
void keep_derivative_needs(liveness *live, const activity *a, ir_value first, ir_value last);
