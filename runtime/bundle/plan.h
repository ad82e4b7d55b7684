/* Which derivations and variants of a kernel a bundle gets. There are too many to hold them all, so
 * it holds the usual ones, and others that assume nothing and serve every remaining launch. */
#pragma once

#include "runtime/bundle/compile.h"
#include "runtime/instance.h"

typedef struct {
    bundle contents; /* borrows from the kernels and the jobs */
    LIST(compile_job) jobs;
} bundle_plan;

/* The form of this instance for a target of the plan. It is complete once the jobs have run. With
 * `own`, it has only what the runtime asks of a kernel of its own. Raises. */
stored_form plan_form(bundle_plan *plan, instance *of, const settings *in_effect, uint32_t target,
                      bool own);
