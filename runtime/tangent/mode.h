/* Forward mode: what the rest of the runtime asks of it.
 *
 * While a thread is in forward mode, any memory may have a shadow that holds its tangents
 * (shadow.h). Every launch, copy, fill and sum that the thread makes does the matching work on the
 * shadows. A tape's snapshots, logs and gradients are memory like any other, so a backward pass is
 * differentiated too. */
#pragma once

#include "runtime/kernel/function.h"
#include "runtime/memory/array.h"

typedef struct tangent_scope tangent_scope;

extern _Atomic uint32_t tangent_threads;
tangent_scope *tangent_of_thread(void);

/* This thread's scope, or NULL. */
static inline tangent_scope *tangent_current(void)
{
    bool any = atomic_load_explicit(&tangent_threads, memory_order_relaxed);
    return any ? tangent_of_thread() : NULL;
}

/* Differs between any two scopes, and is 0 outside them. */
uint64_t tangent_serial(void);

/* Work between these two has no tangents. */
tangent_scope *tangent_pause(void);
void tangent_resume(tangent_scope *paused);

/* The next two need a scope. Each does its work on the values as well as on the tangents. */

aj_status tangent_run(kernel_function *code, const launch_spec *spec, const layout *const *roots);

/* Work that writes `to`, and is linear in the two arrays or gives constants. `from` may be NULL. */
typedef aj_status (*linear_work)(const aj_array *to, const aj_array *from, const void *context);

/* `work` updates `to`, or with `replaces` ignores what that held. */
aj_status tangent_apply(linear_work work, bool replaces, const aj_array *to, const aj_array *from,
                        const void *context);

/* Fails if the array has a tangent, saying that `what` cannot carry it, and then the remedy. */
aj_status tangent_refuse(const aj_array *array, const char *what, const char *remedy);

/* Outside code may now write the array. */
aj_status tangent_note_map(const aj_array *array);

/* On any thread, before a `shadowed` buffer is freed. */
void tangent_forget(const buffer *memory);
