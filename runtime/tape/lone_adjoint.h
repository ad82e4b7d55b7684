/* A launch with AJ_LAUNCH_ADJOINT, on a tape of its own that runs no primal work.
 *
 * If its stores may meet, the adjoint must know whose values stayed. The outputs tell that only if
 * the caller has run the kernel into them, and a rehearsal on copies may have other winners. So the
 * launch gets two entries. The later compares with the outputs and takes the gradient of each cell
 * that some thread matches. The earlier compares with a rehearsal, and takes the rest. */
#pragma once

#include "runtime/tape/recording.h"

/* Stands for running the primal function, for an entry that has an adjoint. */
aj_status lone_adjoint_prepare(recording *work, entry *step);

/* Whether the launch, which has just been recorded, needs that second entry. */
bool lone_adjoint_repeats(const recording *work, const entry *step);
