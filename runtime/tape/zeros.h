/* Which outputs' gradients are known to be all zero.
 *
 * An adjoint uses up the gradient of what its launch stored. So a temporary's gradient is zero
 * before and after a backward pass: the next need not clear it, and fused adjoints need not touch
 * it.
 */
#pragma once

#include "runtime/tape/gradients.h"

/* Around plan_start(). The first sets each member's `is_zero`. */
void zeros_begin(const gradient_plan *plan, const aj_tape *tape);
void zeros_started(const gradient_plan *plan);

/* Around each live entry's adjoint. The first tells the thread's fusing. */
void zeros_before(const entry *step);
void zeros_after(const entry *step);

/* After a pass that has succeeded, unless it ran inside another, whose adjoints may still add to
 * the gradients unannounced. */
void zeros_remember(const gradient_plan *plan);
