/* Which derivations and variants of a kernel a bundle gets. There are too many to hold them all, so
 * it holds the usual ones, and others that assume nothing and serve every remaining launch. */
#pragma once

#include "runtime/kernel/bundle/compile.h"
#include "runtime/kernel/specialise.h"

typedef struct {
    bundle contents; /* borrows from the kernels and the jobs */
    LIST(compile_job) jobs;
} bundle_plan;

/* The prepared kernel of this typed kernel for a target of the plan. It is complete once the jobs
 * have run. With `own`, it has only what the runtime asks of a kernel of its own. Raises. */
stored_prepared plan_prepared(bundle_plan *plan, typed_kernel *of, const settings *in_effect,
                              uint32_t target, bool own);
