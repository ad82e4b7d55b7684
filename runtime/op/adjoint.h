/* What a launch's derivative depends on, and the roots that it adds to the kernel's. */
#pragma once

#include "runtime/op/op.h"

/* `differentiated` has one entry per root of the kernel. A root that turns out to carry gradient
 * is set in it too, as it must be lent one. With `cut`, the adjoint only clears what is stored. */
aj_status call_differentiate(const call *launch, bool *differentiated, bool cut, derivation **out);

/* The layouts that the derivation's roots are expected to have, before any memory is found for
 * them. Those that the derivation adds have no address, unless they follow an argument. */
typedef struct {
    layout *layouts;
    const layout **roots; /* point into `layouts` at first; the caller may change them */
    scratch room;
} expected_roots;

/* Call scratch_free() on `out->room` after it succeeds. */
aj_status expect_roots(expected_roots *out, const call *launch, const derivation *derived);
