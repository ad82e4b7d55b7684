/* The adjoint of one entry. Its uses have their gradients (gradients.h). */
#pragma once

#include "runtime/tape/recording.h"

/* Fails with AJ_ERR_GRADIENT if the adjoint cannot be right. Full pools are not looked at. */
aj_status entry_check(const entry *step);

/* Queues the code that entry_reverse() will need. */
aj_status entry_request(const entry *step, build_queue *queue);

aj_status entry_reverse(const entry *step);

/* Whether the entry is a launch with an adjoint. */
static inline bool entry_has_adjoint(const entry *step)
{
    return step->op.kind == OP_LAUNCH && step->as.launch.derivation && !step->as.launch.adopted;
}

/* Whether entry_reverse() would do nothing but run functions, on memory that the tape keeps. */
bool entry_only_launches(const entry *step);
