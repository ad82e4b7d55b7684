/* Forward mode: what the rest of the runtime asks of it.
 *
 * While a thread is in forward mode, any memory may have a shadow that holds its tangents
 * (shadow.h). Every launch, copy, fill and sum that the thread makes does the matching work on the
 * shadows. A tape's snapshots, logs and gradients are memory like any other, so a backward pass is
 * differentiated too. */
#pragma once

#include "runtime/array.h"
#include "runtime/routine.h"

typedef struct forward_scope forward_scope;

extern _Atomic uint32_t forward_threads;
forward_scope *forward_of_thread(void);

/* This thread's scope, or NULL. */
static inline forward_scope *forward_current(void)
{
    bool any = atomic_load_explicit(&forward_threads, memory_order_relaxed);
    return any ? forward_of_thread() : NULL;
}

/* Differs between any two scopes, and is 0 outside them. */
uint64_t forward_serial(void);

/* Work between these two has no tangents. */
forward_scope *forward_pause(void);
void forward_resume(forward_scope *paused);

/* The next two need a scope. Each does its work on the values as well as on the tangents. */

aj_status forward_run(routine *code, const launch_spec *spec, const layout *const *roots);

/* Work that writes `to`, and is linear in the two arrays or gives constants. `from` may be NULL. */
typedef aj_status (*linear_work)(const aj_array *to, const aj_array *from, const void *context);

/* `work` updates `to`, or with `replaces` ignores what that held. */
aj_status forward_apply(linear_work work, bool replaces, const aj_array *to, const aj_array *from,
                        const void *context);

/* Fails if the array has a tangent, saying that `what` cannot carry it, and then the remedy. */
aj_status forward_refuse(const aj_array *array, const char *what, const char *remedy);

/* Outside code may now write the array. */
aj_status forward_note_map(const aj_array *array);

/* On any thread, before a `shadowed` buffer is freed. */
void forward_forget(const buffer *memory);
