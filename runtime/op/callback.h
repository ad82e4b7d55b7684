/* A caller's function that stands for one op, and so should depend on that op's arrays alone.
 *
 * What it computes from a *hidden* array gets a stamp, as on another thread (untracked.h). The op
 * then looks for those on its results, by stamp_lost_tangent(), which the function's own tapes
 * do not set off. */
#pragma once

#include "runtime/op/modes.h"

typedef struct callback_scope {
    const op *work;

    /* Asked of arrays that are neither the op's, nor made or written by the function. */
    bool (*hides)(const struct callback_scope *self, const aj_array *array);
    const void *context;
    uint64_t began;
} callback_scope;

/* A scope that begins within another has no effect, since the outer one covers its function. */
void callback_begin(callback_scope *scope);
void callback_end(const callback_scope *scope);

/* Says that the thread's function, if any, has made or written the array. */
void callback_owns(const aj_array *array);

bool callback_hides(const callback_scope *scope, const aj_array *array);
