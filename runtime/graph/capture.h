/* Capture: while a thread captures, the work that would reach a backend becomes the steps of a
 * graph. All else happens at once, as usual: checking, compiling, allocating, and the tape's
 * bookkeeping. So one mechanism serves every device, and tapes too.
 *
 * Unless it says otherwise, each function does nothing while the thread is not capturing. */
#pragma once

#include "runtime/memory/array.h"
#include "runtime/op/dependency.h"

typedef aj_status (*step_task)(void *payload);

extern _Atomic uint32_t capturing_threads;
aj_graph *capture_of_thread(void);

/* The graph that this thread is capturing, or NULL. */
static inline aj_graph *capture_current(void)
{
    bool any = atomic_load_explicit(&capturing_threads, memory_order_relaxed);
    return any ? capture_of_thread() : NULL;
}

/* Of that graph, or 0. */
uint64_t capture_serial(void);

/* Of that graph, or NULL. */
dependency_set *capture_dependencies(void);

/* Work between these two runs at once. */
aj_graph *capture_pause(void);
void capture_resume(aj_graph *paused);

/* Adds a step to the capture, and gives its zeroed payload; NULL with the error set. `queued_on` is
 * the device if the task only calls its `zero`, `fill`, `copy` or `launch`; else NULL. */
void *capture_step(aj_device *queued_on, step_task task, size_t bytes);

/* Runs the task, or captures it with a copy of the payload. */
aj_status submit(aj_device *queued_on, step_task task, void *payload, size_t bytes);

/* The graph keeps these alive. An array with no buffer is left alone. */
aj_status capture_keep(const aj_array *array);
aj_status capture_keep_kernel(aj_kernel *kernel);

/* Also keeps the array. A write `is_seed` if it may be meant as one, should it hit a gradient. */
aj_status capture_note_write(aj_array *array, bool is_seed);

/* Whether the graph so far writes any of the array, whose values then do not exist yet. */
bool capture_writes(const aj_array *array);
aj_status capture_check_readable(const aj_array *array);

/* Calls `each` for the seed writes that overlap the array, until it fails. */
aj_status capture_visit_seeds(const aj_array *array,
                              aj_status (*each)(aj_array *written, void *context), void *context);
void capture_forget_seeds(const aj_array *array);

struct watch;

/* A watch that was made during the capture. Each launch of the graph renews it. */
aj_status capture_note_watch(struct watch *on);

/* The graph will read the watch's array itself, so a launch must find its values unchanged. */
aj_status capture_rely_on(struct watch *on);

/* Whether or not the thread is capturing. */
aj_graph *graph_retain(aj_graph *graph);
bool graph_has_run(const aj_graph *graph);
